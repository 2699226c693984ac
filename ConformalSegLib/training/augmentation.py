"""Changes of appearance that other scanners and protocols bring."""

import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.inference.preprocessing import BRIGHTEST


def vary_appearance(images: Tensor) -> Tensor:
    """Random sharpness, gamma, gain, coil shading, offset and noise, for each patch by itself."""

    def sometimes(chance: float, low: float, high: float) -> Tensor:
        amount, draw = torch.rand(2, len(images), 1, 1, 1, device=images.device)
        return (low + (high - low) * amount) * (draw < chance)

    blurred = images
    for _ in range(2):
        blurred = functional.avg_pool2d(blurred, 3, 1, 1, count_include_pad=False)
    images = images.lerp(blurred, sometimes(0.35, -0.7, 1.0)).clamp_min(1e-4)
    images = images ** sometimes(0.7, -0.45, 0.45).exp()
    shading = functional.interpolate(
        torch.randn(len(images), 1, 3, 3, device=images.device), images.shape[2:], mode="bicubic", align_corners=True
    )
    images = images * (sometimes(0.8, -0.45, 0.45) + sometimes(0.4, 0, 0.3) * shading).exp()
    images = images + sometimes(0.3, -0.08, 0.08) + sometimes(0.3, 0, 0.06) * torch.randn_like(images)
    return images.clamp(0, BRIGHTEST)
