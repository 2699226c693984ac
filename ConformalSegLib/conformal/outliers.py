"""One conformal outlier test, on one score: what the network sees, and how far its samples disagree."""

from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

import numpy as np

from ConformalSegLib.conformal.ranks import conformal_rank

PASSED = Fraction(29, 30)  # of the good patients
MARGIN = 1.05  # one calibration is one draw; this keeps an unlucky one from turning many more away
USUAL_SPREADS, ODD_SPREADS = 2.0, 4.0  # how far above the median a score is still usual, and where it stands out
LEAST_SPREAD = 0.15  # of the scores' logarithms, which a few patients may understate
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


def standing_out(scores: np.ndarray) -> np.ndarray:
    """Which scores lie so far above the others that their scans are likely of another kind."""
    return scores > _above_median(scores, ODD_SPREADS)


def outlier_limit(scores: np.ndarray, of_doubt_alone: bool = False) -> float:
    """From each patient's score. No single one sets it: those that stand out are left out, and so is the highest.

    That alone would turn many good scans away after a small calibration, so the limit is never below a usual score.
    A score of doubt alone has a long tail, and the intervals widen with it, so it passes until it stands out.
    """
    usual = np.sort(scores[~standing_out(scores)])
    rank = max(min(conformal_rank(len(usual), PASSED), len(usual) - 1), 1)
    floor = _above_median(usual, ODD_SPREADS if of_doubt_alone else USUAL_SPREADS)
    return max(MARGIN * float(usual[rank - 1]), floor)


def _above_median(scores: np.ndarray, spreads: float) -> float:
    """Scores are roughly log-normal. The spread is the median absolute deviation, scaled to a standard deviation."""
    logarithms = np.log(np.maximum(scores, 1e-9))
    middle = np.median(logarithms)
    spread = max(1.4826 * np.median(np.abs(logarithms - middle)), LEAST_SPREAD)
    return float(np.exp(middle + spreads * spread))
