"""Games that can be played and recorded. A game is a row."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from datasets.simulators.arcade import Arcade
from datasets.simulators.procgen import Procgen
from utils.environment import Environment

# Procgen's sixteenth game, jumper, is left out: it tests `base` on a game that it never saw.
_PROCGEN = [
    "bigfish",
    "bossfight",
    "caveflyer",
    "chaser",
    "climber",
    "coinrun",
    "dodgeball",
    "fruitbot",
    "heist",
    "leaper",
    "maze",
    "miner",
    "ninja",
    "plunder",
    "starpilot",
]


class Simulator(NamedTuple):
    make: Callable[[int], Environment]  # from a seed
    episode_frames: int  # after so many the driver gives up, and starts another episode
    key_weights: tuple[float, ...] = ()  # how often the random driver picks each action


SIMULATORS = {
    "coinrun": Simulator(functools.partial(Procgen, "coinrun"), 300, (2, 2, 5, 1, 1, 3)),
    "arcade": Simulator(Arcade, 300, (3, 3, 4, 1, 1, 0.5, 0.5, 0.5, 0.5)),
} | {
    f"procgen-{game}": Simulator(functools.partial(Procgen, game, backgrounds=True, size=64), 25)
    for game in _PROCGEN
}
