"""What every network offers, and the layers that they share."""

from collections.abc import Mapping
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

SLICES = 3  # a network reads a slice and its two neighbours


class Network(nn.Module):
    """Slices to logits, in two halves. Only `decode` holds dropout, so samples can share one `encode`."""

    stride: int  # image sides must be multiples of it

    def encode(self, slices: Tensor) -> list[Tensor]:
        """Feature maps, finest first."""
        raise NotImplementedError

    def decode(self, features: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, slices: Tensor, samples: int = 1) -> Tensor:
        """[sample, slice, class, y, x]"""
        features = self.encode(slices)
        return torch.stack([self.decode(features) for _ in range(samples)])

    def regularise(self, done: float) -> Tensor | float:
        """Called before each training step with the share that is done. What it returns is added to the loss."""
        return 0.0

    def export(self) -> None:
        """Take the form that is stored and run."""


def as_pixels(blocks: Tensor) -> Tensor:
    """From four channels a class to 2 x 2 pixels. It equals `pixel_shuffle`, which is slower with channels last."""
    slices, _, height, width = blocks.shape
    by_pixel = blocks.unflatten(1, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3)
    return by_pixel.reshape(slices, -1, 2 * height, 2 * width)


class ChannelDropout(nn.Module):
    """Drops whole channels: at random in training, and as `KEPT` says in inference."""

    def __init__(self, channels: int, rate: float = 0.1) -> None:
        super().__init__()
        self.channels, self.rate = channels, rate

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            return nn.functional.dropout2d(features, self.rate)
        kept = KEPT.get()
        return features if kept is None else features * kept[self][:, :, None, None]


# For the samples that this thread is drawing: each layer's factors [slice, channel].
KEPT: ContextVar[Mapping[ChannelDropout, Tensor] | None] = ContextVar("KEPT", default=None)


class ConvBlock(nn.Sequential):
    """Convolution, batch norm and ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
        )

    @torch.no_grad()
    def fold(self) -> None:
        """Merge the batch norm into the convolution, for inference."""
        convolution, norm = self[0], self[1]
        assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        self[0], self[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
