"""report.html: one self-contained page, which prints on two sheets at most."""

import io
import math
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from PIL import Image

from ConformalSegLib.reports import pages, palette, wording
from ConformalSegLib.reports.charts import bar, line_chart
from ConformalSegLib.reports.pictures import bounds_pictures, slice_pictures, view_of
from ConformalSegLib.reports.table import Cell, limits_text, table_of
from ConformalSegLib.reports.wording import DISCLAIMER, INTERVAL_PROMISE, MASK_PROMISE
from ConformalSegLib.result import Measurement, Result
from ConformalSegLib.reviewing.questions import answer
from ConformalSegLib.reviewing.slices import slice_rows
from ConformalSegLib.scan import Scan

PICTURE_PIXELS = 176
MOST_PICTURED = 3  # structures whose bounds and slice volumes are shown
MOST_SLICES = 30  # of each volume
PICTURES_AREA = 0.8  # of a square as wide as the page, which the slices may fill

STYLE = """
@page { size: A4; margin: 10mm 12mm }
body { font: 12px/1.35 sans-serif; max-width: 760px; margin: 1em auto; color: #111; overflow-wrap: anywhere }
h1 { font-size: 18px; margin: 0 0 .3em } h2 { font-size: 1.1em; margin: .7em 0 .2em; break-after: avoid }
p { margin: .45em 0 } small, footer, .notes { color: #444; font-size: .88em }
.identity span { display: inline-block; margin-right: 1.4em }
table { border-collapse: collapse; width: 100%; margin: .6em 0; font-variant-numeric: tabular-nums }
th, td { padding: 0 4px; border-bottom: 1px solid #ddd; text-align: right; overflow-wrap: normal }
td small, .chambers tbody th { white-space: nowrap }
th:first-child { text-align: left } .volumes th { overflow-wrap: anywhere }
thead th { font-weight: normal; color: #444; vertical-align: bottom }
thead th[colspan] { font-weight: bold; color: #111; text-align: center; border-bottom: 2px solid #111 }
td svg { display: inline-block; vertical-align: middle } .low, .high { color: #b3261e; font-weight: bold }
.refused { border: 3px solid #b3261e; padding: 8px; font-weight: bold; color: #b3261e }
.caution { border-left: 4px solid #e69f00; padding-left: 8px }
.signature { border: 1px solid #111; padding: 0 8px; margin: .6em 0; break-inside: avoid; white-space: pre-line }
.curve svg { display: block; margin: auto; max-height: 190px }
.pictures { display: grid; gap: 3px; margin: 3px 0; font-size: 9px; line-height: 1.15 }
figure { margin: 0; text-align: center; break-inside: avoid } img { width: 100%; display: block }
@media print { body { font-size: 10.5px; margin: 0 auto } .curve svg { height: 150px } }
"""


def report_html(result: Result, scans: Sequence[Scan], title: str, identity: Mapping[str, str] | None = None) -> str:
    """`scans` are the volumes behind `result.masks`. `identity` is printed at the top, by label."""
    facts = {**(identity or {}), **_facts(result)}
    spans = "".join(f"<span>{escape(label)}: <b>{escape(text)}</b></span>" for label, text in facts.items())
    reply = answer(result)
    calibrated = "not calibrated" if result.is_draft else f"calibrated on {result.calibration_patients} patients"
    body = [
        f'<p class="identity">{spans}</p>',
        pages.paragraphs([wording.rejection(result), wording.verdict(result)], "refused"),
        pages.paragraphs(result.cautions, "caution"),
        _table(result),
        pages.paragraphs([reply.text if reply else "", wording.assessment(result)], "finding"),
        _curve(result),
        _signature(result),
        pages.paragraphs([_promise(result), " ".join(wording.conventions(result))], "notes"),
        f"<footer>Model {escape(result.model.title)} ({result.model.sha256[:12]}), {calibrated}. "
        f"{wording.quality(result)} {DISCLAIMER}</footer>",
        *(_slices(result, volume, scan) for volume, scan in enumerate(scans)),
        _legend(result),
        _bounds(result, scans),
    ]
    return pages.document(f"ConformalSeg report: {title}" if title else "ConformalSeg report", STYLE, "".join(body))


def _facts(result: Result) -> dict[str, str]:
    facts = {}
    if result.heart_rate_bpm:
        facts["Heart rate"] = f"{result.heart_rate_bpm:.0f} a minute"
    if result.body_surface_m2:
        facts["Body surface"] = f"{result.body_surface_m2:.2f} m²"
    return facts


def _promise(result: Result) -> str:
    if not result.applicable:
        return ""
    alone = "" if result.calibration.methods.joint else " Each interval holds by itself, not all at once."
    return INTERVAL_PROMISE.format(**wording.promise_terms(result)) + alone


