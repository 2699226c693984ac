"""Monte Carlo dropout samples of a few slices, and their statistics."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.description import Settings
from ConformalSegLib.inference.batching import Batching
from ConformalSegLib.networks.base import ChannelDropout, Network

# Axes of [slice, neighbour, y, x] that each view reverses.
VIEWS = ((), (1, 3), (1, 2), (2, 3), (1,), (3,), (2,), (1, 2, 3))
APPEARANCE_LEVELS = 2  # fine levels of the encoder see contrast; coarse ones, anatomy


@dataclass(frozen=True)
class Totals:
    """Sums over the pixels of some slices, which add up over a scan."""

    variance: Tensor  # [structure], like the next two
    votes: Tensor  # how often a sample gives it more than half
    shared_votes: Tensor  # how often two samples both do, in either order
    features: Tensor  # [channel] of the unmirrored view's encoder, weighted by the foreground
    foreground: Tensor  # [1]: that weight


@dataclass(frozen=True)
class Samples:
    log_probability: Tensor  # of the samples' mean, [slice, class, y, x]
    variance: Tensor  # of each class's probability
    totals: Totals


class Sampler:
    """Sample n always drops the same channels, on every device and in every release of NumPy and torch."""

    def __init__(self, network: Network, settings: Settings, batching: Batching) -> None:
        self._network, self._settings, self._batching = network, settings, batching
        self._layers = [layer for layer in network.modules() if isinstance(layer, ChannelDropout)]
        like = next(network.parameters())
        self._keeps = [
            [_keep(layer, f"{settings.seed}/{sample}/{number}").to(like) for sample in range(settings.samples)]
            for number, layer in enumerate(self._layers)
        ]

    def __call__(self, slices: Tensor) -> Samples:
        """As many views, and then as many of their samples, go through the network together as a batch holds."""
        count, views, slices = len(slices), self._settings.views, self._batching.filled(slices)
        together = max(self._batching.pixels // slices[:, 0].numel(), 1)
        log_probabilities: list[Tensor] = []
        unmirrored: list[Tensor] = []
        for some_views in _groups(range(min(views, self._settings.samples)), together):
            features = self._network.encode(_joined([slices.flip(VIEWS[view]) for view in some_views]))
            levels = [level.split(len(slices)) for level in features]
            by_view = {view: [level[place] for level in levels] for place, view in enumerate(some_views)}
            unmirrored = unmirrored or [level[:count] for level in by_view[0][:APPEARANCE_LEVELS]]
            their_samples = [sample for sample in range(self._settings.samples) if sample % views in some_views]
            for samples in _groups(their_samples, together):
                decoded = self._decoded(samples, [by_view[sample % views] for sample in samples])
                for sample, each in zip(samples, decoded.split(len(slices)), strict=True):
                    in_plane = [axis for axis in VIEWS[sample % views] if axis > 1]
                    log_probabilities.append(each[:count].flip(in_plane))
        return _statistics(torch.stack(log_probabilities), unmirrored)

    def _decoded(self, samples: Sequence[int], features: Sequence[Sequence[Tensor]]) -> Tensor:
        """The log-probabilities of each sample's slices, one sample after another."""
        slices = len(features[0][0])
        try:
            for layer, keeps in zip(self._layers, self._keeps, strict=True):
                layer.keep = torch.cat([keeps[sample].expand(slices, -1) for sample in samples])
            return log_probability_of(self._network.decode([_joined(level) for level in zip(*features, strict=True)]))
        finally:
            for layer in self._layers:
                layer.keep = None


def log_probability_of(logits: Tensor) -> Tensor:
    return logits.float().contiguous().log_softmax(1)


def log_odds(log_probability: Tensor) -> Tensor:
    """Each structure against all other classes, without forming a probability near 1."""
    background, *structures = log_probability.unbind(1)
    before = list(itertools.accumulate([background, *structures[:-1]], torch.logaddexp))
    after = list(itertools.accumulate(reversed(structures[1:]), torch.logaddexp))[::-1]
    others = [*map(torch.logaddexp, before, after), before[-1]]
    return log_probability[:, 1:] - torch.stack(others, 1)


def _statistics(log_probability: Tensor, features: Sequence[Tensor]) -> Samples:
    """From [sample, slice, class, y, x], which is overwritten."""
    highest = log_probability.amax(0)
    share_of_highest = log_probability.sub_(highest).exp_()  # their mean cannot underflow
    log_mean = share_of_highest.mean(0).log_().add_(highest)
    probability, mean = share_of_highest.mul_(highest.exp_()), log_mean.exp()
    votes = probability[:, :, 1:].round().sum(0)
    variance = probability.sub_(mean).square_().sum(0) / (len(probability) - 1)

    foreground = 1 - mean[:, :1]
    weights = (functional.interpolate(foreground, level.shape[2:], mode="area") for level in features)
    weighted = [(level * weight).mean((2, 3)).sum(0) for level, weight in zip(features, weights, strict=True)]
    totals = Totals(
        variance=variance[:, 1:].sum((0, 2, 3)),
        votes=votes.sum((0, 2, 3)),
        shared_votes=(votes * (votes - 1)).sum((0, 2, 3)),
        features=torch.cat(weighted),
        foreground=foreground.mean((2, 3)).sum(0),
    )
    return Samples(log_mean, variance, totals)


def _keep(layer: ChannelDropout, key: str) -> Tensor:
    draws = np.frombuffer(hashlib.shake_128(key.encode()).digest(4 * layer.channels), "<u4") / 2**32
    return torch.from_numpy((draws >= layer.rate) / (1 - layer.rate))


def _groups(items: Sequence[int], size: int) -> list[Sequence[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _joined(batches: Sequence[Tensor]) -> Tensor:
    joined = torch.cat(list(batches)) if len(batches) > 1 else batches[0]
    return joined.contiguous(memory_format=torch.channels_last)
