"""The protocol that real games and dreams share, and what drives them."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Step(NamedTuple):
    frame: np.ndarray  # uint8 [H, W, 3]
    reward: float = 0
    cut: bool = False  # this frame begins a new episode


class Restart(Step):
    """A cut that the game did not make: the driver began an episode, or gave one up."""


class Environment(Protocol):
    @property
    def actions(self) -> tuple[str, ...]: ...

    def reset(self) -> np.ndarray:
        """Starts an episode and returns its first frame."""

    def step(self, action: int) -> Step:
        """Plays one action. When an episode ends, the next begins by itself."""


Driver = Callable[[np.ndarray, bool], int]  # from a frame, and whether it is a cut, to an action


def episodes(environment: Environment, most_frames: int) -> Generator[Step, int, None]:
    """Gives the first frame, then a step for each action sent. A long episode is given up."""
    step: Step
    step, age = Restart(environment.reset(), cut=True), 0
    while True:
        action = yield step
        given_up = age + 1 >= most_frames
        step = Restart(environment.reset(), cut=True) if given_up else environment.step(action)
        age = 0 if step.cut else age + 1


def held_keys(weights: Sequence[float], seed: int) -> Iterator[int]:
    """Random actions, each held for a few frames, as a person would."""
    return _random_keys(weights, seed, lambda rng: int(rng.integers(2, 9)))


def tapped_keys(weights: Sequence[float], seed: int) -> Iterator[int]:
    """Random actions, most of them tapped and a few held long: for a game of unknown pace, where
    every held key might park the player at a wall.
    """
    return _random_keys(weights, seed, lambda rng: min(rng.zipf(2.3), 16))


def sticky_keys(weights: Sequence[float], seed: int) -> Iterator[int]:
    """Random actions, each of which stays for another frame seven times in ten."""
    return _random_keys(weights, seed, lambda rng: int(rng.geometric(0.3)))


def _random_keys(
    weights: Sequence[float], seed: int, hold: Callable[[np.random.Generator], int]
) -> Iterator[int]:
    rng = np.random.default_rng(seed)
    chances = np.divide(weights, sum(weights))
    while True:
        yield from [int(rng.choice(len(chances), p=chances))] * hold(rng)


def sloppy(best: Callable[[], int], weights: Sequence[float], seed: int) -> Driver:
    """Plays the `best` action, but for spells of random keys. Its care changes every few seconds,
    so that its footage shows both winning and losing.
    """
    rng, keys = np.random.default_rng([seed, 1]), held_keys(weights, seed)

    def actions() -> Iterator[int]:
        while True:
            carelessness, spell = rng.choice([0.1, 0.3, 0.5, 1]), rng.choice([1, 1, 4])
            for _ in range(120 // spell):
                if rng.random() >= carelessness:
                    yield from (best() for _ in range(spell))
                elif spell == 1:
                    yield int(rng.integers(len(weights)))
                else:
                    yield from (next(keys) for _ in range(spell))

    played = actions()
    return lambda frame, cut: next(played)
