"""A volume interval from counting the voxels above two thresholds (the poster's Algorithm 2).

The thresholds are read as the masks' are, and the interval always holds the estimate.
"""

import numpy as np

from ConformalSegLib.conformal.masks import UNBOUNDED, largest

THRESHOLDED = "thresholded"


def count_scores(log_odds: np.ndarray, estimated: int, true: int) -> np.ndarray:
    """[side]: the lowest thresholds whose counts enclose the true number of voxels."""
    last, after = largest(log_odds.ravel(), np.array([max(true - 1, 0), true]))
    return np.array([after if true < estimated else -UNBOUNDED, -last if true > estimated else -UNBOUNDED], np.float32)


def counts(log_odds: np.ndarray, estimated: int, inner: float, outer: float) -> tuple[int, int]:
    fewest, most = np.count_nonzero(log_odds > inner), np.count_nonzero(log_odds >= -outer)
    return min(int(fewest), estimated), max(int(most), estimated)
