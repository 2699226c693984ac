"""Optimisers, and the learning rate's course."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al., 2024), scaled to the size of AdamW's.

    `torch.optim.Muon` takes only matrices and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.9) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - group["momentum"])
                update = _orthogonalised(weight.grad.lerp(velocity, group["momentum"]).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring the singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def _muon(network: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    """For the inner convolutions, with AdamW for the rest."""
    inner = [weight for weight in network.parameters() if weight.ndim == 4][1:-1]
    rest = [weight for weight in network.parameters() if not any(weight is other for other in inner)]
    return [Muon(inner, learning_rate, weight_decay=0.1), torch.optim.AdamW(rest, learning_rate, weight_decay=0.0)]


OPTIMISERS: dict[str, Callable[[nn.Module, float], list[torch.optim.Optimizer]]] = {
    "muon": _muon,
    "adam": lambda network, learning_rate: [torch.optim.Adam(network.parameters(), learning_rate)],
}

# The learning rate's factor, from the share of training that is done.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda done: min(0.05 + done / 0.015, 1.0, (1 - done) / 0.75),  # warm-up, plateau, a line to zero
    "step": lambda done: 0.1 ** int(4 * done),
}
