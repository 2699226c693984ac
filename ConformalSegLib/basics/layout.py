"""The one order and direction of axes in which a network sees a scan, however the file stores it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layout:
    """Slices first, then the longer side; each axis runs towards the image's centre of mass.

    The voxels decide, not the header: many files carry no true orientation, and a header that is
    rotated with the patient must not change the answer.
    """

    axes: tuple[int, ...]
    flips: tuple[int, ...]

    @classmethod
    def of(cls, voxels: np.ndarray, slice_axis: int) -> Layout:
        lean = [_lean(voxels, axis) for axis in range(3)]
        in_plane = sorted({0, 1, 2} - {slice_axis}, key=lambda axis: (-voxels.shape[axis], -abs(lean[axis])))
        return cls((slice_axis, *in_plane), tuple(axis for axis in range(3) if lean[axis] < 0))

    def apply(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array, self.flips).transpose(self.axes)


def _lean(voxels: np.ndarray, axis: int) -> float:
    """First moment of intensity about the middle of an axis."""
    profile = voxels.sum(axis=tuple({0, 1, 2} - {axis}), dtype=np.float64)
    return float(profile @ (np.arange(len(profile)) - (len(profile) - 1) / 2))
