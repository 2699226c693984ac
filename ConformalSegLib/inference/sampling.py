"""Monte Carlo dropout samples of a few slices, and their statistics."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ConformalSegLib.description import Settings
from ConformalSegLib.networks.base import ChannelDropout, Network

# Axes of [slice, neighbour, y, x] that each view reverses.
VIEWS = ((), (1, 3), (1, 2), (2, 3), (1,), (3,), (2,), (1, 2, 3))


@dataclass(frozen=True)
class Samples:
    log_probability: Tensor  # of the samples' mean, [slice, class, y, x]
    variance: Tensor  # of each class's probability
    votes: Tensor  # how many samples give each class more than half
    features: list[Tensor]  # of the unmirrored view


class Sampler:
    """Sample n always drops the same channels, on every device and in every release of NumPy and torch."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self._network, self._settings = network, settings
        self._layers = [layer for layer in network.modules() if isinstance(layer, ChannelDropout)]
        like = next(network.parameters())
        self._keeps = [
            [_keep(layer, f"{settings.seed}/{sample}/{number}").to(like) for number, layer in enumerate(self._layers)]
            for sample in range(settings.samples)
        ]

    def __call__(self, slices: Tensor) -> Samples:
        views, samples = self._settings.views, []
        try:
            for view, axes in reversed(list(enumerate(VIEWS[:views]))):
                features = self._network.encode(slices.flip(axes).contiguous(memory_format=torch.channels_last))
                for keeps in self._keeps[view::views]:
                    for layer, keep in zip(self._layers, keeps, strict=True):
                        layer.keep = keep
                    logits = self._network.decode(features).float().contiguous()
                    samples.append(logits.flip([axis for axis in axes if axis > 1]).log_softmax(1))
        finally:
            for layer in self._layers:
                layer.keep = None
        log_probability = torch.stack(samples)
        log_mean = log_probability.logsumexp(0) - math.log(len(samples))
        probability = log_probability.exp_()
        votes = (probability > 0.5).float().sum(0)
        variance = probability.sub_(log_mean.exp()).square_().sum(0) / (len(samples) - 1)
        return Samples(log_mean, variance, votes, features)


def _keep(layer: ChannelDropout, key: str) -> Tensor:
    draws = np.frombuffer(hashlib.shake_128(key.encode()).digest(4 * layer.channels), "<u4") / 2**32
    return torch.from_numpy((draws >= layer.rate) / (1 - layer.rate))


def log_odds(log_probability: Tensor) -> tuple[Tensor, Tensor]:
    """Each class against all others, without forming a probability near 1; and the likeliest class."""
    best, classes = log_probability.max(1, keepdim=True)
    rest = log_probability.scatter(1, classes, -math.inf).logsumexp(1, keepdim=True)
    total = torch.logaddexp(best, rest)
    shares = (log_probability - total).scatter_(1, classes, -1.0).exp()  # the likeliest one's is not used
    others = (total + torch.log1p(-shares)).scatter_(1, classes, rest)
    return log_probability - others, classes[:, 0]
