"""evaluation.html: one self-contained page."""

import io
from collections.abc import Iterable, Iterator, Sequence
from html import escape

import matplotlib
from matplotlib.figure import Figure

from ConformalSegLib.evaluation import figures
from ConformalSegLib.evaluation.accuracy import Row
from ConformalSegLib.evaluation.measuring import Measured
from ConformalSegLib.reports import pages
from ConformalSegLib.reports.wording import DISCLAIMER, percent, with_phase

STYLE = """
body { font: 14px/1.45 sans-serif; max-width: 1000px; margin: 1.5em auto; padding: 0 1em; color: #111 }
h1 { font-size: 22px } h2 { font-size: 18px; margin-top: 1.8em } h3 { font-size: 15px; margin-bottom: 0 }
table { border-collapse: collapse; width: 100%; margin: .6em 0 }
th, td { padding: 2px 8px; border-bottom: 1px solid #ddd; text-align: right }
td:first-child, th:first-child { text-align: left; white-space: nowrap }
img { width: 100% } footer { color: #555; margin-top: 2em }
"""
MEASURES = {
    "dice": "Dice",
    "hausdorff_mm": "Hausdorff (mm)",
    "hd95_mm": "HD95 (mm)",
    "error_ml": "Volume error (mL)",
    "absolute_error_ml": "Absolute error (mL)",
}


def page_html(metrics: Row, cases: Sequence[Measured]) -> str:
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        sections = (
            _accuracy(metrics, cases),
            _own(metrics),
            _splits(metrics),
            _doubt(metrics, cases),
            _cases(metrics, cases),
        )
        body = "".join(part for section in sections for part in section)
    title = f"ConformalSeg evaluation: {metrics['model']['title']}"
    return pages.document(title, STYLE, body + _tag("footer", DISCLAIMER))


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[_tag("th", cell) for cell in header], *([_tag("td", cell) for cell in row] for row in rows)]
    return f"<table>{''.join('<tr>' + ''.join(line) + '</tr>' for line in lines)}</table>"


def _image(figure: Figure, description: str) -> str:
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=120, pil_kwargs={"compress_level": 3})
    return pages.image(encoded.getvalue(), description)


def _accuracy(metrics: Row, cases: Sequence[Measured]) -> Iterator[str]:
    def cell(figure: Row) -> str:
        mean, sd = ("-" if figure[key] is None else f"{figure[key]:.3g}" for key in ("mean", "sd"))
        return f"{mean} ({sd})" + (f", {figure['undefined']} left out" if figure["undefined"] else "")

    yield _tag(
        "p", f"{metrics['cases']} scans of {metrics['patients']} patients. Mean Dice {metrics['mean_dice']:.3f}."
    )
    yield from (_tag("p", note) for note in metrics["notes"])
    yield _tag("h2", "Accuracy")
    yield _tag(
        "p",
        "Mean (standard deviation). A distance leaves out scans "
        "whose label or estimate is empty, and all leave out what a label does not draw.",
    )
    rows = (
        [with_phase(row["structure"], row["phase"]), *(cell(row[key]) for key in MEASURES)]
        for row in metrics["accuracy"]
    )
    yield _table(["", *MEASURES.values()], rows)
    yield _tag("p", "Bland-Altman plots, with the bias and the 95% limits of agreement.")
    yield _image(figures.bland_altman(cases, metrics["structures"]), "Bland-Altman plots")


def _own(metrics: Row) -> Iterator[str]:
    yield _tag("h2", "The model's own calibration")
    if not metrics["own_calibration"]:
        yield _tag("p", "It is not tested here: that takes patients who got bounds and whom it was not calibrated on.")
        return
    yield _tag(
        "p",
        f"At {percent(metrics['confidence'])}, and for masks a leniency of {percent(metrics['leniency'])}. "
        "The range is the exact binomial one. "
        "The verdict also allows for the calibration being one draw, and for many statements.",
    )
    rows = (
        [
            row["statement"],
            f"{row['covered']} of {row['patients']}",
            f"{row['coverage']:.0%}",
            f"{row['low']:.0%} to {row['high']:.0%}",
            "TOO FEW: do not rely on it" if row["shortfall"] else "within chance",
        ]
        for row in metrics["own_calibration"]
    )
    yield _table(["", "Covered", "Coverage", "95% range", "Verdict"], rows)


def _splits(metrics: Row) -> Iterator[str]:
    splits, confidence = metrics["splits"], metrics["confidence"]
    yield _tag("h2", "Every method, over repeated splits")
    if not splits["rows"]:
        yield _tag("p", "There are too few patients to split.")
        return
    yield _tag(
        "p",
        f"The patients are split {splits['count']} times: {splits['calibrating']} calibrate, and the rest are tested. "
        "This tests the methods, not the model's stored calibration. "
        "A line ends where so few patients support no bound. "
        "The figures show means over the structures and phases.",
    )
    for bound, title in (("volume", "Volume intervals"), ("masks", "Masks, by method and leniency")):
        if rows := [row for row in splits["rows"] if row["bound"] == bound]:
            yield _tag("h3", title)
            yield _image(figures.coverage_and_width([row for row in rows if not row["derived"]]), title)
            yield from _widths([row for row in rows if row["confidence"] == confidence])
    if splits["by_group"]:
        yield _tag("h3", f"Coverage at {percent(confidence)}, by size and by the case list's columns")
        yield _tag(
            "p", "The promise is about all patients together. Grey is the range that chance gives a group of that size."
        )
        yield _image(figures.coverage_by_group(splits["by_group"], confidence), "Coverage by group")


def _widths(rows: Sequence[Row]) -> Iterator[str]:
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        method = row["method"] if row["leniency"] is None else f"{row['method']}, {percent(row['leniency'])}"
        statement = f"{row['statement']} ({row['unit'].replace('%', 'points')})"
        cells.setdefault(statement, {})[method] = f"{row['width']:.4g} ({row['coverage']:.0%})"
    if methods := list(dict.fromkeys(method for each in cells.values() for method in each)):
        yield _tag("p", f"Mean width (coverage) at {percent(rows[0]['confidence'])}:")
        yield _table(["", *methods], ([name, *(each.get(m, "") for m in methods)] for name, each in cells.items()))


def _doubt(metrics: Row, cases: Sequence[Measured]) -> Iterator[str]:
    if metrics["uncertainty"]:
        yield _tag("h2", "Uncertainty against error")
        yield _tag(
            "p",
            "Variance and error both grow with size, which flatters r. "
            "The rank correlation and the risk-coverage curve show whether the quality score finds the poor cases. "
            "Probabilities are judged in a box around the structures.",
        )
        yield _image(figures.doubt_and_error(cases, metrics["uncertainty"]), "Uncertainty against error")


def _cases(metrics: Row, cases: Sequence[Measured]) -> Iterator[str]:
    yield _tag("h2", "The best, a typical and the worst case")
    yield _tag(
        "p",
        "Each structure is shown in the slice where its estimate is most wrong. "
        "A lower mask should have little excess, and an upper mask should miss little.",
    )
    ranked = sorted(cases, key=lambda case: -case.mean_dice)
    for title, case in (("Best", ranked[0]), ("Typical", ranked[len(ranked) // 2]), ("Worst", ranked[-1])):
        yield _tag("h3", f"{title}: {case.case}, Dice {case.mean_dice:.3f}")
        yield _image(figures.overlays(case, metrics["structures"]), f"{title} case")
