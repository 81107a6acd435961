"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., 2024).

Most of a game's picture is background, so a few directions swamp every gradient. In the eigenbasis
each direction has a step size of its own, and a small sprite is learned as fast as the sky.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

BETAS = (0.9, 0.99)
COVARIANCE_DECAY, COVARIANCE_EVERY = 0.96, 4  # steps
BASIS_EVERY = 40  # steps; more often at first
_WIDEST = 512  # a wider side keeps its own basis, as its eigenvectors would take too long
_WHOLE_KERNEL = 200  # inputs; up to so many, a kernel's places are whitened with its channels


class Soap(torch.optim.Optimizer):
    """For matrices and convolutions."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        weights = group["params"]
        gradients = [_as_matrices(weight.grad) for weight in weights]
        states = [
            self.state[w] or self._begin(w, g) for w, g in zip(weights, gradients, strict=True)
        ]
        means, squares, steps = (
            [each[key] for each in states] for key in ("mean", "square", "step")
        )
        torch._foreach_add_(steps, 1)
        step = int(steps[0])

        rotated = [
            _rotate(g, s["left"].T, s["right"]) for g, s in zip(gradients, states, strict=True)
        ]
        torch._foreach_lerp_(means, rotated, 1 - BETAS[0])
        torch._foreach_mul_(squares, BETAS[1])
        torch._foreach_addcmul_(squares, rotated, rotated, 1 - BETAS[1])
        size = group["lr"] * (1 - BETAS[1] ** step) ** 0.5 / (1 - BETAS[0] ** step)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        for weight, state in zip(weights, states, strict=True):
            adam = state["square"].add(1e-24).rsqrt_().mul_(state["mean"])
            stored = weight.movedim(1, -1)
            stored.sub_(_rotate(adam, state["left"], state["right"].T).view_as(stored), alpha=size)

        for gradient, state in zip(gradients, states, strict=True):
            if step % COVARIANCE_EVERY == 0 or step < BASIS_EVERY:
                rows, columns = gradient.flatten(1), gradient.flatten(0, 1)
                state["row_covariance"].addmm_(rows, rows.T, beta=COVARIANCE_DECAY)
                state["column_covariance"].addmm_(columns.T, columns, beta=COVARIANCE_DECAY)
            if step % BASIS_EVERY == 0 or step in (2, 5, 10, 20):
                _change_basis(state)

    def _begin(self, weight: Tensor, gradient_OPI: Tensor) -> dict[str, Tensor]:
        left, right = (torch.eye(n, device=weight.device) for n in gradient_OPI.shape[::2])
        self.state[weight] = {
            "step": torch.zeros(()),
            "mean": gradient_OPI.new_zeros(gradient_OPI.shape),
            "square": gradient_OPI.new_zeros(gradient_OPI.shape),
            "left": left,
            "right": right,
            "row_covariance": 0 * left,
            "column_covariance": 0 * right,
        }
        return self.state[weight]


def _change_basis(state: dict[str, Tensor]) -> None:
    """To the covariances' eigenvectors. Adam's moments are carried over."""
    left, right = (_eigenvectors(state[f"{side}_covariance"]) for side in ("row", "column"))
    turns = left.T @ state["left"], state["right"].T @ right
    state["mean"] = _rotate(state["mean"], *turns)
    state["square"] = _rotate(state["square"], *(turn.square() for turn in turns))
    state["left"], state["right"] = left, right


def _eigenvectors(covariance: Tensor) -> Tensor:
    """On the CPU, which is the faster for small matrices, and which every machine has."""
    vectors = torch.eye(len(covariance))
    if len(covariance) <= _WIDEST:
        scaled = (covariance / covariance.max()).nan_to_num(0, 0, 0).cpu()
        vectors = torch.linalg.eigh(scaled + 1e-7 * vectors).eigenvectors
    return vectors.contiguous().to(covariance.device)


def _as_matrices(weight: Tensor) -> Tensor:
    """[outputs, places of the kernel, inputs]"""
    outputs, whole = weight.shape[0], weight.numel() // weight.shape[0]
    inputs = whole if whole <= _WHOLE_KERNEL else weight.shape[1]
    return weight.movedim(1, -1).reshape(outputs, -1, inputs)


def _rotate(x_OPI: Tensor, left_OO: Tensor, right_II: Tensor) -> Tensor:
    return ((left_OO @ x_OPI.flatten(1)).view(-1, x_OPI.shape[2]) @ right_II).view(x_OPI.shape)
