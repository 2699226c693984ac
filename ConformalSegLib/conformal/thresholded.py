"""A volume interval from counting the voxels above two thresholds (the poster's Algorithm 2)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.conformal.intervals import BY_VARIANCE, IntervalMethod
from ConformalSegLib.conformal.ranks import UNBOUNDED, largest, side_limits
from ConformalSegLib.conformal.records import Record, Sizes
from ConformalSegLib.prediction import Prediction, voxel_counts

THRESHOLDED = "thresholded"


def count_scores(log_odds: np.ndarray, estimated: int, true: int) -> np.ndarray:
    """[side]: the lowest thresholds whose counts enclose the true number of voxels."""
    last, after = largest(log_odds.ravel(), np.array([max(true - 1, 0), true]))
    inner = after if true < estimated else -UNBOUNDED
    outer = -last if true > estimated else -UNBOUNDED
    return np.array([inner, outer], np.float32)


def counts(log_odds: np.ndarray, estimated: int, inner: float, outer: float) -> tuple[int, int]:
    """The fewest and the most voxels. The thresholds are read as the masks' are."""
    fewest, most = np.count_nonzero(log_odds > inner), np.count_nonzero(log_odds >= -outer)
    return min(int(fewest), estimated), max(int(most), estimated)


@dataclass(frozen=True)
class ThresholdedInterval:
    sides: int = 2
    needs_probabilities: bool = False

    def serving(self, quantity: Quantity) -> IntervalMethod:
        """What is derived from several volumes has no threshold."""
        return BY_VARIANCE if quantity.is_derived else self

    def can_use(self, record: Record) -> bool:
        return THRESHOLDED in record.scores

    def voxel_scores(self, prediction: Prediction, truth: np.ndarray) -> np.ndarray:
        structures = len(prediction.log_odds)
        estimated, true = voxel_counts(prediction.classes, structures), voxel_counts(truth, structures)
        return np.array(list(map(count_scores, prediction.log_odds, estimated, true)))

    def sizes(self, prediction: Prediction, limits_of: Callable[[int], np.ndarray]) -> Sizes:
        estimated = voxel_counts(prediction.classes, len(prediction.log_odds))
        counted = [
            counts(log_odds, estimated[structure], *limits_of(structure))
            for structure, log_odds in enumerate(prediction.log_odds)
        ]
        return replace(Sizes.predicted(prediction), counted_ml=np.array(counted) * prediction.grid.voxel_ml)

    def score(self, quantity: Quantity, records: Sequence[Record], typical_ml: np.ndarray) -> np.ndarray:
        return records[quantity.scan].scores[THRESHOLDED][quantity.structure]

    def limits(self, scores: np.ndarray, confidence: Fraction, signed: bool) -> np.ndarray:
        return side_limits(scores, confidence, self.sides)

    def interval(
        self, quantity: Quantity, scans: Sequence[Sizes], typical_ml: np.ndarray, limits: np.ndarray
    ) -> tuple[float, float]:
        """The limits were applied when the voxels were counted."""
        counted_ml = np.array([scan.counted_ml for scan in scans])
        return quantity.value(counted_ml[..., 0]), quantity.value(counted_ml[..., 1])
