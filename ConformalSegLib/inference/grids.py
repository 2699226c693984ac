"""A scan's grid and the network's, and the ways between them. Axes are in the scan's layout: [slice, y, x]."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.basics.boxes import Box
from ConformalSegLib.description import Settings
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.preprocessing import spacing_mm
from ConformalSegLib.scan import MAX_VOLUME_VOXELS, Scan

MAX_SIDE_PIXELS = 1024
MAX_SCORES = 4 * MAX_VOLUME_VOXELS  # voxels times classes; half of it on the network's grid


class Grids:
    """Constructing one refuses a volume that is too large for the model.

    Attributes:
        shape: Of the scan.
        size: Of a slice at the model's pixel size.
    """

    def __init__(self, scan: Scan, settings: Settings, classes: int) -> None:
        self.layout, self.spacing_mm = scan.layout, spacing_mm(scan)
        self.shape: tuple[int, ...] = scan.layout.apply(scan.voxels).shape
        self.size = [max(round(self.shape[axis] * self.spacing_mm[axis] / settings.pixel_mm), 1) for axis in (1, 2)]
        if max(self.size) > MAX_SIDE_PIXELS:
            raise InputError(
                f"{scan.source} ({scan.grid}) is wider than this model's limit of "
                f"{MAX_SIDE_PIXELS * settings.pixel_mm:.0f} mm. Check its spacing, or crop it."
            )
        if max(scan.voxels.size, 2 * self.shape[0] * math.prod(self.size)) * classes > MAX_SCORES:
            raise InputError(f"{scan.source} ({scan.grid}) is above the size limit for this model. Crop it.")

    def paint(self, volumes: Tensor, corner: tuple[int, int, int], values: Tensor) -> None:
        """Write values [slice, volume, y, x] into volumes [volume, k, j, i], whose axes are the scan's own."""
        flipped = [self.layout.axes.index(axis) for axis in self.layout.flips]
        values = values.transpose(0, 1).flip([1 + axis for axis in flipped])
        target = volumes.permute(0, *(1 + axis for axis in self.layout.axes))
        for axis, (start, length) in enumerate(zip(corner, values.shape[1:], strict=True)):
            target = target.narrow(1 + axis, self.shape[axis] - start - length if axis in flipped else start, length)
        target.copy_(values)


class Crop:
    """A box on the network's padded grid.

    Attributes:
        window: The scan's voxels that are interpolated from the box alone.
    """

    def __init__(self, box: Box, grids: Grids, device: torch.device) -> None:
        rows, row_weights = _interpolation(box[1], grids.size[0], grids.shape[1])
        columns, column_weights = _interpolation(box[2], grids.size[1], grids.shape[2])
        self.box, self.window = box, (box[0], rows, columns)
        self._rows, self._columns = row_weights.T.to(device), column_weights.to(device)

    def restored(self, values: Tensor) -> Tensor:
        """From the box to the window, in the last two axes. It equals that part of the whole slice's interpolation."""
        return self._rows @ (values[..., : self._rows.shape[1], : len(self._columns)] @ self._columns)


def resized(planes: Tensor, size: list[int] | tuple[int, ...]) -> Tensor:
    """Bilinear interpolation in the last two axes."""
    return functional.interpolate(planes.flatten(0, -3)[:, None], size, mode="bilinear").view(*planes.shape[:-2], *size)


def padded(planes: Tensor, stride: int) -> Tensor:
    return functional.pad(planes, (0, -planes.shape[-1] % stride, 0, -planes.shape[-2] % stride))


def _interpolation(span: slice, sources: int, targets: int) -> tuple[slice, Tensor]:
    """Along one axis, the targets that rest on this span of the sources alone, and their weights [source, target]."""
    weights = functional.interpolate(torch.eye(sources)[None, span], targets, mode="linear")[0].numpy()
    inside = (weights.sum(0) > 1 - 1e-4).nonzero()[0]
    window = slice(int(inside[0]), int(inside[-1]) + 1) if len(inside) else slice(0, 0)
    return window, torch.from_numpy(weights[:, window].copy())
