"""What an interval method is, and the scaled ones: the poster's Algorithm 1, and our centred form of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.conformal.ranks import high_quantile, side_limits
from ConformalSegLib.conformal.records import Record, Sizes
from ConformalSegLib.prediction import Prediction


class IntervalMethod(Protocol):
    """A patient's score says how far each end must reach to hold the truth. The limits are the scores' quantiles."""

    @property
    def sides(self) -> int:
        """1 if one quantile serves both ends; 2 if each end takes half of the error rate."""

    @property
    def needs_probabilities(self) -> bool:
        """Whether a label map is too little for it."""

    def serving(self, quantity: Quantity) -> "IntervalMethod":
        """Itself, or the method that takes over a quantity which it cannot bound."""

    def can_use(self, record: Record) -> bool:
        """Whether the record holds what its score is made of."""

    def voxel_scores(self, prediction: Prediction, truth: np.ndarray) -> np.ndarray | None:
        """What it must keep of a labelled scan's voxels, if anything."""

    def sizes(self, prediction: Prediction, limits_of: Callable[[int], np.ndarray]) -> Sizes:
        """What it must keep of a new scan's voxels. `limits_of` gives the limits of a structure's volume."""

    def score(self, quantity: Quantity, records: Sequence[Record], typical_ml: np.ndarray) -> np.ndarray:
        """[side], of one scan or one pair."""

    def limits(self, scores: np.ndarray, confidence: Fraction, signed: bool) -> np.ndarray:
        """From scores [patient, ..., side]. They are `signed` if each is one error, and not the worst of several."""

    def interval(
        self, quantity: Quantity, scans: Sequence[Sizes], typical_ml: np.ndarray, limits: np.ndarray
    ) -> tuple[float, float]:
        """The lower and the upper end. They always hold the estimate."""


@dataclass(frozen=True)
class ScaledInterval:
    """The score is (estimate - truth) / g, and the interval reaches a multiple of g to either side.

    Attributes:
        scale: Each structure's g, from a scan's sizes and the structures' typical volumes in training. It needs a
            floor, or an empty or unanimous prediction would get a scale of zero.
        centred: Whether the interval moves with the calibration's mean error.
    """

    scale: Callable[[Sizes, np.ndarray], np.ndarray]
    centred: bool = False
    needs_probabilities: bool = False
    sides: int = 1

    def serving(self, quantity: Quantity) -> IntervalMethod:
        return self

    def can_use(self, record: Record) -> bool:
        return record.doubt_ml is not None or not self.needs_probabilities

    def voxel_scores(self, prediction: Prediction, truth: np.ndarray) -> None:
        return None

    def sizes(self, prediction: Prediction, limits_of: Callable[[int], np.ndarray]) -> Sizes:
        return Sizes.predicted(prediction)

    def estimate(self, quantity: Quantity, scans: Sequence[Sizes], typical_ml: np.ndarray) -> tuple[float, float]:
        """The value and its g, by one formula for calibration patients and new ones."""
        volume_ml = np.array([scan.volume_ml for scan in scans])
        scales = np.array([self.scale(scan, typical_ml) for scan in scans])
        return quantity.value(volume_ml), quantity.scale(volume_ml, scales)

    def score(self, quantity: Quantity, records: Sequence[Record], typical_ml: np.ndarray) -> np.ndarray:
        """An undefined value, such as a ratio to an empty structure, is infinitely wrong."""
        value, scale = self.estimate(quantity, records, typical_ml)
        error = (value - quantity.value(np.array([record.true_ml for record in records]))) / scale
        return np.array([error, -error]) if np.isfinite(error) else np.full(2, np.inf)

    def limits(self, scores: np.ndarray, confidence: Fraction, signed: bool) -> np.ndarray:
        """Centred, this is the full conformal set of the score |error - mean error|, with the new patient in the mean.

        A new error scores no worse than a patient's exactly when it lies between that one and its mirror image.
        """
        patients = len(scores)
        if not (self.centred and signed and patients > 1 and np.isfinite(scores).all()):
            return side_limits(scores, confidence, self.sides)
        mirrored = (2 * scores.sum(0) - (patients + 1) * scores) / (patients - 1)
        return high_quantile(np.maximum(scores, mirrored), confidence).clip(0)

    def interval(
        self, quantity: Quantity, scans: Sequence[Sizes], typical_ml: np.ndarray, limits: np.ndarray
    ) -> tuple[float, float]:
        lower, upper = self.ends(quantity, *self.estimate(quantity, scans, typical_ml), limits)
        return float(lower), float(upper)

    @staticmethod
    def ends(
        quantity: Quantity, value: ArrayLike, scale: ArrayLike, limits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for many values and limits at once."""
        lower, upper = value - limits[..., 0] * scale, value + limits[..., 1] * scale
        return np.maximum(lower, quantity.lowest), np.minimum(upper, quantity.highest)


BY_DOUBT = ScaledInterval(
    lambda sizes, typical_ml: np.sqrt(sizes.doubt_ml + 1e-4 * typical_ml), centred=True, needs_probabilities=True
)
BY_VARIANCE = ScaledInterval(lambda sizes, typical_ml: np.sqrt(sizes.variance_ml) + 0.02 * np.sqrt(typical_ml))
BY_VOLUME = ScaledInterval(lambda sizes, typical_ml: sizes.volume_ml + 0.01 * typical_ml)
CONSTANT = ScaledInterval(lambda sizes, typical_ml: np.ones_like(typical_ml))
