"""Lower and upper masks with leniency.

Two thresholds set them: the lower mask is the estimate's voxels that score above the first, and the upper mask adds
those that score at least minus the second. So a higher threshold is safer on either side.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ConformalSegLib.conformal.ranks import high_quantile
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import Prediction

LENIENCIES_PER_MILLE = (0, 1, 2, 5, *range(10, 301, 10))
UNBOUNDED = float(np.finfo(np.float32).max)  # stands for infinity, which JSON lacks


@dataclass(frozen=True)
class MaskMethod:
    voxel_scores: Callable[[Prediction], Iterable[np.ndarray]]  # a volume for each structure
    sides: int  # 1: one threshold serves both masks


def with_nearness(prediction: Prediction) -> Iterable[np.ndarray]:
    """Far from a structure log-odds level off, and alone would let one missed slice bring in half of the scan."""
    for log_odds, beyond_mm in zip(prediction.log_odds, prediction.beyond_mm, strict=True):
        yield log_odds - (0.1 * beyond_mm + 0.01 * beyond_mm**2)  # the square keeps specks in other organs out


LOG_ODDS = "log-odds"
MASK_METHODS = {
    "nearness": MaskMethod(with_nearness, sides=1),
    LOG_ODDS: MaskMethod(lambda prediction: prediction.log_odds, sides=2),  # the poster's Algorithm 3
}
DEFAULT_MASKS = "nearness"


def leniency_index(leniency: float, per_mille: Sequence[int] = LENIENCIES_PER_MILLE) -> int:
    """The nearest stored leniency at or below this one. Its masks keep the looser promise too."""
    highest = per_mille[-1] / 1000
    if not 0 <= leniency <= highest:
        raise InputError(f"The leniency is {leniency}; it must lie from 0 to {highest}, such as 0.05 for 5%.")
    return int(np.searchsorted(per_mille, round(leniency * 1000, 6), "right")) - 1


def mask_scores(scores: np.ndarray, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[leniency, side]: the lowest thresholds that keep the promise for this case."""
    allowed = np.array(LENIENCIES_PER_MILLE) * np.count_nonzero(truth) // 1000
    wrong = np.flatnonzero(estimate != truth)
    values, excess = scores.ravel()[wrong], estimate.ravel()[wrong]
    return np.stack([largest(values[excess], allowed), largest(-values[~excess], allowed)], -1)


def largest(values: np.ndarray, skipped: np.ndarray) -> np.ndarray:
    """The (m+1)-th largest value, for each m; minus infinity where there is none."""
    values = np.append(-values, np.float32(UNBOUNDED))
    skipped = np.minimum(skipped, len(values) - 1)
    values.partition(skipped.max())
    return -np.sort(values[: skipped.max() + 1])[skipped]


def thresholds(scores: np.ndarray, confidence: Fraction, sides: int) -> np.ndarray:
    """From [patient, ..., side]."""
    if sides == 1:
        scores = np.broadcast_to(scores.max(-1, keepdims=True), scores.shape)
    return high_quantile(scores, confidence, sides)


def bounded(scores: np.ndarray, estimate: np.ndarray, inner: float, outer: float) -> tuple[np.ndarray, np.ndarray]:
    """The strict and the inclusive comparison are what keeps the coverage under ties."""
    return (scores > inner) & estimate, (scores >= -outer) | estimate
