"""A U-Net shaped for CPUs and for repeated sampling."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from ConformalSegLib.networks.base import SLICES, ChannelDropout, ConvBlock, Network, as_pixels


class LeanUNet(Network):
    """Works at half resolution and below, and predicts 2 x 2 pixels at once.

    Full-resolution layers are the slowest part of a U-Net on a CPU. The encoder holds most of the
    work and runs once a view; the decoder, with added skips, runs once a sample.
    """

    def __init__(self, classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList([nn.Sequential(ConvBlock(SLICES, widths[0], 4, 2), ConvBlock(widths[0], widths[0]))])
        for fine, coarse in pairs:
            self.down.append(
                nn.Sequential(ConvBlock(fine, coarse, stride=2), ConvBlock(coarse, coarse), ConvBlock(coarse, coarse))
            )
        self.narrow = nn.ModuleList(
            nn.Sequential(ChannelDropout(coarse), nn.Conv2d(coarse, fine, 1)) for fine, coarse in reversed(pairs)
        )
        self.up = nn.ModuleList(ConvBlock(fine, fine) for fine, _ in reversed(pairs))
        self.head = nn.Conv2d(widths[0], 4 * classes, 3, padding=1)

    def encode(self, slices: Tensor) -> list[Tensor]:
        features = [slices]
        for stage in self.down:
            features.append(stage(features[-1]))
        return features[1:]

    def decode(self, features: list[Tensor]) -> Tensor:
        x = features[-1]
        for narrow, up, skip in zip(self.narrow, self.up, reversed(features[:-1]), strict=True):
            x = up(functional.interpolate(narrow(x), scale_factor=2.0).add_(skip))
        return as_pixels(self.head(x))
