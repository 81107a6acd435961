"""Any Gymnasium environment with pixels, behind our environment protocol."""

import ast
import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from datasets.importing.pixels import DARK, PixelFormat
from utils.environment import Restart, Step
from utils.errors import WorldletError, cause, quoted
from utils.frames import resize_frame

PREFIX = "gym:"
_ATARI_FPS, _ATARI_SKIP = 60, 4
_SMALLEST = 16  # pixels; a smaller observation is no picture
_TRIAL_STEPS = 32


class GymGame:
    """Its pixels are the first picture in the observation, and else what `render()` gives.

    `arguments` are the environment's own.
    """

    def __init__(
        self, name: str, seed: int, size: int, arguments: Mapping[str, Any] | None = None
    ) -> None:
        from datasets.simulators.choices import choices_of  # Gymnasium is slow to import

        self._name, self._size, self._seed = name, size, seed
        with self._explained():
            self._env, self.fps = _make(name, size, dict(arguments or {}))
            self.actions, self._choices, self.note = choices_of(name, self._env)
            self._pixels = self._find_pixels()
        self._begun = False

    def reset(self) -> np.ndarray:
        with self._explained():
            observation = self._env.reset(seed=None if self._begun else self._seed)[0]
            self._begun = True
            return self._frame(observation)

    def step(self, action: int) -> Step:
        with self._explained():
            observation, reward, ended, truncated, _ = self._env.step(self._choices[action])
            if not np.isfinite(reward):
                raise WorldletError(f"{self._name} gave the reward {reward}.")
            if ended or truncated:
                return (Step if ended else Restart)(self.reset(), float(reward), True)
            return Step(self._frame(observation), float(reward))

    def _frame(self, observation: Any) -> np.ndarray:
        return resize_frame(self._pixels(observation), self._size, self._size)

    def _find_pixels(self) -> Callable[[Any], np.ndarray]:
        """From a few steps of trial, as only those tell a stack of frames from colours, and a grid
        of codes from a picture.
        """
        env, renders = self._env, self._env.render_mode == "rgb_array"
        seen = [_arrays(env.reset(seed=self._seed)[0])]
        for action in itertools.islice(itertools.cycle(self._choices), _TRIAL_STEPS):
            observation, _, ended, truncated, _ = env.step(action)
            seen.append(_arrays(observation))
            if ended or truncated:
                seen.append(_arrays(env.reset()[0]))
        for number, rows in enumerate(zip(*seen, strict=False)):
            with contextlib.suppress(WorldletError):
                to_rgb = PixelFormat(self._name, rows)
                lit = max(to_rgb(row).max() for row in rows) > DARK
                if min(to_rgb.size) >= _SMALLEST and (lit or not renders):
                    self.note += " Its frames are all but black." * (not lit)
                    return lambda observation: to_rgb(_arrays(observation)[number])
        if not renders or (picture := env.render()) is None:
            raise WorldletError(f"{self._name} gives no pixels, as observations or from render().")
        to_rgb = PixelFormat(self._name, [np.asarray(picture)])
        return lambda _: to_rgb(np.asarray(env.render()))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except WorldletError:
            raise
        except Exception as error:  # it is anybody's code
            raise WorldletError(
                f"Gymnasium cannot run {quoted(self._name)}: {cause(error)}"
            ) from error


def parse_arguments(texts: Sequence[str]) -> dict[str, Any]:
    """From NAME=VALUE. A value is a Python literal, or true or false, or else text."""
    arguments = {}
    for text in texts:
        name, sign, value = text.partition("=")
        if not (sign and name.isidentifier()):
            raise WorldletError(f"--env takes NAME=VALUE, not {quoted(text)}.")
        try:
            arguments[name] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            arguments[name] = {"true": True, "false": False}.get(value.lower(), value)
    return arguments


def _arrays(observation: Any) -> list[np.ndarray]:
    """The leaves of a Dict or a Tuple. Colours come before depth."""
    if isinstance(observation, Mapping):
        observation = tuple(observation.values())
    if not isinstance(observation, tuple):
        return [np.array(observation)]  # a copy: some environments draw into one buffer
    leaves = [array for part in observation for array in _arrays(part)]
    return sorted(leaves, key=lambda array: 3 not in array.shape)


def _make(name: str, size: int, arguments: dict[str, Any]) -> tuple[Any, float]:
    """The environment, and its steps a second."""
    import gymnasium

    try:
        import ale_py  # it registers its games

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    except ImportError:
        if name.startswith("ALE/") or "NoFrameskip" in name:
            raise WorldletError(f"{name} needs the Atari games: pip install ale-py") from None
    env = gymnasium.make(name, **arguments)
    if hasattr(env.unwrapped, "ale"):
        # The usual preprocessing: the maximum of a step's last two frames shows what flickers.
        skip = arguments.pop("frameskip", _ATARI_SKIP)
        arguments.setdefault("repeat_action_probability", 0.0)
        env = gymnasium.make(name, **arguments, frameskip=1)
        noops = 30 * (env.unwrapped.get_action_meanings()[0] == "NOOP")  # type: ignore[attr-defined]
        preprocessed = gymnasium.wrappers.AtariPreprocessing(
            env, noops, skip, size, grayscale_obs=False
        )
        return preprocessed, _ATARI_FPS / skip
    if "rgb_array" in env.metadata.get("render_modes", ()) and not env.render_mode:
        env.close()
        env = gymnasium.make(name, **arguments, render_mode="rgb_array")
    return env, float(env.metadata.get("render_fps") or 15)
