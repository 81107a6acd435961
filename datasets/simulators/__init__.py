"""Games that can be played and recorded. A game is a row."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from datasets.simulators import scenes
from datasets.simulators.arcade import Arcade
from datasets.simulators.bricks import Bricks
from datasets.simulators.crafter import Crafter
from datasets.simulators.freedoom import Freedoom
from datasets.simulators.paddles import Paddles
from datasets.simulators.procgen import Procgen, keys_of
from datasets.simulators.racer import Racer
from utils.environment import Environment, held_keys, sticky_keys

# They need nothing installed, and the browser's player has a copy of each.
OUR_GAMES: dict[str, type[Paddles | Bricks | Racer]] = {
    "paddles": Paddles,
    "bricks": Bricks,
    "racer": Racer,
}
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
    key_weights: tuple[float, ...]  # how often the random driver picks each action
    fps: float = 15
    script: Callable[[Any], int] | None = None  # a good action, from the game's own state
    random_keys: Callable[[Sequence[float], int], Iterator[int]] = held_keys


_ARCADE_KEYS = (3, 3, 4, 1, 1, 0.5, 0.5, 0.5, 0.5)
SIMULATORS = (
    {
        "paddles": Simulator(Paddles, 500, (1, 1, 1), script=Paddles.chase),
        "bricks": Simulator(Bricks, 1000, (1, 1, 1), script=Bricks.chase),
        "bricks-midgame": Simulator(
            functools.partial(Bricks, midgame=True), 40, (1, 1, 1), script=Bricks.chase
        ),
        "racer": Simulator(Racer, 500, (1, 1, 1), script=Racer.chase),
        "coinrun": Simulator(
            functools.partial(Procgen, "coinrun"), 300, (2, 2, 5, 1, 1, 3), script=Procgen.run
        ),
        "crafter": Simulator(Crafter, 300, (1, 2, 2, 2, 2, 1), fps=10, script=Crafter.forage),
        "freedoom": Simulator(Freedoom, 500, (1, 2, 2, 3, 1.5, 1.5, 1.5)),
        "arcade": Simulator(Arcade, 300, _ARCADE_KEYS),
    }
    | {
        f"arcade-{kind.__name__}": Simulator(
            functools.partial(Arcade, kind=kind), 300, _ARCADE_KEYS
        )
        for kind in (scenes.scroller, scenes.rooms, scenes.flat)
    }
    | {
        f"procgen-{game}": Simulator(
            functools.partial(Procgen, game, keys=keys_of(game)),
            200,
            (1,) * len(keys_of(game)),
            random_keys=sticky_keys,
        )
        for game in _PROCGEN
    }
    | {  # many short levels, smooth and with their backgrounds, for a general world
        f"scenic-{game}": Simulator(
            functools.partial(Procgen, game, backgrounds=True, size=64),
            25,
            (1,) * (6 if game == "coinrun" else 7),
        )
        for game in _PROCGEN
    }
)
SIMULATORS |= {game: SIMULATORS[f"procgen-{game}"] for game in ("bigfish", "miner")}
SIMULATORS["jumper"] = Simulator(
    functools.partial(Procgen, "jumper", backgrounds=True, size=64), 300, (1, 2, 2, 1, 0, 3, 3)
)
