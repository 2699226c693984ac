"""Changes of appearance that other scanners and protocols bring."""

import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.inference.preprocessing import BRIGHTEST


def vary_appearance(images: Tensor) -> Tensor:
    """Random resolution, contrast and artefacts, for each patch by itself."""
    return _artefacts(_contrast(_resolution(images))).clamp(0, BRIGHTEST)


def _resolution(images: Tensor) -> Tensor:
    """A coarser matrix, by another factor along each axis; then blur or sharpening."""
    size = images.shape[2:]
    coarse = functional.interpolate(images, [int(n / (1 + 1.2 * torch.rand(()))) for n in size], mode="bilinear")
    images = images.lerp(functional.interpolate(coarse, size, mode="bicubic"), _sometimes(images, 0.15, 1, 1))
    blurred = images
    for _ in range(2):
        blurred = functional.avg_pool2d(blurred, 3, 1, 1, count_include_pad=False)
    return images.lerp(blurred, _sometimes(images, 0.3, -0.9, 1.0))


def _contrast(images: Tensor) -> Tensor:
    """Gamma, a bent grey scale, gain, coil shading and offset."""
    images = images.clamp_min(1e-4) ** _sometimes(images, 0.7, -0.5, 0.5).exp()
    waves = 4 + _sometimes(images, 1, 0, 8)
    images = images + _sometimes(images, 0.3, -0.7, 0.7) * (waves * images).sin() / waves
    gain = _sometimes(images, 0.8, -0.55, 0.5) + _sometimes(images, 0.4, 0, 0.35) * _smooth_field(images)
    return images * gain.exp() + _sometimes(images, 0.3, -0.08, 0.08)


def _artefacts(images: Tensor) -> Tensor:
    """Motion ghosts, the dark bands of balanced sequences, and noise."""
    ghost = images.roll(int(torch.randint(4, images.shape[3], ())), 3)
    images = images.lerp(ghost, _sometimes(images, 0.12, -0.2, 0.2))
    images = images * (1 - _sometimes(images, 0.08, 0.2, 0.7) / (1 + (10 * _smooth_field(images) - 8).square()))
    return images + _sometimes(images, 0.3, 0, 0.07) * torch.randn_like(images)


def _sometimes(images: Tensor, chance: float, low: float, high: float) -> Tensor:
    """For each patch, an amount in the range with this chance, and else 0."""
    amount, draw = torch.rand(2, len(images), 1, 1, 1, device=images.device)
    return (low + (high - low) * amount) * (draw < chance)


def _smooth_field(images: Tensor) -> Tensor:
    knots = torch.randn(len(images), 1, 3, 3, device=images.device)
    return functional.interpolate(knots, images.shape[2:], mode="bicubic", align_corners=True)