def _table(result: Result) -> str:
    table, review = table_of(result), result.review
    bounded = f"Model ({wording.bounds_name(result) if result.applicable else wording.without_bounds(result)})"
    headings = [bounded, ""]
    if review and review.has_own_numbers:
        headings = ["Slices confirmed" if review.has_intervals else "Reader", "", bounded]
    if result.normal:
        headings.insert(2, "Normal")

    def cells(cell: Cell | None) -> str:
        if cell is None:
            return "<td></td>" * len(headings)
        parts = [_number(cell.final, "b"), bar(cell.axis, cell.final, cell.normal)]
        if result.normal:
            parts.append(_normal(cell))
        if cell.final is not cell.model:
            parts.append(_number(cell.model, "small"))
        return "".join(f"<td>{part}</td>" for part in parts)

    groups = "".join(f'<th colspan="{len(headings)}">{escape(column)}</th>' for column in table.columns if column)
    head = f"<tr><th></th>{groups}</tr>" if groups else ""
    head += f"<tr><th></th>{''.join(f'<th>{escape(text)}</th>' for text in headings * len(table.columns))}</tr>"
    rows = (
        f"<tr><th>{escape(row.title)} <small>{escape(row.unit)}</small></th>{''.join(map(cells, row.cells))}</tr>"
        for row in table.rows
    )
    return f'<table class="{"chambers" if groups else "volumes"}"><thead>{head}</thead>{"".join(rows)}</table>'


def _normal(cell: Cell) -> str:
    if cell.normal is None:
        return ""
    flag = {"normal": "", "indeterminate": " ?"}.get(str(cell.category), f" {cell.category}")
    return f'<small>{limits_text(cell.normal)}</small><span class="{cell.category}">{flag}</span>'


def _number(measurement: Measurement, tag: str) -> str:
    value, lower, upper = measurement.rounded()
    interval = f" <small>({lower} to {upper})</small>" if lower else ""
    return f'<{tag} title="{escape(measurement.quantity.title)}">{value}</{tag}>{interval}'


def _curve(result: Result) -> str:
    if result.cycle is None or (curve_ml := result.final_curve_ml) is None:
        return ""
    lines = dict(zip(result.model.structure_names, curve_ml.T.tolist(), strict=True))
    chart = line_chart(range(1, len(curve_ml) + 1), lines, "Frame", "Volume (mL)", result.cycle.frames)
    return f'<div class="curve">{chart}</div>'


def _signature(result: Result) -> str:
    comment = result.review.actions.comment if result.review else ""
    texts = [f"Comment: {comment}" if comment else "", wording.whose(result)]
    return f'<div class="signature">{pages.paragraphs(texts, "finding")}</div>'


def _slices(result: Result, volume: int, scan: Scan) -> str:
    every = slice_rows(result, volume)
    rows, heading = every, result.masks[volume].prediction.phase or "Slices"
    if len(every) > MOST_SLICES:
        filled = [row for row in every if row.volume_ml.any()] or every
        rows = filled[:: math.ceil(len(filled) / MOST_SLICES)]
        heading += f", {len(rows)} of {len(every)}"
    pictures = slice_pictures(result, volume, scan, PICTURE_PIXELS, [row.index for row in rows])
    figures = []
    for row in rows:
        volumes = [
            _coloured(f"{volume_ml:.1f}", structure)
            for structure, volume_ml in enumerate(row.volume_ml[:MOST_PICTURED])
            if volume_ml
        ]
        caption = f"<b>{row.index + 1}</b>{': ' if volumes else ''}{' '.join(volumes)}"
        figures.append(_figure(pictures[row.index], f"Slice {row.index + 1}", caption, "JPEG"))
    columns = max(5, math.ceil(math.sqrt(len(rows) * len(result.masks) / PICTURES_AREA)))
    return f"<h2>{escape(heading)}</h2>{_grid(figures, columns)}"


def _legend(result: Result) -> str:
    names = [_coloured(name, structure) for structure, name in enumerate(result.model.structure_names)]
    top, left = view_of(result, 0).edges
    changed = (
        " White is the model's outline, where the reader's differs." if result.review and result.review.changed else ""
    )
    return (
        f'<p class="notes">Outlines, and mL in each slice: {", ".join(names)}.{changed} '
        f"By the file's orientation, the top of each picture is {top}, and its left side is the patient's {left}.</p>"
    )


def _bounds(result: Result, scans: Sequence[Scan]) -> str:
    figures = []
    for volume, scan in enumerate(scans):
        for caption, picture in bounds_pictures(result, volume, scan, PICTURE_PIXELS, MOST_PICTURED).items():
            caption = " ".join(filter(None, (result.masks[volume].prediction.phase, caption)))
            figures.append(_figure(picture, caption, escape(caption), "PNG"))
    if not figures:
        return ""
    legend = "Blue: lower mask. White: estimate. Orange: upper mask. " + MASK_PROMISE.format(
        **wording.promise_terms(result)
    )
    grid = _grid(figures, max(5, 4 * len(scans)))
    return f"<h2>The model's doubt</h2>{grid}{pages.paragraphs([legend if result.masks[0].lower else ''], 'notes')}"


def _coloured(text: str, structure: int) -> str:
    return f'<b style="color: {palette.css(palette.on_white(palette.colour_of(structure)))}">{escape(text)}</b>'


def _grid(figures: list[str], columns: int) -> str:
    return f'<div class="pictures" style="grid-template-columns: repeat({columns}, 1fr)">{"".join(figures)}</div>'


def _figure(picture: np.ndarray, description: str, caption: str, kind: str) -> str:
    """`caption` is markup."""
    encoded = io.BytesIO()
    Image.fromarray(picture).save(encoded, kind, compress_level=1, quality=88, subsampling=0)
    image = pages.image(encoded.getvalue(), description, kind.lower())
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
