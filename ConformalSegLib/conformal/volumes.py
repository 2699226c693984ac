"""Intervals for volumes and for what is derived from them: the poster's Algorithm 1, and our centred form."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from ConformalSegLib.conformal.masks import thresholds
from ConformalSegLib.conformal.quantities import Quantity
from ConformalSegLib.conformal.ranks import high_quantile
from ConformalSegLib.conformal.records import Sizes

# The scale g of each structure, from the prediction and its typical volume in training.
# The floors keep an empty or unanimous prediction from getting a scale of zero.
SCALES: dict[str, Callable[[Sizes, np.ndarray], np.ndarray]] = {
    "doubt": lambda sizes, typical_ml: np.sqrt(sizes.doubt_ml + 1e-4 * typical_ml),
    "variance": lambda sizes, typical_ml: np.sqrt(sizes.variance_ml) + 0.02 * np.sqrt(typical_ml),
    "volume": lambda sizes, typical_ml: sizes.volume_ml + 0.01 * typical_ml,
    "constant": lambda sizes, typical_ml: np.ones_like(typical_ml),
}
DEFAULT_SCALE = "doubt"
CENTRED = {"doubt"}  # the scales whose intervals move with the calibration's mean error


def scores(predicted: float, true: float, scale: float) -> np.ndarray:
    """[side]: how far the lower and the upper end must reach, in units of the scale.

    An undefined value, such as the ejection fraction of an empty ventricle, is infinitely wrong.
    """
    error = (predicted - true) / scale
    return np.array([error, -error]) if np.isfinite(error) else np.full(2, np.inf)


def limits(scores: np.ndarray, confidence: Fraction, centred: bool) -> np.ndarray:
    """How far each end reaches, from [patient, ..., side]. The interval always holds the estimate.

    Centred, it is the full conformal set of the score |error - mean error|, with the new patient in the mean. A new
    error scores no worse than a patient's exactly when it lies between that one and its mirror image.
    """
    patients = len(scores)
    if not (centred and patients > 1 and np.isfinite(scores).all()):
        return thresholds(scores, confidence, sides=1)
    mirrored = (2 * scores.sum(0) - (patients + 1) * scores) / (patients - 1)
    return high_quantile(np.maximum(scores, mirrored), confidence).clip(0)


def interval(
    quantity: Quantity, value: ArrayLike, scale: ArrayLike, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = value - limits[..., 0] * scale, value + limits[..., 1] * scale
    return np.maximum(lower, quantity.lowest), np.minimum(upper, quantity.highest)
