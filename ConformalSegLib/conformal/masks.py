"""Lower and upper masks with leniency.

Two thresholds set them: the lower mask is the estimate's voxels that score above the first, and the upper mask adds
those that score at least minus the second. So a higher threshold is safer on either side.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ConformalSegLib.basics.boxes import extent
from ConformalSegLib.conformal.ranks import largest, side_limits
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import Prediction

LENIENCIES_PER_MILLE = (0, 1, 2, 5, *range(10, 301, 10))


@dataclass(frozen=True)
class MaskMethod:
    """A patient's scores are the lowest thresholds that keep the promise for them. The limits are their quantiles.

    Attributes:
        voxel_scores: A volume for each structure, higher where a voxel more surely belongs to it.
        sides: 1 if one threshold serves both masks; 2 if each takes half of the error rate.
        needs_probabilities: Whether a label map is too little for it.
    """

    voxel_scores: Callable[[Prediction], Iterable[np.ndarray]]
    sides: int
    needs_probabilities: bool = False

    def score(self, prediction: Prediction, truth: np.ndarray) -> np.ndarray:
        """[structure, leniency, side]"""
        numbered = enumerate(self.voxel_scores(prediction), 1)
        return np.array([mask_scores(each, prediction.classes == number, truth == number) for number, each in numbered])

    def limits(self, scores: np.ndarray, confidence: Fraction) -> np.ndarray:
        """From scores [patient, ..., side]."""
        return side_limits(scores, confidence, self.sides)

    def masks(self, prediction: Prediction, limits: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each structure's lower and upper mask, from limits [structure, side]."""
        for number, (scores, (inner, outer)) in enumerate(zip(self.voxel_scores(prediction), limits, strict=True), 1):
            yield bounded(scores, prediction.classes == number, inner, outer)

    def highest_scores(self, prediction: Prediction) -> Iterator[np.ndarray]:
        """Each structure's, over the slices: a volume one slice thick."""
        for scores in self.voxel_scores(prediction):
            yield scores.max(prediction.grid.slice_axis, keepdims=True)


def with_nearness(prediction: Prediction) -> Iterable[np.ndarray]:
    """Subtract a distance penalty, so that a low threshold does not admit distant voxels."""
    for log_odds, beyond_mm in zip(prediction.log_odds, prediction.beyond_mm, strict=True):
        yield log_odds - _penalty(beyond_mm)


def _penalty(beyond_mm: np.ndarray) -> np.ndarray:
    return 0.1 * beyond_mm + 0.01 * beyond_mm**2  # the square keeps specks in other organs out


class _ByNearness(MaskMethod):
    def masks(self, prediction: Prediction, limits: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The same masks, from only the box in which some slice's score reaches the upper one."""
        axis = prediction.grid.slice_axis
        highest_scores = self.highest_scores(prediction)
        structures = zip(prediction.log_odds, prediction.beyond_mm, highest_scores, limits, strict=True)
        for number, (log_odds, beyond_mm, highest, (inner, outer)) in enumerate(structures, 1):
            estimate = prediction.classes == number
            reached = (highest >= -outer) | estimate.any(axis, keepdims=True)
            lower, upper = np.zeros(estimate.shape, bool), np.zeros(estimate.shape, bool)
            if spans := extent(reached):
                box = *spans[:axis], slice(None), *spans[axis + 1 :]
                lower[box], upper[box] = bounded(log_odds[box] - _penalty(beyond_mm[box]), estimate[box], inner, outer)
            yield lower, upper

    def highest_scores(self, prediction: Prediction) -> Iterator[np.ndarray]:
        for highest, beyond_mm in zip(prediction.highest_log_odds, prediction.beyond_mm, strict=True):
            yield highest - _penalty(beyond_mm)


BY_NEARNESS = _ByNearness(with_nearness, sides=1, needs_probabilities=True)
BY_LOG_ODDS = MaskMethod(lambda prediction: prediction.log_odds, sides=2)  # the poster's Algorithm 3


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


def bounded(scores: np.ndarray, estimate: np.ndarray, inner: float, outer: float) -> tuple[np.ndarray, np.ndarray]:
    """The strict and the inclusive comparison are what keeps the coverage under ties."""
    return (scores > inner) & estimate, (scores >= -outer) | estimate
