"""One conformal outlier test, on one score."""

from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

import numpy as np

from ConformalSegLib.conformal.ranks import high_quantile

PASSED = Fraction(29, 30)  # of the good patients, at least
DIRECTIONS = 16


@dataclass(frozen=True, eq=False)
class OutlierScore:
    mean: np.ndarray

    @classmethod
    def fit(cls, patients: np.ndarray, appearances: np.ndarray, agreements: np.ndarray) -> "OutlierScore":
        return cls(appearances.mean(0))

    def __call__(self, appearance: np.ndarray, agreement: float) -> float:
        return 1 - agreement

    def to_json(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name).astype(float).round(5).tolist() for field in fields(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "OutlierScore":
        return cls(*(np.array(stored[field.name], float) for field in fields(cls)))


def outlier_limit(scores: np.ndarray) -> float:
    """With under 29 patients the highest score is the limit, and more good scans are turned away."""
    return float(high_quantile(scores, min(PASSED, Fraction(len(scores), len(scores) + 1))))
