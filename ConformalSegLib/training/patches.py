"""Random training patches, cut from each scan's own grid in one interpolation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.inference.preprocessing import normalised, spacing_mm, with_neighbours
from ConformalSegLib.scan import Scan
from ConformalSegLib.training.recipes import Recipe

ANYWHERE = 0.15  # share of patches not aimed at the structures, which teaches the locating pass
ZOOM = 1.3
WARP = 2.5 / 128  # of the patch's side; as many pixels on a small patch would fold it


@dataclass(frozen=True)
class _Volume:
    image: Tensor
    label: Tensor
    size_mm: np.ndarray  # (x, y), like the next two
    centre_mm: np.ndarray  # of the structures, from the middle of the image
    reach_mm: np.ndarray


def _volume(scan: Scan, label: np.ndarray, scaling: str, device: torch.device) -> _Volume:
    label = np.ascontiguousarray(scan.layout.apply(label))
    pixel_mm = spacing_mm(scan)[:0:-1]
    size_mm = pixel_mm * label.shape[:0:-1]
    pixels = np.argwhere(label.any(0))[:, ::-1]
    low, high = (pixels.min(0) * pixel_mm, (pixels.max(0) + 1) * pixel_mm) if len(pixels) else (0 * size_mm, size_mm)
    image = normalised(scan.voxels, scan.layout, scaling).to(device, torch.float16)
    return _Volume(image, torch.from_numpy(label).to(device), size_mm, (low + high - size_mm) / 2, (high - low) / 2)


class Patches:
    """Draws rotated, mirrored, zoomed and warped patches with soft labels, on the device."""

    def __init__(
        self, cases: Iterable[tuple[Scan, np.ndarray]], classes: int, recipe: Recipe, device: torch.device
    ) -> None:
        self._volumes = [_volume(scan, label, recipe.scaling, device) for scan, label in cases]
        self._classes = torch.arange(classes, device=device).view(1, -1, 1, 1)
        self._pixel_mm, self._size, self._device = recipe.pixel_mm, recipe.patch, device
        steps = torch.arange(recipe.patch, device=device) - (recipe.patch - 1) / 2
        self._pixels = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)

    def draw(self, count: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        coarse = torch.randn(count, 2, 4, 4, device=self._device) * (WARP * self._size)
        warps = functional.interpolate(coarse, self._size, mode="bicubic", align_corners=True).permute(0, 2, 3, 1)
        images, targets = zip(*(self._one(self._pixels + warp, random) for warp in warps), strict=True)
        return torch.cat(images), torch.cat(targets)

    def _one(self, pixels: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        volume = self._volumes[random.integers(len(self._volumes))]
        index = int(random.integers(len(volume.image)))
        slices = with_neighbours(volume.image, torch.tensor([index])).float()
        if random.random() < 0.5:
            slices = slices.flip(1)
        if random.random() < 0.1:
            slices[:, 0] = slices[:, 1]

        patch_mm = self._size * self._pixel_mm
        if random.random() < ANYWHERE:
            centre_mm = random.uniform(-0.4, 0.4, 2) * volume.size_mm
        else:
            play_mm = np.maximum(volume.reach_mm - patch_mm / 2, 0) + 0.12 * patch_mm
            centre_mm = volume.centre_mm + random.uniform(-1, 1, 2) * play_mm
        angle = random.uniform(0, 2 * math.pi)
        rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        stretch = ZOOM ** random.triangular(-1, 0, 1) * random.uniform(0.93, 1.07, 2) * (1, random.choice((-1, 1)))
        to_unit = np.vstack([rotation * stretch * self._pixel_mm, centre_mm]) / (volume.size_mm / 2)
        matrix = torch.tensor(to_unit, dtype=torch.float32, device=self._device)
        grid = (pixels @ matrix[:2] + matrix[2])[None]

        one_hot = (volume.label[index] == self._classes[:, 1:]).float()
        patch = functional.grid_sample(torch.cat([slices, one_hot], 1), grid, align_corners=False)
        image, structures = patch.split([slices.shape[1], one_hot.shape[1]], 1)
        return image, torch.cat([1 - structures.sum(1, keepdim=True), structures], 1)
