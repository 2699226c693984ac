"""Order statistics with finite-sample coverage, in exact arithmetic.

A bound of two `sides` gives each of them half of the error rate, so that both hold together.
"""

import math
from fractions import Fraction

import numpy as np

from ConformalSegLib.errors import InputError

UNBOUNDED = float(np.finfo(np.float32).max)  # stands for infinity, which JSON lacks


def exact(confidence: float | Fraction) -> Fraction:
    """The fraction that a confidence stands for: the float 0.9 is a little more than 9/10."""
    if not 0 < confidence < 1:
        raise InputError(f"The confidence is {confidence}; it must lie between 0 and 1, such as 0.9 for 90%.")
    return min(max(Fraction(confidence).limit_denominator(10**6), Fraction(1, 10**6)), 1 - Fraction(1, 10**6))


def conformal_rank(patients: int, confidence: Fraction, sides: int = 1) -> int:
    """Rank of the calibration score that a new patient's score stays within."""
    return math.ceil((patients + 1) * (1 - (1 - confidence) / sides))


def patients_needed(confidence: Fraction, sides: int = 1) -> int:
    """The fewest patients for whom that rank exists."""
    return math.ceil(sides / (1 - confidence)) - 1


def highest_percent(patients: int, sides: int = 1) -> int:
    """The highest whole confidence for which it exists."""
    return max(100 * (patients + 1 - sides) // (patients + 1), 0)


def high_quantile(scores: np.ndarray, confidence: Fraction, sides: int = 1) -> np.ndarray:
    """The k-th smallest along the first axis, which has one entry a patient."""
    return np.sort(scores, axis=0)[conformal_rank(len(scores), confidence, sides) - 1]


def side_limits(scores: np.ndarray, confidence: Fraction, sides: int) -> np.ndarray:
    """From scores [patient, ..., side]. With one side, both limits are the quantile of each patient's larger score."""
    if sides == 1:
        scores = np.broadcast_to(scores.max(-1, keepdims=True), scores.shape)
    return high_quantile(scores, confidence, sides)


def largest(values: np.ndarray, skipped: np.ndarray) -> np.ndarray:
    """The (m+1)-th largest value, for each m in `skipped`; minus infinity where there is none."""
    values = np.append(-values, np.float32(UNBOUNDED))
    skipped = np.minimum(skipped, len(values) - 1)
    values.partition(skipped.max())
    return -np.sort(values[: skipped.max() + 1])[skipped]
