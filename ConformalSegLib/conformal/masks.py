"""Lower and upper masks with leniency (the poster's Algorithm 3)."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ConformalSegLib.conformal.ranks import each_side, high_quantile, low_quantile

LENIENCIES_PER_MILLE = (0, 1, 2, 5, *range(10, 301, 10))
UNBOUNDED = float(np.finfo(np.float32).max)  # stands for infinity, which JSON lacks


def mask_scores(
    log_odds: np.ndarray, truth: np.ndarray, leniencies_per_mille: Sequence[int] = LENIENCIES_PER_MILLE
) -> tuple[np.ndarray, np.ndarray]:
    """For each leniency, the loosest lower threshold and the tightest upper one that keep the promise for this case."""
    allowed = np.array(leniencies_per_mille) * int(truth.sum()) // 1000
    return -_smallest(-log_odds[~truth], allowed), _smallest(log_odds[truth], allowed)


def _smallest(values: np.ndarray, skipped: np.ndarray) -> np.ndarray:
    """The (m+1)-th smallest value, for each m."""
    values = np.append(values, np.float32(UNBOUNDED))
    skipped = np.minimum(skipped, len(values) - 1)
    values.partition(skipped.max())
    return np.sort(values[: skipped.max() + 1])[skipped]


def thresholds(
    lower_scores: np.ndarray, upper_scores: np.ndarray, confidence: Fraction
) -> tuple[np.ndarray, np.ndarray]:
    return high_quantile(lower_scores, each_side(confidence)), low_quantile(upper_scores, each_side(confidence))


def bounded(log_odds: np.ndarray, estimate: np.ndarray, lower: float, upper: float) -> tuple[np.ndarray, np.ndarray]:
    """The strict and the inclusive comparison are what keeps the coverage under ties."""
    return (log_odds > lower) & estimate, (log_odds >= upper) | estimate
