"""From a scan to what a network reads. Training and inference share it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ConformalSegLib.basics.layout import Layout
from ConformalSegLib.errors import choose
from ConformalSegLib.scan import Scan

BRIGHTEST = 1.5
MAX_PERCENTILE_VOXELS = 1_000_000


def _percentile(values: Tensor, percent: float) -> Tensor:
    """Along the last axis, as NumPy interpolates it. Only the nearer tail is sorted."""
    rank = (values.shape[-1] - 1) * min(percent, 100 - percent) / 100
    tail = values.topk(math.ceil(rank) + 1, largest=percent > 50).values
    return tail[..., math.floor(rank)].lerp(tail[..., -1], rank % 1)


def _by_volume(image: Tensor) -> Tensor:
    step = math.ceil(math.sqrt(image.numel() / MAX_PERCENTILE_VOXELS))
    values = image[:, ::step, ::step].flatten()
    low, high = _percentile(values, 1), _percentile(values, 99.5)
    flat = low == high
    low, high = torch.where(flat, image.min(), low), torch.where(flat, image.max(), high)
    return image.sub_(low).div_(high - low).clamp_(0, BRIGHTEST)


def _by_slice(image: Tensor) -> Tensor:
    """The CondenseUNet paper's."""
    low, high = (_percentile(image.flatten(1), percent).view(-1, 1, 1) for percent in (5, 95))
    return image.sub_(low).div_(torch.where(low == high, 1.0, high - low)).clamp_(0, 1)


# Each scales an image in place, so that a low and a high percentile lie at 0 and 1.
SCALINGS: dict[str, Callable[[Tensor], Tensor]] = {"volume": _by_volume, "slice": _by_slice}


def normalised(voxels: np.ndarray, layout: Layout, scaling: str, device: torch.device) -> Tensor:
    """The volume in its layout, on the device."""
    voxels = layout.apply(voxels)
    image = np.empty(voxels.shape, np.float32)
    # Without its offset, a volume of any type keeps its contrast in float32.
    np.subtract(voxels, np.median(voxels[:, ::32, ::32]), image, dtype=np.float64, casting="same_kind")
    return choose(SCALINGS, scaling, "scaling")(torch.from_numpy(image).to(device))


def spacing_mm(scan: Scan) -> np.ndarray:
    """Spacing along the axes of the scan's layout."""
    return scan.grid.spacing_mm[list(scan.layout.axes)]


def neighbours(slices: Tensor, first: Tensor | int, last: Tensor | int) -> Tensor:
    """[slice, 3]: each slice's index between its neighbours'. An end slice is its own outer neighbour."""
    return torch.stack([(slices - 1).clamp(min=first), slices, (slices + 1).clamp(max=last)], 1)
