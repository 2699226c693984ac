"""How close the estimates are, and whether the model's doubt follows its errors."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats

from ConformalSegLib.evaluation.measuring import Measured

Row = dict[str, Any]


def figures_of(case: Measured) -> dict[str, np.ndarray]:
    """Each has a value for every structure."""
    record = case.entry.record
    return {
        "dice": case.dice,
        "hausdorff_mm": case.hausdorff_mm[:, 0],
        "hd95_mm": case.hausdorff_mm[:, 1],
        "error_ml": record.volume_ml - record.true_ml,
        "absolute_error_ml": np.abs(record.volume_ml - record.true_ml),
    }


def case_row(case: Measured, names: Sequence[str]) -> Row:
    record, row = case.entry.record, {"patient": case.case.patient, "phase": case.case.phase, "quality": case.quality}
    figures = {"true_ml": record.true_ml, "volume_ml": record.volume_ml} | figures_of(case)
    for number, name in enumerate(names):
        row |= {f"{name}_{key}": float(values[number]) for key, values in figures.items()}
        if case.intervals:
            row |= {f"{name}_lower_ml": case.intervals[number].lower, f"{name}_upper_ml": case.intervals[number].upper}
    return row | {name: value for name, value in case.case.columns.items() if name not in row}


def accuracy(cases: Sequence[Measured], names: Sequence[str]) -> Iterator[Row]:
    """By phase and structure. A distance leaves out the cases in which one of the two masks is empty."""
    for phase in sorted({case.case.phase for case in cases}, key=str):
        figures = [figures_of(case) for case in cases if case.case.phase == phase]
        for number, name in enumerate(names):
            row: Row = {"structure": name, "phase": phase, "cases": len(figures)}
            for key in figures[0]:
                values = np.array([each[key][number] for each in figures])
                known = values[np.isfinite(values)]
                row[key] = {
                    "mean": known.mean() if len(known) else None,
                    "sd": known.std(ddof=1) if len(known) > 1 else None,
                    "undefined": len(values) - len(known),
                }
            yield row


def risk_curve(risks: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The mean risk of the most trusted case, of the two most trusted, and so on."""
    return np.cumsum(risks[np.argsort(-trust, kind="stable")]) / np.arange(1, len(risks) + 1)


def uncertainty(cases: Sequence[Measured]) -> Row | None:
    """None for label maps, which state no doubt."""
    if cases[0].quality is None:
        return None
    dice, quality = np.array([[case.mean_dice, case.quality] for case in cases]).T
    variance_ml, wrong_ml = np.array([[case.heat_map_ml, case.wrong_ml] for case in cases]).T
    voxels, probability, true = np.sum([case.reliability for case in cases], 0)
    with warnings.catch_warnings(action="ignore"):  # what is constant has no correlation, and gives NaN
        return {
            "pearson_variance_with_error": np.corrcoef(variance_ml, wrong_ml)[0, 1],
            "spearman_quality_with_dice": stats.spearmanr(quality, dice).statistic,
            "aurc": risk_curve(1 - dice, quality).mean(),
            "aurc_best": risk_curve(1 - dice, dice).mean(),
            "aurc_random": 1 - dice.mean(),
            "brier": np.mean([case.brier for case in cases]),
            "reliability": [
                {"probability": probability[n] / voxels[n], "true": true[n] / voxels[n], "voxels": int(voxels[n])}
                for n in np.flatnonzero(voxels)
            ],
        }
