"""CondenseNet's learned group convolution (Huang et al., 2018), as it trains and once it is pruned."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS = 4
CONDENSATION = 4  # each group ends with this fraction of the inputs


class LearnedGroups(nn.Conv2d):
    """A 1 x 1 convolution whose filter n belongs to group n % GROUPS. Each group learns which inputs to drop."""

    kept: Tensor  # [group, input]

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1, bias=False)
        self.register_buffer("kept", torch.ones(GROUPS, inputs))

    def forward(self, features: Tensor) -> Tensor:
        return functional.conv2d(features, self._grouped().view_as(self.weight))

    def _grouped(self) -> Tensor:
        """The weights that are left, [filter of the group, group, input]."""
        return self.weight.reshape(-1, *self.kept.shape) * self.kept

    @torch.no_grad()
    def condense(self, done: float) -> None:
        """Drop a further share of the inputs after each of the stages that fill the first half of training."""
        stages = min(math.floor(2 * (CONDENSATION - 1) * done), CONDENSATION - 1)
        strength = self._grouped().abs().sum(0) + self.kept
        self.kept.scatter_(1, strength.argsort(dim=1)[:, : stages * self.in_channels // CONDENSATION], 0)

    def lasso(self) -> Tensor:
        """Pushes a group's filters to give up the same inputs."""
        return (self._grouped().square().sum(0) + 1e-12).sqrt().sum()

    @torch.no_grad()
    def pruned(self) -> "PrunedGroups":
        self.condense(1)
        inputs = self.kept.nonzero()[:, 1].view(GROUPS, -1)
        weight = self._grouped().take_along_dim(inputs[None], 2).transpose(0, 1)
        return PrunedGroups(inputs.flatten(), weight.reshape(self.out_channels, -1, 1, 1))


class PrunedGroups(nn.Module):
    """Gathers each group's inputs, convolves in plain groups, and shuffles the filters back into their order."""

    inputs: Tensor

    def __init__(self, inputs: Tensor, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("inputs", inputs)
        self.weight = nn.Parameter(weight)

    def forward(self, features: Tensor) -> Tensor:
        by_pixel = features.permute(0, 2, 3, 1)  # as channels-last memory has them
        gathered = by_pixel.gather(3, self.inputs.expand(by_pixel.shape)).permute(0, 3, 1, 2)
        return functional.channel_shuffle(functional.conv2d(gathered, self.weight, groups=GROUPS), GROUPS)
