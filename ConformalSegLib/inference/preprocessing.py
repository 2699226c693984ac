"""From a scan to what a network reads. Training and inference share it."""

import numpy as np
import torch
from torch import Tensor

from ConformalSegLib.layout import Layout
from ConformalSegLib.scan import Scan

PERCENTILES = (1.0, 99.5)
BRIGHTEST = 1.5
MAX_PERCENTILE_VOXELS = 1_000_000


def normalised(voxels: np.ndarray, layout: Layout) -> Tensor:
    """The volume in its layout, with the two percentiles at 0 and 1."""
    voxels = layout.apply(voxels)
    step = int(np.ceil(np.sqrt(voxels.size / MAX_PERCENTILE_VOXELS)))
    low, high = np.percentile(voxels[:, ::step, ::step].astype(np.float64), PERCENTILES)
    if low == high:
        low, high = float(voxels.min()), float(voxels.max())
    image = np.empty(voxels.shape, np.float32)
    for index, plane in enumerate(voxels):
        image[index] = np.clip((plane.astype(np.float64) - low) / (high - low), 0, BRIGHTEST)
    return torch.from_numpy(image)


def spacing_mm(scan: Scan) -> np.ndarray:
    """Spacing along the axes of the scan's layout."""
    return scan.grid.spacing_mm[list(scan.layout.axes)]


def with_neighbours(image: Tensor, slices: Tensor) -> Tensor:
    """[slice, 3, y, x]: each slice between its neighbours. An end slice is its own outer neighbour."""
    return image[(slices[:, None] + torch.arange(-1, 2)).clamp(0, len(image) - 1)]
