"""Intervals for volumes and for what is derived from them (the poster's Algorithm 1)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ConformalSegLib.conformal.quantities import Quantity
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


def score(predicted: float, true: float, scale: float) -> float:
    """An undefined value, such as the ejection fraction of an empty ventricle, is infinitely wrong."""
    return float(np.nan_to_num(abs(predicted - true) / scale, nan=np.inf, posinf=np.inf))


def interval(quantity: Quantity, value: ArrayLike, scale: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The values that score no worse than this."""
    radius = np.multiply(score, scale)
    return np.maximum(value - radius, quantity.lowest), np.minimum(value + radius, quantity.highest)
