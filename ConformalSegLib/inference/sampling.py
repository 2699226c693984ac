"""Monte Carlo dropout samples of a few slices, and their statistics."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.description import Settings
from ConformalSegLib.inference.batching import Batching
from ConformalSegLib.networks.base import KEPT, ChannelDropout, Network

# Axes of [slice, neighbour, y, x] that each view reverses.
VIEWS = ((), (1, 3), (1, 2), (2, 3), (1,), (3,), (2,), (1, 2, 3))
APPEARANCE_LEVELS = 2  # fine levels of the encoder see contrast; coarse ones, anatomy
# float32 reaches from exp(-87) to exp(88). Probabilities are summed at exp(HEADROOM) times their size, to use all that.
HEADROOM = 80.0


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
        tally = _Tally()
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
                    tally.add(each[:count].flip(in_plane))
        return tally.samples(unmirrored)

    def _decoded(self, samples: Sequence[int], features: Sequence[Sequence[Tensor]]) -> Tensor:
        """The log-probabilities of each sample's slices, one sample after another."""
        slices = len(features[0][0])
        kept = {
            layer: torch.cat([keeps[sample].expand(slices, -1) for sample in samples])
            for layer, keeps in zip(self._layers, self._keeps, strict=True)
        }
        before = KEPT.set(kept)
        try:
            return log_probability_of(self._network.decode([_joined(level) for level in zip(*features, strict=True)]))
        finally:
            KEPT.reset(before)


def log_probability_of(logits: Tensor) -> Tensor:
    return logits.float().contiguous().log_softmax(1)


def log_odds(log_probability: Tensor) -> Tensor:
    """Each structure against all other classes, without forming a probability near 1."""
    background, *structures = log_probability.unbind(1)
    before = list(itertools.accumulate([background, *structures[:-1]], torch.logaddexp))
    after = list(itertools.accumulate(reversed(structures[1:]), torch.logaddexp))[::-1]
    others = [*map(torch.logaddexp, before, after), before[-1]]
    return log_probability[:, 1:] - torch.stack(others, 1)


class _Tally:
    """Running sums over the samples, so that only one is in memory at a time."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, log_probability: Tensor) -> None:
        """[slice, class, y, x], which is overwritten."""
        raised = log_probability.clamp_(min=-2 * HEADROOM).add_(HEADROOM).exp_()
        probability = raised * math.exp(-HEADROOM)
        votes = probability[:, 1:].round()
        self._count += 1
        if self._count == 1:
            self._raised, self._votes, self._first = raised, votes, probability
            self._deviations, self._squares = torch.zeros_like(raised), torch.zeros_like(raised)
            return
        deviation = probability.sub_(self._first)  # squares of the probabilities themselves would cancel near 1
        self._raised += raised
        self._votes += votes
        self._deviations += deviation
        self._squares.addcmul_(deviation, deviation)

    def samples(self, features: Sequence[Tensor]) -> Samples:
        """`features` are those of the unmirrored view."""
        log_mean = self._raised.log_().sub_(HEADROOM + math.log(self._count))
        mean_deviation = self._deviations / self._count
        variance = self._squares.addcmul_(mean_deviation, self._deviations, value=-1).div_(self._count - 1)

        foreground = 1 - (self._first[:, :1] + mean_deviation[:, :1])
        weights = (functional.interpolate(foreground, level.shape[2:], mode="area") for level in features)
        weighted = [(level * weight).mean((2, 3)).sum(0) for level, weight in zip(features, weights, strict=True)]
        totals = Totals(
            variance=variance.clamp_(min=0)[:, 1:].sum((0, 2, 3)),
            votes=self._votes.sum((0, 2, 3)),
            shared_votes=(self._votes * (self._votes - 1)).sum((0, 2, 3)),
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
