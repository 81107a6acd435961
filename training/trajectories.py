"""Play as [time, environment], dealt into minibatches of whole trajectories."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from utils.axes import remove_dim
from utils.errors import WorldletError, whole_number


def check_groups(environments: int, groups: int) -> None:
    whole_number("The number of minibatches", groups, 1)
    if environments < groups:
        raise WorldletError(
            f"{environments} environments cannot fill {groups} minibatches, as each holds whole "
            f"trajectories. Use at least {groups} environments, "
            f"or at most {environments} minibatches."
        )


def minibatches(
    steps: dict[str, Tensor], hidden_NH: Tensor, groups: int, rng: np.random.Generator
) -> Iterator[dict[str, Tensor]]:
    """Exactly `groups` of near-equal size. Each of `steps` comes flattened, time first; `hidden`
    is each environment's state before its first step.
    """
    check_groups(len(hidden_NH), groups)
    for members in map(torch.from_numpy, np.array_split(rng.permutation(len(hidden_NH)), groups)):
        flat = {name: remove_dim(array_TN[:, members], 1) for name, array_TN in steps.items()}
        yield flat | {"hidden": hidden_NH[members]}
