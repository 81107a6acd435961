"""Any Gymnasium environment with discrete actions, behind our environment protocol."""

from typing import Any

import numpy as np

from datasets.cache import MAX_ACTIONS
from utils.environment import Restart, Step
from utils.errors import WorldletError, cause, quoted
from utils.frames import resize_frame

PREFIX = "gym:"
_ATARI_FPS = 60


class GymGame:
    """Its pixels are the observation if that is a picture, and else what `render()` gives."""

    def __init__(self, name: str, seed: int, size: int) -> None:
        self._name, self._size, self._env = name, size, _make(name)
        self._seed: int | None = seed
        space, game = self._env.action_space, self._env.unwrapped
        if type(space).__name__ != "Discrete" or space.n > MAX_ACTIONS:
            kind = "continuous actions" if type(space).__name__ == "Box" else "the actions"
            raise WorldletError(
                f"{name} has {kind} {quoted(space)}. A world needs one Discrete choice of at most "
                f"{MAX_ACTIONS}."
            )
        names = game.get_action_meanings() if hasattr(game, "get_action_meanings") else ()
        self.actions = tuple(map(str, names if len(set(names)) == space.n else range(space.n)))
        self.fps = float(self._env.metadata.get("render_fps") or 15)
        if hasattr(game, "ale"):
            self.fps = _ATARI_FPS / float(np.mean(self._env.spec.kwargs.get("frameskip", 4)))

    def reset(self) -> np.ndarray:
        observation, self._seed = self._env.reset(seed=self._seed)[0], None
        return self._frame(observation)

    def step(self, action: int) -> Step:
        observation, reward, ended, truncated, _ = self._env.step(
            self._env.action_space.start + action
        )
        if not np.isfinite(reward):
            raise WorldletError(f"{self._name} gave the reward {reward}.")
        if ended or truncated:
            return (Step if ended else Restart)(self.reset(), float(reward), True)
        return Step(self._frame(observation), float(reward))

    def _frame(self, observation: Any) -> np.ndarray:
        pixels = (
            observation if _is_picture(observation) else _explained(self._name, self._env.render)
        )
        if not _is_picture(pixels):
            raise WorldletError(f"{self._name} gives no pixels, as observations or from render().")
        pixels = np.atleast_3d(pixels)
        pixels = np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        return resize_frame(pixels, self._size, self._size)


def _is_picture(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype != np.uint8 or value.ndim < 2:
        return False
    return value.shape[2:] in ((), (1,), (3,)) and min(value.shape[:2]) >= 16


def _make(name: str) -> Any:
    import gymnasium

    try:
        import ale_py  # it registers its games

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    except ImportError:
        if name.startswith("ALE/") or "NoFrameskip" in name:
            raise WorldletError(f"{name} needs the Atari games: pip install ale-py") from None
    return _explained(name, lambda: gymnasium.make(name, render_mode="rgb_array"))


def _explained(name: str, call: Any) -> Any:
    import gymnasium

    try:
        return call()
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise WorldletError(f"Gymnasium cannot run {quoted(name)}: {cause(error)}") from error
