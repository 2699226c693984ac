"""One conformal outlier test, on one score: what the network sees, and how far its samples disagree."""

from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

import numpy as np

from ConformalSegLib.conformal.ranks import high_quantile

PASSED = Fraction(29, 30)  # of the good patients, at least
MARGIN = 1.05  # one calibration is one draw; this keeps an unlucky one from turning many more away
DIRECTIONS = 32
RIDGE = 0.15


@dataclass(frozen=True, eq=False)
class OutlierScore:
    """The distance of a scan's appearance from the training scans', enlarged where its samples disagree unusually."""

    mean: np.ndarray
    spread: np.ndarray
    directions: np.ndarray  # [direction, feature], each scaled by how much of its variation is usual
    disagreement: np.ndarray  # the median in training

    @classmethod
    def fit(cls, appearances: np.ndarray, agreements: np.ndarray) -> "OutlierScore":
        roots = np.sqrt(np.abs(appearances))
        mean, spread = roots.mean(0), roots.std(0) + 1e-3
        _, singular, directions = np.linalg.svd((roots - mean) / spread / np.sqrt(len(roots)), full_matrices=False)
        directions *= np.sqrt(singular**2 / (singular**2 + RIDGE))[:, None]
        return cls(mean, spread, directions[:DIRECTIONS], np.maximum(np.median(1 - agreements), 1e-3))

    def __call__(self, appearance: np.ndarray, agreement: float) -> float:
        standard = (np.sqrt(np.abs(appearance)) - self.mean) / self.spread
        # Mahalanobis distance under a low-rank covariance with a ridge, by Woodbury's identity.
        unusual = max(standard @ standard - np.sum((self.directions @ standard) ** 2), 0) / RIDGE / len(standard)
        # Small structures give the disagreement a long tail, hence the fourth root.
        return float(np.sqrt(unusual) * max((1 - agreement) / self.disagreement, 1) ** 0.25)

    def to_json(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name).round(5).tolist() for field in fields(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "OutlierScore":
        return cls(*(np.array(stored[field.name], float) for field in fields(cls)))


def outlier_limit(scores: np.ndarray) -> float:
    """With under 29 patients the highest score sets the limit, and more good scans are turned away."""
    return MARGIN * float(high_quantile(scores, min(PASSED, Fraction(len(scores), len(scores) + 1))))
