"""How much volume a threshold adds to a bound, kept as a curve so that no scan need stay in memory."""

import numpy as np

from ConformalSegLib.conformal.methods import MASK_METHODS
from ConformalSegLib.conformal.thresholded import THRESHOLDED
from ConformalSegLib.prediction import Prediction

BINS, SPAN = 2048, 5.0  # steps of about 0.5% of a threshold, up to sinh(SPAN)


def bin_of(thresholds: np.ndarray) -> np.ndarray:
    return ((np.arcsinh(thresholds) + SPAN) * (BINS / 2 / SPAN)).clip(0, BINS - 1).astype(np.intp)


def reach_ml(prediction: Prediction, method: str) -> np.ndarray:
    """[structure, side, bin]: how far the lower and the upper bound lie from the estimate."""
    scores = prediction.log_odds if method == THRESHOLDED else MASK_METHODS[method].voxel_scores(prediction)
    curves = []
    for number, values in enumerate(scores, 1):
        estimate = prediction.classes == number
        if method == THRESHOLDED:
            estimated = np.count_nonzero(estimate)
            curves.append([_up_to(values) - (values.size - estimated), _up_to(-values) - estimated])
        else:
            curves.append([_up_to(values[estimate]), _up_to(-values[~estimate])])
    return (np.maximum(curves, 0) * prediction.grid.voxel_ml).astype(np.float32)


def _up_to(values: np.ndarray) -> np.ndarray:
    return np.bincount(bin_of(values.ravel()), minlength=BINS).cumsum()
