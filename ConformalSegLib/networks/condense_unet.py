"""The Bayesian CondenseUNet (Hasan and Linte, 2022)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ConformalSegLib.networks.base import SLICES, ChannelDropout, Network, as_pixels
from ConformalSegLib.networks.learned_groups import GROUPS, LearnedGroups

DOWN, UP = (2, 3, 4, 5), (4, 3, 2)  # layers in each block
INITIAL, GROWTH = 32, 16
LASSO = 1e-5


class CondenseUNet(Network):
    """Dense blocks with dropout after each, max pooling, transposed convolutions and added skips.

    The paper leaves the first convolution open. Here it has a stride of 2, and the head predicts 2 x 2 pixels.
    """

    stride = 2 ** len(DOWN)

    def __init__(self, classes: int) -> None:
        super().__init__()
        widths = [INITIAL + GROWTH * sum(DOWN[:level]) for level in range(len(DOWN) + 1)]
        skips = widths[-2:0:-1]
        self.stem = nn.Conv2d(SLICES, INITIAL, 4, 2, 1, bias=False)
        self.down = nn.ModuleList(map(_Block, widths, DOWN))
        self.widen = nn.ModuleList(
            nn.ConvTranspose2d(GROWTH * layers, skip, 3, 2, 1, 1, bias=False)
            for layers, skip in zip((DOWN[-1], *UP[:-1]), skips, strict=True)
        )
        self.up = nn.ModuleList(map(_Block, skips, UP))
        last = skips[-1] + GROWTH * UP[-1]
        self.head = nn.Sequential(nn.BatchNorm2d(last), nn.ReLU(inplace=True), nn.Conv2d(last, 4 * classes, 1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def encode(self, slices: Tensor) -> list[Tensor]:
        return [self.stem(slices)]

    def decode(self, features: list[Tensor]) -> Tensor:
        x, skips = features[0], []
        for level, block in enumerate(self.down):
            x = block(functional.max_pool2d(x, 2) if level else x)
            skips.append(x)
        for widen, block, skip in zip(self.widen, self.up, skips[-2::-1], strict=True):
            assert isinstance(widen, nn.ConvTranspose2d)
            x = block(widen(x[:, -widen.in_channels :]) + skip)  # only what the last block added goes up
        return as_pixels(self.head(x))

    def regularise(self, done: float) -> Tensor | float:
        learned = [layer for layer in self.modules() if isinstance(layer, LearnedGroups)]
        for layer in learned:
            layer.condense(done)
        return LASSO * sum(layer.lasso() for layer in learned) if done < 0.5 else 0.0

    def export(self) -> None:
        for parent in list(self.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, LearnedGroups):
                    parent.register_module(name, layer.pruned())


class _Block(nn.Module):
    def __init__(self, inputs: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
                LearnedGroups(width, 4 * GROWTH),
                nn.BatchNorm2d(4 * GROWTH),
                nn.ReLU(inplace=True),
                nn.Conv2d(4 * GROWTH, GROWTH, 3, padding=1, groups=GROUPS, bias=False),
            )
            for width in range(inputs, inputs + GROWTH * layers, GROWTH)
        )
        self.dropout = ChannelDropout(inputs + GROWTH * layers)

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], 1)
        return self.dropout(features)
