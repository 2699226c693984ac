"""How far two surfaces lie apart."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree


def hausdorff_mm(first: np.ndarray, second: np.ndarray, spacing_mm: np.ndarray) -> tuple[float, float]:
    """The largest distance from either surface to the other, and the 95th percentile of them all.

    Both are NaN if a mask is empty.
    """
    if not (first.any() and second.any()):
        return np.nan, np.nan
    ours, theirs = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing_mm for mask in (first, second))
    distances = np.concatenate([KDTree(ours).query(theirs)[0], KDTree(theirs).query(ours)[0]])
    return float(distances.max()), float(np.percentile(distances, 95))
