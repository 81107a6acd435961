"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., 2024).

Most of a game's picture is background, so a few directions swamp every gradient. In the eigenbasis
each direction has a step size of its own, and a small sprite is learned as fast as the sky.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from training.replay import Inputs, Outputs, Replayed

BETAS = (0.9, 0.99)
COVARIANCE_DECAY, COVARIANCE_EVERY = 0.96, 4  # steps
BASIS_EVERY = 40  # steps; more often at first
_WIDEST = 512  # a wider side keeps its own basis, as its eigenvectors would take too long
_WHOLE_KERNEL = 200  # inputs; up to so many, a kernel's places are whitened with its channels


class Soap(torch.optim.Optimizer):
    """For matrices and convolutions. With `replay`, the gradients must stay where they are."""

    def __init__(
        self, weights: Iterable[Tensor], lr: float, weight_decay: float = 0, replay: bool = False
    ) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._work = Replayed(self._update) if replay else self._update

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        states = [self.state[weight] or self._begin(weight) for weight in group["params"]]
        torch._foreach_add_([state["step"] for state in states], 1)
        step = int(states[0]["step"])
        size = group["lr"] * (1 - BETAS[1] ** step) ** 0.5 / (1 - BETAS[0] ** step)
        factors = torch.tensor([size, 1 - group["lr"] * group["weight_decay"]])
        self._work(
            {
                "factors": factors.to(states[0]["mean"].device, non_blocking=True),
                "covariances": step % COVARIANCE_EVERY == 0 or step < BASIS_EVERY,
            }
        )
        if step % BASIS_EVERY == 0 or step in (2, 5, 10, 20):
            sides = [state[f"{side}_covariance"] for state in states for side in ("row", "column")]
            bases = iter(_eigenvectors(sides))
            for state in states:
                _change_basis(state, next(bases), next(bases))

    def _update(self, inputs: Inputs) -> Outputs:
        weights, (size, decay) = self.param_groups[0]["params"], inputs["factors"]
        gradients = [_as_matrices(0 * w if w.grad is None else w.grad) for w in weights]
        states = [self.state[weight] for weight in weights]
        means, squares = ([state[key] for state in states] for key in ("mean", "square"))
        rotated = [
            _rotate(g, s["left"].T, s["right"]) for g, s in zip(gradients, states, strict=True)
        ]
        torch._foreach_lerp_(means, rotated, 1 - BETAS[0])
        torch._foreach_mul_(squares, BETAS[1])
        torch._foreach_addcmul_(squares, rotated, rotated, 1 - BETAS[1])
        adams = torch._foreach_add(squares, 1e-24)
        torch._foreach_rsqrt_(adams)
        torch._foreach_mul_(adams, means)
        torch._foreach_mul_(adams, size)
        torch._foreach_mul_(weights, decay)
        for weight, gradient, adam, state in zip(weights, gradients, adams, states, strict=True):
            stored = weight.movedim(1, -1)
            stored.sub_(_rotate(adam, state["left"], state["right"].T).view_as(stored))
            if inputs["covariances"]:
                rows, columns = gradient.flatten(1), gradient.flatten(0, 1)
                state["row_covariance"].addmm_(rows, rows.T, beta=COVARIANCE_DECAY)
                state["column_covariance"].addmm_(columns.T, columns, beta=COVARIANCE_DECAY)
        return {}

    def _begin(self, weight: Tensor) -> dict[str, Tensor]:
        shape = _as_matrices(weight).shape
        left, right = (torch.eye(n, device=weight.device) for n in shape[::2])
        self.state[weight] = {
            "step": torch.zeros(()),
            "mean": weight.new_zeros(shape),
            "square": weight.new_zeros(shape),
            "left": left,
            "right": right,
            "row_covariance": 0 * left,
            "column_covariance": 0 * right,
        }
        return self.state[weight]


def _change_basis(state: dict[str, Tensor], left: Tensor, right: Tensor) -> None:
    """Adam's moments are carried over."""
    turns = left.T @ state["left"], state["right"].T @ right
    state["mean"].copy_(_rotate(state["mean"], *turns))
    state["square"].copy_(_rotate(state["square"], *(turn.square() for turn in turns)))
    state["left"].copy_(left)
    state["right"].copy_(right)


def _eigenvectors(covariances: Sequence[Tensor]) -> list[Tensor]:
    """On the CPU, which is the faster for small matrices. They travel there and back in one."""
    sizes, found = [each.numel() for each in covariances], []
    for flat in torch.cat([each.flatten() for each in covariances]).cpu().split(sizes):
        vectors = torch.eye(side := math.isqrt(len(flat)))
        if side <= _WIDEST:
            scaled = (flat / flat.max()).nan_to_num(0, 0, 0).view(side, side)
            vectors = torch.linalg.eigh(scaled + 1e-7 * vectors).eigenvectors
        found.append(vectors.flatten())
    parts = torch.cat(found).to(covariances[0].device).split(sizes)
    return [part.view_as(each) for part, each in zip(parts, covariances, strict=True)]


def _as_matrices(weight: Tensor) -> Tensor:
    """[outputs, places of the kernel, inputs]"""
    outputs, whole = weight.shape[0], weight.numel() // weight.shape[0]
    inputs = whole if whole <= _WHOLE_KERNEL else weight.shape[1]
    return weight.movedim(1, -1).reshape(outputs, -1, inputs)


def _rotate(x_OPI: Tensor, left_OO: Tensor, right_II: Tensor) -> Tensor:
    return ((left_OO @ x_OPI.flatten(1)).view(-1, x_OPI.shape[2]) @ right_II).view(x_OPI.shape)
