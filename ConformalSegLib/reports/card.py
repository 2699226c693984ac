"""A model's card: its data, split, licence, figures and limits, written from what was measured."""

from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import replacing
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.conformal.records import CORRECTED
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.conformal.thresholded import THRESHOLDED
from ConformalSegLib.description import CARD, Description
from ConformalSegLib.reports.support import support_lines
from ConformalSegLib.reports.wording import CLICKS_NOTE, CORRECTED_LABELS_NOTE, DISCLAIMER, SYNTHETIC

CONFIDENCE = exact(0.9)


def write_card(
    folder: Path, about: Description, calibration: Calibration | None = None, dice: np.ndarray | None = None
) -> None:
    data, training, names = about.data, about.training, about.structure_names
    lines = [
        f"# {about.title}",
        "",
        " ".join(filter(None, [SYNTHETIC if data.synthetic else "", DISCLAIMER, data.convention])),
        "",
        f"- Structures: {', '.join(f'{name} ({label})' for name, label in about.labels.items())}",
        f"- Anatomy: `{about.anatomy.name}`",
    ]
    rows = {}
    if training:
        lines += [
            f"- Training data: {data.credit}",
            f"- Licence: {about.licence}",
            f"- Trained on {len(data.scans)} scans of {data.patients} patients: `{about.network.network}` at "
            f"{about.network.pixel_mm} mm, {training.recipe['steps']} steps of {training.recipe['batch']} patches"
            + (", starting from an earlier model" if training.started_from else ""),
        ]
        if fold := training.out_of_fold:
            rows[f"Out of fold, {fold.patients} patients"] = fold.dice
    elif about.takes_clicks:
        lines.append(f"- It has no network, and drafts from a reader's clicks. Licence: {about.licence}")
    else:
        lines.append(f"- It has no network, and takes another tool's {about.external_kind}.")
        lines.append("  That tool must not have trained on the calibration patients, which could not be checked.")
    if calibration:
        lines.append(f"- Calibrated on {len(calibration.patients)} other patients, with {calibration.origin} labels")
        lines.append(f"- Bounds: `{calibration.methods}`")
    else:
        lines.append("- **Not calibrated**, so it gives no bounds yet: run `conformalseg calibrate`")
    lines += ["", "## Figures", ""]
    if dice is not None:
        rows["Calibration patients"] = dice.tolist()
    lines += [f"| Dice | {' | '.join(names)} | Mean |", "|---" * (len(names) + 2) + "|"]
    lines += [f"| {title} | {' | '.join(f'{x:.3f}' for x in [*row, np.mean(row)])} |" for title, row in rows.items()]
    if calibration and (widths := _widths(calibration.scores)):
        lines += ["", "| 90% interval | Median width over the calibration patients |", "|---|---|", *widths]
    lines += ["", "## Limits", "", *_limits(about, calibration)]
    with replacing(folder / CARD) as temporary:
        temporary.write_text("\n".join(lines) + "\n", "utf-8")


def _widths(scores: ScoreTable) -> list[str]:
    """Of a pair's measurements if there are pairs, and else of each patient's first scan."""
    phases = scores.situations[-1]
    if len(phases) > 1 and scores.count(phases):
        examples = [examples[0] for examples in scores.examples(phases)]
    else:
        phases, examples = (None,), [patient[:1] for patient in scores.patients]
    kinds = {tuple(record.phase for record in example) for example in examples}
    needs_voxels = scores.methods.intervals == THRESHOLDED
    if needs_voxels or not all(scores.gives_intervals(kind, CONFIDENCE) for kind in kinds):
        return []
    rows = []
    for quantity in scores.quantities(phases):
        width = np.median([np.ptp(scores.interval(quantity, example, CONFIDENCE)) for example in examples[:100]])
        rows.append(f"| {quantity.title} | {width:.3g} {quantity.unit.replace('%', 'points')} |")
    return rows


def _limits(about: Description, calibration: Calibration | None) -> list[str]:
    seen = {
        name: " to ".join(dict.fromkeys(f"{end:.3g}" for end in ends)) for name, ends in about.domain.geometry.items()
    }
    limits = [
        f"- Its scans had pixels of {seen['pixel_mm']} mm, and {seen['slices']} slices {seen['slice_mm']} mm apart."
        if seen
        else f"- {CLICKS_NOTE}",
        "- Each bound holds on average over patients like the calibration's, against labels drawn as theirs were. "
        "Another scanner, protocol or population needs its own calibration.",
    ]
    if calibration:
        limits += [f"- {CORRECTED_LABELS_NOTE}"] if calibration.origin == CORRECTED else []
        limits += [f"- {line}." for line in support_lines(calibration.scores)]
    return limits
