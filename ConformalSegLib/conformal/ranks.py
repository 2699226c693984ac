"""Order statistics with finite-sample coverage, in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np

from ConformalSegLib.errors import InputError


def exact(confidence: float | Fraction) -> Fraction:
    """The fraction that a confidence stands for: the float 0.9 is a little more than 9/10."""
    if not 0 < confidence < 1:
        raise InputError(f"The confidence is {confidence}; it must lie between 0 and 1, such as 0.9 for 90%.")
    return min(max(Fraction(confidence).limit_denominator(10**6), Fraction(1, 10**6)), 1 - Fraction(1, 10**6))


def each_side(confidence: Fraction) -> Fraction:
    """The confidence that each of two bounds needs for both to hold together."""
    return (1 + confidence) / 2


def conformal_rank(patients: int, confidence: Fraction) -> int:
    """Rank of the calibration score that a new patient's score stays within."""
    return math.ceil((patients + 1) * confidence)


def patients_needed(confidence: Fraction) -> int:
    """The fewest patients for whom that rank exists."""
    return math.ceil(confidence / (1 - confidence))


def high_quantile(scores: np.ndarray, confidence: Fraction) -> np.ndarray:
    """The k-th smallest along the first axis, which has one entry a patient."""
    return np.sort(scores, axis=0)[conformal_rank(len(scores), confidence) - 1]


def low_quantile(scores: np.ndarray, confidence: Fraction) -> np.ndarray:
    """The k-th largest."""
    return -high_quantile(-scores, confidence)
