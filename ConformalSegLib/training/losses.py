"""Losses on logits and soft one-hot targets, both [batch, class, y, x]."""

from collections.abc import Callable

from torch import Tensor


def cross_entropy_dice(logits: Tensor, target: Tensor) -> Tensor:
    log_probability = logits.log_softmax(1)
    cross_entropy = -(log_probability * target).sum(1).mean()
    predicted, true = log_probability[:, 1:].exp(), target[:, 1:]
    over = (0, 2, 3)
    # Squares keep the optimum at the soft target instead of pushing borders to 0 or 1.
    dice = (2 * (predicted * true).sum(over) + 1) / ((predicted.square() + true.square()).sum(over) + 1)
    return cross_entropy + 1 - dice.mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"ce-dice": cross_entropy_dice}
