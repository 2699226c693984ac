"""report.html: one self-contained page."""

import io
from html import escape

import numpy as np
from PIL import Image
from scipy import ndimage

from ConformalSegLib.reports import pages, palette, wording
from ConformalSegLib.reports.charts import line_chart
from ConformalSegLib.reports.wording import DISCLAIMER, INTERVAL_PROMISE, MASK_PROMISE
from ConformalSegLib.result import Masks, Result
from ConformalSegLib.scan import Scan

PICTURE_PIXELS = 300
MOST_PICTURED = 3

STYLE = """
@page { margin: 10mm 12mm }
body { font: 12px/1.35 sans-serif; max-width: 680px; margin: 1em auto; color: #111; overflow-wrap: anywhere }
h1 { font-size: 18px; margin: 0 } p { margin: .45em 0 }
table { border-collapse: collapse; width: 100%; margin: .6em 0 }
th, td { padding: 1px 8px; border-bottom: 1px solid #ddd; text-align: right }
td { white-space: nowrap }
th:first-child { text-align: left }
.refused { border: 3px solid #b3261e; padding: 8px; font-weight: bold; color: #b3261e }
.caution { border-left: 4px solid #e69f00; padding-left: 8px }
.pictures { display: flex; justify-content: center; gap: 6px; margin: 6px 0 }
figure { margin: 0; flex: 0 1 25%; text-align: center }
@media print { body { font-size: 10.5px; margin: 0 auto } figure { flex-basis: 20% } svg { height: 165px } }
svg { display: block; margin: auto } img { width: 100%; display: block }
footer { color: #555; font-size: 10px; margin-top: .8em }
"""


def report_html(result: Result, scans: list[Scan], title: str) -> str:
    """`scans` are the volumes behind `result.masks`."""
    shares, quality = wording.promise_terms(result), wording.quality(result)
    body = [f'<p class="refused">{escape(wording.verdict(result))}</p>'] if wording.verdict(result) else []
    body += [f'<p class="caution">{escape(text)}</p>' for text in result.cautions]
    body.append(_table(result))
    body += [f"<p><b>{escape(wording.assessment(result))}</b></p>"] if result.normal else []
    if result.applicable:
        alone = "" if result.calibration.methods.joint else " Each interval holds by itself, not all at once."
        body.append(f"<p>{escape(INTERVAL_PROMISE.format(**shares))}{alone}</p>")
    body += [_pictures(result, masks, scan) for masks, scan in zip(result.masks, scans, strict=True)]
    if result.masks[0].lower:
        legend = "Blue: lower mask. White: estimate. Orange: upper mask."
        body.append(f"<p>{legend} {escape(MASK_PROMISE.format(**shares))}</p>")
    if cycle := result.cycle:
        curves = dict(zip(result.model.structure_names, cycle.volumes_ml.T.tolist(), strict=True))
        body.append(
            line_chart(range(1, len(cycle.classes) + 1), curves, "Frame", "Estimated volume (mL)", cycle.frames)
        )
    body.append(f"<p>{escape(' '.join(wording.conventions(result)))}</p>")
    body.append(
        f"<footer>Model {escape(result.model.title)} ({result.model.sha256[:12]}), calibrated on "
        f"{result.calibration_patients} patients. {quality} {DISCLAIMER}</footer>"
    )
    return pages.document(f"ConformalSeg report: {title}" if title else "ConformalSeg report", STYLE, "".join(body))


def _table(result: Result) -> str:
    def cells(name: str) -> str:
        if (measurement := result.measurements.get(name)) is None:
            return "<td></td><td></td>"
        value, lower, upper = measurement.rounded()
        interval = f"{lower} to {upper}" if lower else "none"
        return f"<td><b>{value}</b> {measurement.unit}</td><td>{interval}</td>"

    groups = {"Estimate": ""} | ({"Indexed": "_index"} if result.body_surface_m2 else {})
    header = "".join(f"<th>{group}</th><th>{wording.bounds_name(result)}</th>" for group in groups)
    rows = (
        f"<tr><th>{escape(each.quantity.title)}</th>{''.join(cells(name + end) for end in groups.values())}</tr>"
        for name, each in result.measurements.items()
        if not each.quantity.is_indexed
    )
    return f"<table><tr><th></th>{header}</tr>{''.join(rows)}</table>"


def _pictures(result: Result, masks: Masks, scan: Scan) -> str:
    """The slice with the most of the structures, around them."""
    prediction, axis = masks.prediction, scan.grid.slice_axis
    index = int(np.count_nonzero(prediction.classes, tuple({0, 1, 2} - {axis})).argmax())
    classes, pixel_mm = prediction.classes.take(index, axis), np.delete(scan.grid.spacing_mm, axis)
    found = np.argwhere(classes if classes.any() else np.ones_like(classes))
    side_mm = 1.35 * ((np.ptp(found, axis=0) + 8) * pixel_mm).max()
    steps = np.linspace(-side_mm / 2, side_mm / 2, PICTURE_PIXELS)
    centre = (found.min(0) + found.max(0)) / 2
    places = np.meshgrid(*(middle + steps / mm for middle, mm in zip(centre, pixel_mm, strict=True)), indexing="ij")

    def view(volume: np.ndarray, order: int) -> np.ndarray:
        return ndimage.map_coordinates(volume.take(index, axis).astype(np.float32), places, order=order)

    grey = view(scan.voxels, 1)
    grey = np.repeat(np.interp(grey, np.percentile(grey, (0.5, 99.5)), (0, 215))[..., None], 3, -1)
    phase, figures = f"{prediction.phase} " if prediction.phase else "", []
    for number, name in enumerate(result.model.structure_names[:MOST_PICTURED], 1):
        picture = grey.copy()
        layers = [(masks.upper.get(name), palette.UPPER), (masks.lower.get(name), palette.LOWER)]
        for mask, colour in layers:
            if mask is not None:
                inside = view(mask, 0) > 0
                picture[inside] = 0.5 * grey[inside] + 0.5 * np.array(colour)
        inside = view(prediction.classes, 0) == number
        picture[inside & ~ndimage.binary_erosion(inside, iterations=2)] = palette.ESTIMATE
        figures.append(_figure(picture, f"{phase}{name}"))
    if prediction.agreement is not None:
        doubt = np.sqrt(view(prediction.uncertainty, 1).clip(0) / max(prediction.uncertainty.max(), 1e-12))
        heat = 255 * np.clip(doubt[..., None] * 3 - np.arange(3), 0, 1)
        figures.append(_figure(np.maximum(0.45 * grey, heat), f"Uncertainty, slice {index + 1}"))
    return f'<div class="pictures">{"".join(figures)}</div>'


def _figure(picture: np.ndarray, caption: str) -> str:
    encoded = io.BytesIO()
    Image.fromarray(picture.astype(np.uint8)).save(encoded, "PNG", compress_level=1)
    return f"<figure>{pages.image(encoded.getvalue(), caption)}<figcaption>{escape(caption)}</figcaption></figure>"
