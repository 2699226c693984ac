"""Fast-SCNN (Poudel et al., 2019), the poster's smallest network."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ConformalSegLib.networks.base import SLICES, ChannelDropout, ConvBlock, Network

BOTTLENECKS = (64, 64, 64, 64, 96, 96, 96, 128, 128, 128)  # widths; the first and the fourth step halve the size
POOLS = (1, 2, 3, 6)


class FastSCNN(Network):
    """A shallow branch at an eighth of the resolution, fused with a deep one at a thirty-second."""

    stride = 8  # the deep branch takes any size, and padding would weigh on its pooling

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stem = ConvBlock(SLICES, 32, stride=2)
        self.shallow = nn.Sequential(_separable(32, 48, 2), _separable(48, 64, 2))
        self.deep = nn.Sequential(
            *(_Bottleneck(*widths, 2 if n in (0, 3) else 1) for n, widths in enumerate(pairwise(BOTTLENECKS)))
        )
        self.pools = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(size), nn.Conv2d(128, 32, 1), nn.ReLU()) for size in POOLS
        )
        self.pooled = nn.Sequential(ConvBlock(256, 128, 1), ChannelDropout(128))
        self.from_deep = nn.Sequential(ConvBlock(128, 128, groups=128), ConvBlock(128, 128, 1, relu=False))
        self.from_shallow = ConvBlock(64, 128, 1, relu=False)
        self.head = nn.Sequential(
            _separable(128, 128, 1), _separable(128, 128, 1), ChannelDropout(128), nn.Conv2d(128, classes, 1)
        )

    def encode(self, slices: Tensor) -> list[Tensor]:
        stem = self.stem(slices)
        shallow = self.shallow(stem)
        deep = self.deep(shallow)
        return [stem, shallow, torch.cat([deep, *(_resized(pool(deep), deep) for pool in self.pools)], 1)]

    def decode(self, features: list[Tensor]) -> Tensor:
        _, shallow, deep = features
        fused = self.from_deep(_resized(self.pooled(deep), shallow)) + self.from_shallow(shallow)
        return functional.interpolate(self.head(fused.relu()), scale_factor=8.0, mode="bilinear")


class _Bottleneck(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        wide = 6 * inputs
        super().__init__(
            ConvBlock(inputs, wide, 1),
            ConvBlock(wide, wide, stride=stride, groups=wide),
            ConvBlock(wide, outputs, 1, relu=False),
        )
        self._residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features) if self._residual else super().forward(features)


def _separable(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(ConvBlock(inputs, inputs, stride=stride, groups=inputs), ConvBlock(inputs, outputs, 1))


def _resized(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[2:], mode="bilinear")
