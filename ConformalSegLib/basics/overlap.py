"""Agreement between two maps of class numbers."""

import numpy as np


def confusion(first: np.ndarray, second: np.ndarray, structures: int) -> np.ndarray:
    """Voxel counts by [class in first, class in second], leaving out the background that both share."""
    either = (first | second) > 0
    pairs = first[either].astype(np.intp) * (structures + 1) + second[either]
    return np.bincount(pairs, minlength=(structures + 1) ** 2).reshape(structures + 1, -1)


def dice_of(counts: np.ndarray) -> np.ndarray:
    """Dice of each structure from a confusion matrix; 1 where both leave it out."""
    sizes = (counts.sum(0) + counts.sum(1))[1:]
    return np.where(sizes > 0, 2 * counts.diagonal()[1:] / np.maximum(sizes, 1), 1.0)


def dice(first: np.ndarray, second: np.ndarray, structures: int) -> np.ndarray:
    return dice_of(confusion(first, second, structures))
