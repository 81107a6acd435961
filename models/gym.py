"""Dreams as Gymnasium environments. Importing this registers `worldlet/Dream-v0`."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from models.config import check_temperature
from models.world import Dream, World
from utils.errors import WorldletError, quoted, whole_number

WorldOrName = World | str | os.PathLike[str]
Info = dict[str, Any]
EPISODE_STEPS = 500
_UNSET: Any = object()

# AsyncVectorEnv forks once it has made a dream, and a fork's OpenMP would wait for lost threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class DreamVectorEnv(VectorEnv):
    """`num_envs` dreams that step as one batch.

    An episode begins at one of the `starts`, real clips [clips, frames, H, W, 3] that are the
    world's own by default. It ends when the dream says so, and is truncated after
    `max_episode_steps`, or `max_steps` for short. A row that is over begins anew at the next step;
    `reset(options={"reset_mask": rows})` restarts any rows at once.
    """

    def __init__(
        self,
        world: WorldOrName = "builtin:paddles",
        num_envs: int = 1,
        *,
        starts: np.ndarray | None = None,
        max_episode_steps: int | None = EPISODE_STEPS,
        max_steps: int | None = _UNSET,
        temperature: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.world = world = world if isinstance(world, World) else World.from_pretrained(world)
        self.num_envs, self.render_mode = whole_number("num_envs", num_envs, 1), render_mode
        if render_mode not in (None, "rgb_array"):
            raise WorldletError(
                f"render_mode must be rgb_array or None, not {quoted(render_mode)}."
            )
        self._starts = world.starts if starts is None else np.asarray(starts)
        if self._starts.ndim != 5 or not len(self._starts):
            raise WorldletError("A dream needs starts: uint8 [clips, frames, height, width, 3].")
        limit = max_episode_steps if max_steps is _UNSET else max_steps
        self._limit = np.inf if limit in (None, -1) else whole_number("max_steps", limit, 1)
        self._temperature = None if temperature is None else check_temperature(temperature)
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": world.fps or 15,
            "autoreset_mode": AutoresetMode.NEXT_STEP,
        }
        self.single_observation_space = spaces.Box(0, 255, self._starts.shape[2:], np.uint8)
        self.single_action_space = spaces.Discrete(len(world.actions))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._dream: Dream | None = None
        self._frames = np.zeros((self.num_envs, *self._starts.shape[2:]), np.uint8)
        self._ages, self._over = np.zeros(self.num_envs, int), np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        if seed is not None:  # the rows share a generator, so a seed for each makes one for all
            self.np_random = np.random.default_rng(seed)
        rows = np.asarray((options or {}).get("reset_mask", [True] * self.num_envs))
        if rows.shape != (self.num_envs,) or rows.dtype != bool or not (self._dream or rows.all()):
            raise WorldletError(f"reset_mask must be {self.num_envs} booleans, after a full reset.")
        self._restart(rows)
        return self._frames.copy(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if not self._dream:
            raise WorldletError("Call reset() before step().")
        self._frames = self._dream.step(actions, temperature=self._temperature)
        self._ages += 1
        going = ~self._over
        rewards, ended = self._dream.reward * going, self._dream.ended & going
        self._restart(~going)
        truncated = (self._ages >= self._limit) & ~ended
        self._over = ended | truncated
        return self._frames.copy(), rewards, ended, truncated, {}

    def render(self) -> Any:
        return tuple(self._frames.copy()) if self.render_mode else None

    def _restart(self, rows: np.ndarray) -> None:
        if not rows.any():
            return
        clips = self._starts[self.np_random.integers(len(self._starts), size=rows.sum())]
        fresh = self.world.start(clips, seed=int(self.np_random.integers(2**31)))
        if self._dream is None or rows.all():
            self._dream = fresh
        else:
            self._dream.replace(rows, fresh)
        self._frames[rows], self._ages[rows], self._over[rows] = clips[:, -1], 0, False


class DreamEnv(gymnasium.Env):
    """One dream. It takes the options of `DreamVectorEnv`."""

    metadata: ClassVar[Info] = {"render_modes": ["rgb_array"], "render_fps": 15}  # type: ignore[misc]

    def __init__(self, world: WorldOrName = "builtin:paddles", **options: Any) -> None:
        self._batch = batch = DreamVectorEnv(world, 1, **options)
        self.world, self.render_mode = batch.world, batch.render_mode
        self.metadata = self.metadata | {"render_fps": batch.metadata["render_fps"]}  # type: ignore[misc]
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return self._batch.reset()[0][0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        frames, rewards, ended, truncated, info = self._batch.step(action)
        return frames[0], float(rewards[0]), bool(ended[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return self._batch.render()[0] if self.render_mode else None

    def get_action_meanings(self) -> list[str]:
        return self.world.actions


def registered_dream(**options: Any) -> DreamEnv:
    """`gymnasium.make` wraps it in a time limit of its own, which `max_steps` cannot lift."""
    limit = options.get("max_steps", EPISODE_STEPS)
    if limit is None or whole_number("max_steps", limit, 1) > EPISODE_STEPS:
        raise WorldletError(
            f"For over {EPISODE_STEPS} steps, give gymnasium.make max_episode_steps: -1 for none."
        )
    return DreamEnv(max_episode_steps=None, **options)


registered_dream.metadata = DreamEnv.metadata  # type: ignore[attr-defined]
gymnasium.register(
    "worldlet/Dream-v0",
    f"{__name__}:registered_dream",
    max_episode_steps=EPISODE_STEPS,
    vector_entry_point=f"{__name__}:DreamVectorEnv",
)
