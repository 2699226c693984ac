"""Intervals for volumes and for what is derived from them (the poster's Algorithm 1)."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ConformalSegLib.conformal.ranks import high_quantile

# The scale g of each structure, from its predicted volume, its summed variance and its typical volume
# in training. The floors keep an empty or unanimous prediction from getting a scale of zero.
Scale = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
SCALES: dict[str, Scale] = {
    "variance": lambda volume_ml, variance_ml, typical_ml: np.sqrt(variance_ml) + 0.02 * np.sqrt(typical_ml),
    "volume": lambda volume_ml, variance_ml, typical_ml: volume_ml + 0.01 * typical_ml,
    "constant": lambda volume_ml, variance_ml, typical_ml: np.ones_like(volume_ml),
}
DEFAULT_SCALE = "variance"


def score(predicted: float, true: float, scale: float) -> float:
    """An undefined value, such as the ejection fraction of an empty ventricle, is infinitely wrong."""
    return float(np.nan_to_num(abs(predicted - true) / scale, nan=np.inf, posinf=np.inf))


def interval(predicted: float, scale: float, scores: np.ndarray, confidence: Fraction) -> tuple[float, float]:
    radius = float(high_quantile(scores, confidence)) * scale
    return predicted - radius, predicted + radius
