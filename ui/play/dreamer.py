"""Steps a dream in a process of its own.

A step is a thousand small operations, so threads of one process would spend their time waiting
for Python's lock.
"""

import collections
import functools
import threading

import numpy as np

from models.environment import DreamEnvironment
from models.world import Dream, World
from utils.environment import Step
from utils.progress import Report
from utils.subprocesses import Worker

_STOPPED = "The dream was stopped, perhaps for want of memory. Press Start to go on."
_dream: Dream  # in the child


class Dreamer:
    """Holds one dream at a time. Its process starts when it is first needed."""

    def __init__(self) -> None:
        self.lock, self._waking = threading.Lock(), threading.Lock()
        self._worker: Worker | None = None
        self._dream: Dream | None = None  # as it was handed over

    def wake(self) -> Worker:
        with self._waking:
            if not (self._worker and self._worker.alive):
                self._worker, self._dream = Worker(preload=__name__), None
            return self._worker

    def holds(self, dream: Dream) -> bool:
        self.wake()
        return dream is self._dream

    def take(self, dream: Dream) -> None:
        self.wake().run(functools.partial(_take, dream), stopped=_STOPPED)
        self._dream = dream

    def step(self, action: int, temperature: float | None) -> Step:
        assert self._worker
        return self._worker.run(functools.partial(_step, action, temperature), stopped=_STOPPED)


class MovableDream(DreamEnvironment):
    """Runs in its `dreamer`, if it has one. In a new place, it goes on from its last frames."""

    def __init__(
        self, world: World, context: np.ndarray, past_actions: np.ndarray | None, *, seed: int
    ) -> None:
        past = world.infer_actions(context) if past_actions is None else past_actions
        super().__init__(world, context, past, seed=seed)
        self.dreamer: Dreamer | None = None
        self._stepped_in: Dreamer | None = None
        self._frames = collections.deque(context, len(context))
        self._actions = collections.deque(past, len(past))

    def step(self, action: int) -> Step:
        if dreamer := self.dreamer:
            with dreamer.lock:
                if not dreamer.holds(self._dream):
                    dreamer.take(self._from_here())
                step = dreamer.step(action, self.temperature)
        else:
            dream = self._from_here() if self._stepped_in else self._dream
            step = _step_of(dream, action, self.temperature)
        self._stepped_in = dreamer
        self._frames.append(step.frame)
        self._actions.append(action)
        return step

    def _from_here(self) -> Dream:
        self._context, self._past = np.stack(self._frames), np.array(self._actions)
        self.reset()
        return self._dream


def _take(dream: Dream, _: Report) -> None:
    global _dream
    _dream = dream


def _step(action: int, temperature: float | None, _: Report) -> Step:
    return _step_of(_dream, action, temperature)


def _step_of(dream: Dream, action: int, temperature: float | None) -> Step:
    return Step(dream.step(action, temperature=temperature), dream.reward, dream.ended)
