"""Losses on logits [sample, batch, class, y, x] and soft one-hot targets [batch, class, y, x]."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.inference.sampling import log_odds

PIXELS = (0, 2, 3)  # Dice is taken over the whole batch, as many slices hold nothing of a structure
VARIANCE_WEIGHT = 0.1  # the paper gives none


@dataclass(frozen=True)
class Loss:
    function: Callable[[Tensor, Tensor], Tensor]
    samples: int = 1  # dropout samples of each patch


def cross_entropy_dice(logits: Tensor, target: Tensor) -> Tensor:
    log_probability = logits[0].log_softmax(1)
    cross_entropy = -(log_probability * target).sum(1).mean()
    predicted, true = log_probability[:, 1:].exp(), target[:, 1:]
    # Squares keep the optimum at the soft target instead of pushing borders to 0 or 1.
    dice = (2 * (predicted * true).sum(PIXELS) + 1) / ((predicted.square() + true.square()).sum(PIXELS) + 1)
    return cross_entropy + 1 - dice.mean()


def soft_dice(logits: Tensor, target: Tensor) -> Tensor:
    predicted, true = logits[0].softmax(1)[:, 1:], target[:, 1:]
    return 1 - ((2 * (predicted * true).sum(PIXELS) + 1) / ((predicted + true).sum(PIXELS) + 1)).mean()


def binary_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Of each structure against all other classes."""
    return functional.binary_cross_entropy_with_logits(log_odds(logits[0]), target[:, 1:])


def active_contour_bce(logits: Tensor, target: Tensor) -> Tensor:
    predicted = logits[0].softmax(1)[:, 1:]
    length = (predicted.diff(dim=2)[..., :-1].square() + predicted.diff(dim=3)[..., :-1, :].square() + 1e-8).sqrt()
    return 0.3 * (length.mean() + (predicted - target[:, 1:]).abs().mean()) + 0.7 * binary_cross_entropy(logits, target)


def brier_variance(logits: Tensor, target: Tensor) -> Tensor:
    """The paper's Eq. 4 for the samples' mean, plus its Eq. 3."""
    variance, mean = torch.var_mean(logits.softmax(2), 0)
    return (mean - target).square().sum(1).mean() + VARIANCE_WEIGHT * variance.mean()


LOSSES = {
    "ce-dice": Loss(cross_entropy_dice),
    "soft-dice": Loss(soft_dice),
    "bce": Loss(binary_cross_entropy),
    "ac-bce": Loss(active_contour_bce),
    "brier-variance": Loss(brier_variance, samples=2),
}
