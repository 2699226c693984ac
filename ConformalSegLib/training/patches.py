"""Random training patches, cut from each scan's own grid in one interpolation."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.inference.preprocessing import neighbours, normalised, spacing_mm
from ConformalSegLib.scan import Scan
from ConformalSegLib.training.recipes import Recipe

ANYWHERE = 0.15  # share of patches not aimed at the structures, which teaches the locating pass
ZOOM = 1.3
WARP = 2.5 / 128  # of the patch's side; as many pixels on a small patch would fold it


class Patches:
    """Draws rotated, mirrored, zoomed and warped patches with soft labels.

    All voxels lie in one row on the device, so scans of unlike sizes need no padding. A whole batch is cut from it
    at once, by torch's random numbers on that device. Pairs are (x, y).
    """

    def __init__(
        self, cases: Iterable[tuple[Scan, np.ndarray]], classes: int, recipe: Recipe, device: torch.device
    ) -> None:
        images, labels, shapes, measures = [], [], [], []
        for scan, label in cases:
            label = scan.layout.apply(label)
            images.append(normalised(scan.voxels, scan.layout, recipe.scaling, device).half().flatten())
            labels.append(label.flatten())
            shapes.append(label.shape[::-1])
            measures.append(_measures_mm(label, spacing_mm(scan)[:0:-1]))
        self._image, self._label = torch.cat(images), torch.from_numpy(np.concatenate(labels)).to(device)
        self._shapes = torch.tensor(shapes, device=device)
        self._starts = self._shapes.prod(1).cumsum(0) - self._shapes.prod(1)
        self._measures_mm = torch.from_numpy(np.array(measures, np.float32)).to(device)
        self._structures = torch.arange(1, classes, dtype=self._label.dtype, device=device).view(1, -1, 1, 1)
        self._pixel_mm, self._size, self._device = recipe.pixel_mm, recipe.patch, device
        steps = torch.arange(recipe.patch, device=device) - (recipe.patch - 1) / 2
        self._lattice = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Images [patch, 3, y, x] and targets [patch, class, y, x]."""
        scans = torch.randint(len(self._shapes), (count,), device=self._device)
        width, height, depth = self._shapes[scans].unbind(1)
        slice_starts = self._starts[scans, None] + self._slices(depth) * (width * height)[:, None]
        x, y = self._places(scans).unbind(1)
        images, structures = self._interpolated(slice_starts[..., None, None], x, y, width, height)
        return images, torch.cat([1 - structures.sum(1, keepdim=True), structures], 1)

    def _slices(self, depth: Tensor) -> Tensor:
        """[patch, 3]: a slice between its neighbours, in either order, and now and then as an end slice."""
        middle = torch.randint_like(depth, 2**31) % depth
        before, _, after = neighbours(middle, 0, depth - 1).unbind(1)
        reverse = self._happens(0.5, len(depth))
        before, after = torch.where(reverse, after, before), torch.where(reverse, before, after)
        return torch.stack([torch.where(self._happens(0.1, len(depth)), middle, before), middle, after], 1)

    def _places(self, scans: Tensor) -> Tensor:
        """[patch, 2, y, x]: where each pixel of a patch lies among its scan's pixels."""
        count, patch_mm = len(scans), self._size * self._pixel_mm
        pixel_mm, size_mm, centre_mm, reach_mm = self._measures_mm[scans].unbind(1)
        play_mm = (reach_mm - patch_mm / 2).clamp(min=0) + 0.12 * patch_mm
        aimed_mm, anywhere_mm = centre_mm + self._spread(count, 2) * play_mm, 0.4 * self._spread(count, 2) * size_mm
        middle_mm = torch.where(self._happens(ANYWHERE, count, 1), anywhere_mm, aimed_mm)

        warps = torch.randn(count, 2, 4, 4, device=self._device) * (WARP * self._size)
        warps = functional.interpolate(warps, self._size, mode="bicubic", align_corners=True)
        x, y = (self._lattice + warps).unbind(1)
        angle, mirror = math.pi * self._spread(count, 1, 1), 1 - 2 * self._happens(0.5, count, 1, 1).float()
        turned = torch.stack([x * angle.cos() + y * angle.sin(), mirror * (y * angle.cos() - x * angle.sin())], 1)
        stretch = ZOOM ** self._spread(count, 2).mean(1, keepdim=True) * (1 + 0.07 * self._spread(count, 2))

        scale, shift = stretch * self._pixel_mm / pixel_mm, (middle_mm + size_mm / 2) / pixel_mm - 0.5
        return torch.addcmul(shift[..., None, None], turned, scale[..., None, None])

    def _interpolated(
        self, slice_starts: Tensor, x: Tensor, y: Tensor, width: Tensor, height: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Bilinear: the image of three slices, and each structure's share of the middle one. Beyond a scan is 0."""
        width, height = width.view(-1, 1, 1, 1), height.view(-1, 1, 1, 1)
        columns = _two_nearest(x[:, None], width)
        images = x.new_zeros(len(x), slice_starts.shape[1], *x.shape[1:])
        structures = x.new_zeros(len(x), self._structures.numel(), *x.shape[1:])
        for row, row_weight in _two_nearest(y[:, None], height):
            for column, column_weight in columns:
                pixel, weight = torch.addcmul(column, row, width), row_weight * column_weight
                images.addcmul_(_taken(self._image, slice_starts + pixel).float(), weight)
                structures.addcmul_(_taken(self._label, slice_starts[:, 1:2] + pixel) == self._structures, weight)
        return images, structures

    def _spread(self, *shape: int) -> Tensor:
        """Evenly from -1 to 1."""
        return torch.empty(shape, device=self._device).uniform_(-1, 1)

    def _happens(self, chance: float, *shape: int) -> Tensor:
        return torch.rand(shape, device=self._device) < chance


def _measures_mm(label: np.ndarray, pixel_mm: np.ndarray) -> list[np.ndarray]:
    """A pixel, the image, the structures' centre from the image's middle, and how far they reach from it."""
    size_mm = pixel_mm * label.shape[:0:-1]
    pixels = np.argwhere(label.any(0))[:, ::-1]
    low, high = (pixels.min(0) * pixel_mm, (pixels.max(0) + 1) * pixel_mm) if len(pixels) else (0 * size_mm, size_mm)
    return [pixel_mm, size_mm, (low + high - size_mm) / 2, (high - low) / 2]


def _two_nearest(places: Tensor, length: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the pixel on either side of each place, and its weight."""
    below, nearest = places.floor(), []
    for pixel, weight in ((below, 1 + below - places), (below + 1, places - below)):
        inside = pixel.clamp(min=0).minimum(length - 1)
        nearest.append((inside.long(), weight * (inside == pixel)))
    return nearest


def _taken(values: Tensor, indices: Tensor) -> Tensor:
    return values.index_select(0, indices.flatten()).view(indices.shape)
