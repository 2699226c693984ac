"""Ways in which a scan gets spoilt. Slices and frames count from 0 here, as array indices do."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ConformalSegLib import Grid


def _noise(plane):
    return np.random.default_rng(0).standard_normal(plane.shape)


def _lower_half_lost(plane, pixel_mm):
    return plane * (np.arange(len(plane)) < len(plane) // 2)[:, None]


# Each takes one image and its pixel size.
SPOILT_IMAGES = {
    "dark": lambda plane, pixel_mm: 0.15 * plane,
    "dim": lambda plane, pixel_mm: 0.4 * plane,
    "bright": lambda plane, pixel_mm: 3 * plane,
    "blank": lambda plane, pixel_mm: 0 * plane,
    "half lost": _lower_half_lost,
    "only noise": lambda plane, pixel_mm: plane.mean() + plane.std() * _noise(plane),
    "noisy": lambda plane, pixel_mm: np.abs(plane + 0.6 * plane.std() * _noise(plane)),
    "blurred": lambda plane, pixel_mm: ndimage.gaussian_filter(plane, 4 / pixel_mm),
    "ghosted": lambda plane, pixel_mm: 0.5 * (plane + np.roll(plane, len(plane) // 4, 0)),
    "displaced": lambda plane, pixel_mm: np.roll(plane, round(20 / pixel_mm), 1),
    "upside down": lambda plane, pixel_mm: plane[::-1],
}


def with_voxels(scan, voxels):
    return replace(scan, voxels=voxels, grid=Grid(voxels.shape[-3:], scan.grid.affine), frame_times_ms=None)


def spoilt(scan, kind, *place):
    """With one image spoilt: that of a slice, or of a frame and a slice."""
    voxels = scan.voxels.astype(np.float32)
    voxels[place] = SPOILT_IMAGES[kind](voxels[place].copy(), scan.grid.spacing_mm[1])
    return with_voxels(scan, voxels)


def with_slices(scan, slices):
    return with_voxels(scan, scan.voxels[..., slices, :, :])


def stored_twice(scan, index):
    return with_slices(scan, sorted([*range(scan.grid.shape[0]), index]))


def taken_twice(scan, index):
    """The second take has its own noise and gain, and the patient has moved a little."""
    voxels = stored_twice(scan, index).voxels.astype(np.float32)
    moved = ndimage.shift(voxels[index], (0.5, 0.3), order=1, mode="nearest")
    voxels[index] = np.abs(1.05 * moved + 0.1 * moved.std() * _noise(moved))
    return with_voxels(scan, voxels)


def out_of_step(cine, slices, frames):
    voxels = cine.voxels.copy()
    voxels[:, slices] = np.roll(voxels[:, slices], frames, 0)
    return with_voxels(cine, voxels)


def motionless(cine):
    first = cine.voxels[0]
    return with_voxels(cine, first + 0.02 * first.std() * _noise(cine.voxels))


def half_stack_doubled_frames(cine):
    return with_voxels(cine, cine.voxels.reshape(2 * len(cine.voxels), -1, *cine.voxels.shape[2:]))
