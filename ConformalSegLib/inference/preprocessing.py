"""From a scan to what a network reads. Training and inference share it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ConformalSegLib.basics.layout import Layout
from ConformalSegLib.errors import choose
from ConformalSegLib.scan import Scan

BRIGHTEST = 1.5
MAX_PERCENTILE_VOXELS = 1_000_000


def _by_volume(voxels: np.ndarray, image: np.ndarray) -> None:
    step = int(np.ceil(np.sqrt(voxels.size / MAX_PERCENTILE_VOXELS)))
    low, high = np.percentile(voxels[:, ::step, ::step].astype(np.float64), (1, 99.5))
    if low == high:
        low, high = float(voxels.min()), float(voxels.max())
    for index, plane in enumerate(voxels):
        image[index] = np.clip((plane.astype(np.float64) - low) / (high - low), 0, BRIGHTEST)


def _by_slice(voxels: np.ndarray, image: np.ndarray) -> None:
    """The CondenseUNet paper's."""
    for index, plane in enumerate(voxels):
        low, high = np.percentile(plane.astype(np.float64), (5, 95))
        image[index] = np.clip((plane.astype(np.float64) - low) / ((high - low) or 1), 0, 1)


# Each fills an image with the voxels, scaled so that a low and a high percentile lie at 0 and 1.
SCALINGS: dict[str, Callable[[np.ndarray, np.ndarray], None]] = {"volume": _by_volume, "slice": _by_slice}


def normalised(voxels: np.ndarray, layout: Layout, scaling: str) -> Tensor:
    """The volume in its layout."""
    image = np.empty(layout.apply(voxels).shape, np.float32)
    choose(SCALINGS, scaling, "scaling")(layout.apply(voxels), image)
    return torch.from_numpy(image)


def spacing_mm(scan: Scan) -> np.ndarray:
    """Spacing along the axes of the scan's layout."""
    return scan.grid.spacing_mm[list(scan.layout.axes)]


def with_neighbours(image: Tensor, slices: Tensor) -> Tensor:
    """[slice, 3, y, x]: each slice between its neighbours. An end slice is its own outer neighbour."""
    return image[(slices[:, None] + torch.arange(-1, 2)).clamp(0, len(image) - 1)]
