"""Muon: momentum whose every update is made nearly orthogonal, so all directions learn alike.

torch's own refuses convolutions, is missing from 2.8, and iterates in bf16, which is many
times slower on a CPU with only AVX2.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from utils.devices import autocast


def orthogonalize(matrix: Tensor, iterations: int = 5) -> Tensor:
    """Pushes every singular value towards 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T, iterations).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(iterations):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": 0.95, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                gradient = weight.grad.flatten(1)
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(gradient)
                velocity = self.state[weight]["velocity"].lerp_(gradient, 1 - group["momentum"])
                with autocast(weight.device, training=True):
                    update = orthogonalize(gradient.lerp(velocity, group["momentum"]))
                gain = max(1, update.shape[0] / update.shape[1]) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * gain)
