"""Optimisers, and the learning rate's course."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from ConformalSegLib.inference.devices import fast_dtype


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al., 2024), scaled to the size of AdamW's.

    `torch.optim.Muon` takes only matrices, one at a time, and always works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.9) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in _by_shape(group["params"]):
                updates = torch.stack([self._nesterov(weight, group["momentum"]) for weight in weights])
                updates = _orthogonalised(updates.flatten(2))
                size = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=size)

    def _nesterov(self, weight: Tensor, momentum: float) -> Tensor:
        assert weight.grad is not None
        if "velocity" not in self.state[weight]:
            self.state[weight]["velocity"] = torch.zeros_like(weight)
        return weight.grad.lerp(self.state[weight]["velocity"].lerp_(weight.grad, 1 - momentum), momentum)


def _by_shape(weights: Iterable[Tensor]) -> Iterable[list[Tensor]]:
    alike = defaultdict(list)
    for weight in weights:
        alike[weight.shape].append(weight)
    return alike.values()


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring the singular values of each [matrix, row, column] near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(fast_dtype(matrices.device))
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices.float()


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
