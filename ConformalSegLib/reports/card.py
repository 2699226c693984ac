"""A model's card: its data, split, licence, figures and limits, written from what was measured."""

from pathlib import Path

import numpy as np

from ConformalSegLib.basics.outputs import write_sealed
from ConformalSegLib.conformal.calibration import Basis, Calibration
from ConformalSegLib.conformal.records import CORRECTED
from ConformalSegLib.description import CARD, Description
from ConformalSegLib.io.earlier_releases import is_unchanged_card
from ConformalSegLib.reports.support import median_widths, support_lines, width_text
from ConformalSegLib.reports.wording import CLICKS_NOTE, CORRECTED_LABELS_NOTE, DISCLAIMER, SYNTHETIC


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
        scans = "" if training.started_from else f"{len(data.scans)} scans of "  # the list has the earlier model's too
        lines += [
            f"- Training data: {data.credit}",
            f"- Licence: {about.licence}",
            f"- Trained on {scans}{data.patients} patients: `{about.network.network}` at "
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
        if scanners := calibration.admission.scanners:
            lines.append(f"- Scanners: {'; '.join(scanners)}")
        if calibration.allowance:
            scope = "for other scanners only" if calibration.is_sites_own else "unless `--same-site` is given"
            lines.append(f"- Allowance for other hospitals, {scope}: from {'; '.join(calibration.allowance.sources)}")
    else:
        lines.append("- **Not calibrated**, so it gives no bounds yet: run `conformalseg calibrate`")
    lines += ["", "## Figures", ""]
    if dice is not None:
        rows["Calibration patients"] = dice.tolist()
    lines += [f"| Dice | {' | '.join(names)} | Mean |", "|---" * (len(names) + 2) + "|"]
    lines += [f"| {title} | {' | '.join(f'{x:.3f}' for x in [*row, np.mean(row)])} |" for title, row in rows.items()]
    if calibration:
        lines += _widths(calibration)
    lines += ["", "## Limits", "", *_limits(about, calibration)]
    card = "\n".join([*lines, ""]).encode(errors="backslashreplace")
    write_sealed(folder / CARD, card, "model", is_unchanged_card)


def _widths(calibration: Calibration) -> list[str]:
    columns = {"At the calibration's hospital": median_widths(calibration.scores, calibration.scores)}
    if calibration.allowance:
        columns["With the allowance"] = median_widths(calibration.scores_for(Basis.OTHER_HOSPITALS), calibration.scores)
    rows = [
        f"| {quantity.title} | {' | '.join(width_text(quantity, widths[quantity]) for widths in columns.values())} |"
        for quantity in next(iter(columns.values()))
    ]
    header = [f"| Median width of the 90% interval | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    return ["", *header, *rows] if rows else []


def _limits(about: Description, calibration: Calibration | None) -> list[str]:
    seen = {
        name: " to ".join(dict.fromkeys(f"{end:.3g}" for end in ends)) for name, ends in about.domain.geometry.items()
    }
    limits = [
        f"- Its scans had pixels of {seen['pixel_mm']} mm, and {seen['slices']} slices {seen['slice_mm']} mm apart."
        if seen
        else f"- {CLICKS_NOTE}",
        "- Each bound holds on average over patients like the calibration's, against labels drawn as theirs were. "
        "Only a calibration on your own patients guarantees it at your hospital.",
    ]
    if calibration:
        limits += [f"- {CORRECTED_LABELS_NOTE}"] if calibration.origin == CORRECTED else []
        limits += [f"- {line}." for line in support_lines(calibration.scores)]
    return limits
