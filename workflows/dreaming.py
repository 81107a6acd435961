"""The model's part of a rollout: actions in, dreamed frames out."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models.world import World
from utils.progress import Report
from workflows.jobs import SECONDS_PER_STEP, frames_cost
from workflows.script import Script

HELD_STEPS = 3  # how long each action is held in the comparison of all actions
_CHUNK = 128


class Dreamed(NamedTuple):
    frame: np.ndarray
    action: int  # the one that led into it
    inferred: int | None  # what the world takes the real action to be, while there is real footage
    reward: float = 0
    sources: np.ndarray | None = None  # of its pixels, in the last step
    flow: np.ndarray | None = None


@dataclass(frozen=True)
class Dreaming:
    """`read(a, b)` gives real frames a to b: first the context, then the truth."""

    read: Callable[[int, int], np.ndarray]
    real_frames: int
    recorded: np.ndarray | None  # the actions between the real frames
    script: Script | None
    count: int
    every: int  # steps per frame that is shown
    seed: int

    @property
    def action_source(self) -> str:
        if self.script is None:
            return "inferred" if self.recorded is None else "recorded"
        return "script" if self.script.runs else "random"

    def frames(self, world: World, *, inside: bool = False) -> Iterator[Dreamed]:
        """Past the end of the real footage, its last action is held."""
        past = world.context_length - 1
        inferred = self._inferred(world)
        before = self._past_actions(world, inferred)
        dream = world.start(self.read(0, past + 1), past_actions=before, seed=self.seed)
        scripted, action = iter(self.script or ()), int(before[-1]) if past else 0
        for number in range(self.count):
            action, reward = next(scripted, action), 0.0
            for step in range(past + number * self.every, past + (number + 1) * self.every):
                guess = next(inferred, None)
                if self.script is None and guess is not None:
                    action = guess if self.recorded is None else int(self.recorded[step])
                frame, reward = dream.step(action), reward + dream.reward
            looked = (dream.sources(), dream.flow()) if inside else ()
            yield Dreamed(frame, action, guess, reward, *looked)

    def under_every_action(self, world: World) -> np.ndarray:
        """[actions, H, W, 3], dreamed in one batch."""
        count = len(world.actions)
        contexts = self.read(0, world.context_length)[None].repeat(count, axis=0)
        held = np.arange(count)[:, None].repeat(HELD_STEPS, axis=1)
        before = self._past_actions(world, self._inferred(world))
        return world.rollout(contexts, held, past_actions=before, seed=self.seed)[:, -1]

    def _past_actions(self, world: World, inferred: Iterator[int]) -> np.ndarray:
        guessed = np.array(list(itertools.islice(inferred, world.context_length - 1)), np.int64)
        return guessed if self.recorded is None else self.recorded[: len(guessed)]

    def _inferred(self, world: World) -> Iterator[int]:
        for start in range(0, self.real_frames - 1, _CHUNK):
            lead = min(start, 1)  # an action is read from the step before it too
            frames = self.read(start - lead, min(start + _CHUNK + 1, self.real_frames))
            yield from world.infer_actions(frames)[lead:].tolist()


@dataclass(frozen=True)
class InMemory:
    """A `read` that can be pickled."""

    frames: np.ndarray

    def __call__(self, start: int, stop: int) -> np.ndarray:
        return self.frames[start:stop]


@dataclass(frozen=True)
class WholeDream:
    """A job: all frames at once. To `explain`, also their sources, and one under every action."""

    dreaming: Dreaming
    explain: bool

    def __call__(self, world: World, report: Report) -> tuple[list[Dreamed], np.ndarray | None]:
        frames = []
        for frame in self.dreaming.frames(world, inside=self.explain):
            frames.append(frame)
            report("Dreaming", len(frames) / self.dreaming.count)
        return frames, self.dreaming.under_every_action(world) if self.explain else None

    def gpu_seconds(self) -> float:
        dreaming = self.dreaming
        steps = dreaming.count * dreaming.every + (2 * dreaming.count + HELD_STEPS) * self.explain
        # Motion is measured on the CPU, and costs far more a frame than encoding does.
        return steps * SECONDS_PER_STEP + 10 * frames_cost(dreaming.read(0, dreaming.real_frames))
