"""The poster's U-Net and Small U-Net (after Ronneberger et al., 2015)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ConformalSegLib.networks.base import SLICES, ChannelDropout, ConvBlock, Network


class UNet(Network):
    """Two convolutions a level, max pooling, bilinear upsampling and concatenated skips.

    The poster's has no dropout. Here it precedes the last level, so that a sample costs only that level.
    """

    def __init__(self, classes: int, down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.stride = 2 ** len(up)
        self.down = nn.ModuleList(_level(inputs, width, width) for inputs, width in pairwise((SLICES, *down)))
        levels = zip(pairwise((down[-1], *up)), reversed(down[:-1]), strict=True)
        self.up = nn.ModuleList(_level(inputs + skip, skip, width) for (inputs, width), skip in levels)
        self.dropout = ChannelDropout(up[-2])
        self.head = nn.Conv2d(up[-1], classes, 1)

    def encode(self, slices: Tensor) -> list[Tensor]:
        skips = [self.down[0](slices)]
        for level in list(self.down)[1:]:
            skips.append(level(functional.max_pool2d(skips[-1], 2)))
        x = skips[-1]
        for level, skip in zip(self.up, skips[-2:0:-1], strict=False):
            x = level(_joined(x, skip))
        return [*skips[:2], x]

    def decode(self, features: list[Tensor]) -> Tensor:
        return self.head(self.up[-1](_joined(self.dropout(features[-1]), features[0])))


def _level(inputs: int, middle: int, outputs: int) -> nn.Module:
    return nn.Sequential(ConvBlock(inputs, middle), ConvBlock(middle, outputs))


def _joined(coarse: Tensor, skip: Tensor) -> Tensor:
    return torch.cat([skip, functional.interpolate(coarse, skip.shape[2:], mode="bilinear")], 1)
