"""Moving an array between grids whose voxels coincide. Nothing is interpolated."""

import itertools

import numpy as np

from ConformalSegLib.scan import Grid

MAX_OFFSET_VOXELS = 0.05


def coincide(first: Grid, second: Grid) -> bool:
    """Whether the two have the same voxels, in any order of axes."""
    return placed(np.zeros(first.shape, bool), first, second) is not None


def placed(array: np.ndarray, own: Grid, grid: Grid, cropped: bool = False) -> np.ndarray | None:
    """`array` in the axis order of `grid`, or None if it does not lie on it. A cropped one is padded with zeros."""
    to_grid = (np.linalg.inv(grid.affine) @ own.affine)[:3]
    exact = np.rint(to_grid)
    corners = np.array([(*corner, 1) for corner in itertools.product(*((0, n - 1) for n in own.shape[::-1]))]).T
    turn = exact[::-1, 2::-1].astype(int)  # in array order
    if np.abs((to_grid - exact) @ corners).max() > MAX_OFFSET_VOXELS or (turn @ turn.T != np.eye(3)).any():
        return None
    array = np.flip(array.transpose(np.abs(turn).argmax(1)), tuple(np.flatnonzero(turn.sum(1) < 0)))
    start = (exact @ corners).min(1)[::-1].astype(int)
    if array.shape == grid.shape and not start.any():
        return np.ascontiguousarray(array)
    if not cropped:
        return None
    filled = np.argwhere(array)
    if ((filled + start < 0) | (filled + start >= grid.shape)).any():
        return None
    padded = np.zeros(grid.shape, array.dtype)
    padded[tuple((filled + start).T)] = array[tuple(filled.T)]
    return padded
