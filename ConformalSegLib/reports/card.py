"""A model's card: its data, split, licence, figures and limits, written from what was measured."""

from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import replacing
from ConformalSegLib.calibrating.cases import CORRECTED
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.quantities import cine_quantities, volume_quantities
from ConformalSegLib.conformal.ranks import exact, highest_percent
from ConformalSegLib.description import CARD, Description
from ConformalSegLib.result import CORRECTED_LABELS_NOTE, DISCLAIMER, SYNTHETIC, measurement_title

CONFIDENCE = exact(0.9)


def write_card(
    folder: Path, about: Description, calibration: Calibration | None = None, dice: np.ndarray | None = None
) -> None:
    data, training, names = about.stored["data"], about.stored["training"], about.structure_names
    lines = [
        f"# {about.title}",
        "",
        " ".join(filter(None, [SYNTHETIC if about.synthetic else "", DISCLAIMER, data["convention"]])),
        "",
        f"- Structures: {', '.join(f'{structure.name} ({structure.label})' for structure in about.structures)}",
    ]
    rows = {}
    if training:
        lines += [
            f"- Training data: {data['credit']}",
            f"- Licence: {about.stored['licence']}",
            f"- Trained on {len(about.trained_on)} scans of {data['patients']} patients: `{training['network']}` at "
            f"{training['pixel_mm']} mm, {training['steps']} steps of {training['batch']} patches"
            + (", starting from an earlier model" if training["started_from"] else ""),
        ]
        if fold := training["out_of_fold"]:
            rows[f"Out of fold, {fold['patients']} patients"] = fold["dice"]
    else:
        lines.append(
            f"- It has no network, and takes another tool's {about.external_kind}. That tool must not have trained on"
        )
        lines.append("  the calibration patients, which could not be checked.")
    if calibration:
        lines.append(f"- Calibrated on {len(calibration.patients)} other patients, with {calibration.origin} labels")
        methods = calibration.methods
        lines.append(f"- Bounds: `--scale {methods.scale} --masks {methods.masks}{' --joint' * bool(methods.joint)}`")
    else:
        lines.append("- **Not calibrated**, so it gives no bounds yet: run `conformalseg calibrate`")
    lines += ["", "## Figures", ""]
    if dice is not None:
        rows["Calibration patients"] = dice.tolist()
    lines += [f"| Dice | {' | '.join(names)} | Mean |", "|---" * (len(names) + 2) + "|"]
    lines += [f"| {title} | {' | '.join(f'{x:.3f}' for x in [*row, np.mean(row)])} |" for title, row in rows.items()]
    if calibration and (widths := _widths(calibration, names)):
        lines += ["", "| 90% interval | Median width over the calibration patients |", "|---|---|", *widths]
    lines += ["", "## Limits", "", *_limits(about, calibration)]
    with replacing(folder / CARD) as temporary:
        temporary.write_text("\n".join(lines) + "\n", "utf-8")


def _widths(calibration: Calibration, names: list[str]) -> list[str]:
    quantities, groups = cine_quantities(names), calibration.pairs()
    if not (quantities and groups):
        quantities, groups = volume_quantities(names), [patient[:1] for patient in calibration.patients]
    kinds = {tuple(record.phase for record in group) for group in groups}
    supported = all(calibration.gives_intervals(phases, CONFIDENCE) for phases in kinds)
    if calibration.methods.thresholded or not supported:  # a thresholded width needs the voxels
        return []
    rows = []
    for quantity in quantities:
        width = np.median([np.ptp(calibration.interval(quantity, group, CONFIDENCE)) for group in groups[:100]])
        rows.append(f"| {measurement_title(quantity.name)} | {width:.3g} {quantity.unit.replace('%', 'points')} |")
    return rows


def _limits(about: Description, calibration: Calibration | None) -> list[str]:
    seen = {
        name: " to ".join(dict.fromkeys(f"{end:.3g}" for end in ends)) for name, ends in about.domain.geometry.items()
    }
    limits = [
        f"- Its scans had pixels of {seen['pixel_mm']} mm, and {seen['slices']} slices {seen['slice_mm']} mm apart.",
        "- Each bound holds on average over patients like the calibration's, against labels drawn as theirs were. "
        "Another scanner, protocol or population needs its own calibration.",
    ]
    if calibration:
        n, methods = len(calibration.patients), calibration.methods
        limits += [f"- {CORRECTED_LABELS_NOTE}"] if calibration.origin == CORRECTED else []
        limits.append(
            f"- {n} patients support intervals up to {highest_percent(n, methods.interval_sides)}% confidence, "
            f"and masks up to {highest_percent(n, methods.mask_sides)}%."
        )
    return limits
