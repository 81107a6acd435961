"""The protocol that real games and dreams share, and a driver that holds random keys."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Step(NamedTuple):
    frame: np.ndarray  # uint8 [H, W, 3]
    reward: float = 0
    cut: bool = False  # this frame begins a new episode


class Environment(Protocol):
    actions: tuple[str, ...]

    def reset(self) -> np.ndarray:
        """Starts an episode and returns its first frame."""

    def step(self, action: int) -> Step:
        """Plays one action. When an episode ends, the next begins by itself."""


def held_keys(weights: Sequence[float], seed: int) -> Iterator[int]:
    """Random actions, each held for a few frames, as a person would."""
    rng = np.random.default_rng(seed)
    chances = np.divide(weights, sum(weights))
    while True:
        action = int(rng.choice(len(chances), p=chances))
        yield from [action] * int(rng.integers(2, 9))
