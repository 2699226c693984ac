"""A comparison of two studies as comparison.json, comparison.html and a row of a table."""

import os
from html import escape
from pathlib import Path
from typing import Any

from ConformalSegLib.basics.outputs import Output
from ConformalSegLib.io.result_json import defined
from ConformalSegLib.reports import pages
from ConformalSegLib.reports.wording import DISCLAIMER, percent
from ConformalSegLib.reviewing.comparison import Change, Comparison

FORMAT = 1
RECORD, PAGE = "comparison.json", "comparison.html"

STYLE = """
body { font: 13px/1.4 sans-serif; max-width: 760px; margin: 1em auto; color: #111 } h1 { font-size: 18px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 2px 8px; border-bottom: 1px solid #ddd; text-align: right }
tr > :first-child, tr > :last-child { text-align: left } .beyond { font-weight: bold }
.caution { border-left: 4px solid #e69f00; padding-left: 8px } .notes { color: #444; font-size: .88em }
"""


def write_comparison(comparison: Comparison, out: str | os.PathLike[str]) -> None:
    """Write comparison.json and comparison.html. An earlier comparison is replaced, and no other file is touched.

    Raises:
        InputError: If a file of the user's is in the way.
    """
    output = Output(Path(out), "comparison", RECORD, ".unfinished-comparison.json")
    with output.replacing(comparison_json(comparison)) as stage:
        (stage / PAGE).write_text(comparison_html(comparison), "utf-8", "replace")


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    changes = {
        name: {
            "earlier": defined(change.earlier.value),
            "later": defined(change.later.value),
            "value": defined(change.value),
            "lower": change.lower,
            "upper": change.upper,
            "unit": change.later.unit,
            "exceeds_error": change.exceeds_error,
        }
        for name, change in comparison.changes.items()
    }
    texts = {"warnings": list(comparison.warnings), "notes": list(comparison.notes)}
    return {"format": FORMAT, "confidence": comparison.confidence, "changes": changes, **texts}


def comparison_html(comparison: Comparison) -> str:
    headings = "", "Earlier", "Later", "Change", f"{percent(comparison.confidence)} interval", ""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = [
        pages.paragraphs(comparison.warnings, "caution"),
        f"<table><tr>{head}</tr>{''.join(map(_row, comparison.changes.values()))}</table>",
        pages.paragraphs([*comparison.notes, DISCLAIMER], "notes"),
    ]
    return pages.document("ConformalSeg: change between two studies", STYLE, "".join(body))


def _row(change: Change) -> str:
    value, lower, upper = change.rounded()
    cells = [
        change.later.quantity.title,
        *(f"{each.rounded()[0]} {each.unit_text}" for each in (change.earlier, change.later)),
        f"{value} {change.unit_text}",
        f"{lower} to {upper}" if lower else "",
        change.verdict,
    ]
    kind = "beyond" if change.exceeds_error else "within"
    return f'<tr class="{kind}">{"".join(f"<td>{escape(cell)}</td>" for cell in cells)}</tr>'
