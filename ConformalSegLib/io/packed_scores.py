"""A prediction's voxel scores, as few as a reader's work needs. Most voxels are far from any structure."""

from collections.abc import Mapping

import numpy as np

from ConformalSegLib.basics.boxes import extent, pasted
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.prediction import Prediction, rounded_log_odds
from ConformalSegLib.scan import Grid

CORRECTIONS_MM = 20.0  # around a structure's outline, where a reader may draw
UNLIKELY = -4.0  # log-odds
ROUNDING = 1.0  # more than a score can gain by being rounded
DEVIATION_STEPS = 1000  # from 0 to 1, for the root of the uncertainty


def packed(prediction: Prediction, calibration: ScoreTable) -> dict[str, np.ndarray]:
    """A pixel keeps every slice's log-odds if they can matter, and else only the highest of them.

    They can matter near the structure, where it is not unlikely, and where any bound of this calibration reaches.
    """
    axis = prediction.grid.slice_axis
    highest = prediction.highest_log_odds.squeeze(1 + axis)
    matters = (np.squeeze(prediction.beyond_mm, 1 + axis) <= CORRECTIONS_MM) | (highest > UNLIKELY)
    matters |= np.squeeze(calibration.reach(prediction, ROUNDING), 1 + axis)
    slices = np.moveaxis(prediction.log_odds, 1 + axis, 0)
    return {
        "matters": matters,
        "log_odds": np.array([rounded_log_odds(planes[matters]) for planes in slices]),
        "highest": rounded_log_odds(highest),
        **_packed_uncertainty(prediction.uncertainty),
    }


def unpacked(arrays: Mapping[str, np.ndarray], grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds and the uncertainty, on the whole grid."""
    matters, highest = arrays["matters"], arrays["highest"].astype(np.float32)
    log_odds = np.empty((len(highest), *grid.shape), np.float32)
    for planes, kept in zip(np.moveaxis(log_odds, 1 + grid.slice_axis, 0), arrays["log_odds"], strict=True):
        planes[:] = highest
        planes[matters] = kept
    return log_odds, _unpacked_uncertainty(arrays, grid.shape)


def rounded_uncertainty(uncertainty: np.ndarray) -> np.ndarray:
    """As every file of a result keeps it. Further digits are noise, which would be most of the file."""
    return _unpacked_uncertainty(_packed_uncertainty(uncertainty), uncertainty.shape)


def _packed_uncertainty(variance: np.ndarray) -> dict[str, np.ndarray]:
    box = extent(variance) or (slice(0, 0),) * 3
    steps = np.sqrt(variance[box])
    steps *= DEVIATION_STEPS
    return {"deviation": np.rint(steps, steps).astype(np.uint16), "corner": np.array([span.start for span in box])}


def _unpacked_uncertainty(arrays: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    deviation = arrays["deviation"] / np.float32(DEVIATION_STEPS)
    return pasted(np.square(deviation, deviation), arrays["corner"], shape)
