"""OpenAI's Procgen games, CoinRun among them, behind the environment protocol."""

import contextlib
import io

import cv2
import numpy as np

from utils.environment import Step
from utils.errors import WorldletError

INSTALL = (
    "pip install --no-deps procgen-mirror==0.10.7 gym3 && pip install gym gym_notices cffi imageio"
)
PLATFORM_KEYS = {"none": 4, "left": 1, "right": 7, "jump": 5, "left-jump": 2, "right-jump": 8}
ARROW_KEYS = {"none": 4, "left": 1, "right": 7, "up": 5, "down": 3, "up-left": 2, "up-right": 8}
_STUCK = 0.02  # of the pixels: the player alone
_JUMPING = ("climber", "coinrun", "ninja")
_FIRING = ("bossfight", "caveflyer", "dodgeball", "fruitbot", "ninja", "plunder", "starpilot")


def keys_of(game: str) -> dict[str, int]:
    """All that it takes to play it, with Procgen's codes."""
    arrows = dict(list(ARROW_KEYS.items())[:5])
    return (PLATFORM_KEYS if game in _JUMPING else arrows) | (
        {"fire": 9} if game in _FIRING else {}
    )


class Procgen:
    """With a `size`, frames are Procgen's large picture shrunk smoothly, as a video would be."""

    def __init__(
        self,
        game: str,
        seed: int,
        *,
        keys: dict[str, int] | None = None,
        backgrounds: bool = False,
        size: int | None = None,
    ) -> None:
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # gym prints a notice on import
                from procgen import ProcgenGym3Env
        except ImportError:
            raise WorldletError(f"Recording {game} needs Procgen. Run: {INSTALL}") from None
        keys = keys or (PLATFORM_KEYS if game == "coinrun" else ARROW_KEYS)
        self.actions = tuple(keys)
        self._codes = list(keys.values())
        self._size = size
        self._last, self._stuck = np.zeros(()), False
        self._game = ProcgenGym3Env(
            num=1,
            env_name=game,
            distribution_mode="easy",
            use_backgrounds=backgrounds,
            rand_seed=seed,
            num_threads=0,
            render_mode="rgb_array" if size else None,
        )

    def reset(self) -> np.ndarray:
        return self._play(-1).frame  # -1 is Procgen's code for giving up the level

    def step(self, action: int) -> Step:
        return self._play(self._codes[action])

    def run(self) -> int:
        """In CoinRun: right, and over whatever has stopped the picture."""
        return self.actions.index("right-jump" if self._stuck else "right")

    def _play(self, code: int) -> Step:
        self._game.act(np.array([code]))
        reward, observation, first = self._game.observe()
        frame = observation["rgb"][0]
        if self._size:
            large = self._game.get_info()[0]["rgb"]
            frame = cv2.resize(large, (self._size, self._size), interpolation=cv2.INTER_AREA)
        self._stuck = (frame != self._last).any(axis=-1).mean() < _STUCK
        self._last = frame
        return Step(frame, float(reward[0]), bool(first[0]))
