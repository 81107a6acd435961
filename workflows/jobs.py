"""A job is the part of a workflow that needs the model, cut off so that it can run elsewhere.

It holds only arrays and plain values, as it may be pickled and sent to a GPU's worker process.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from models.world import World
from utils.progress import Report, silent

# Estimates, on the safe side: a GPU call that runs over its time is aborted.
_SECONDS_PER_MEGAPIXEL = 0.1
SECONDS_PER_STEP = 0.04


class Job(Protocol):
    def __call__(self, world: World, report: Report) -> Any: ...

    def gpu_seconds(self) -> float: ...


class Done(NamedTuple):
    result: Any
    device: str
    note: str = ""  # why it did not run where the user would expect


Runner = Callable[[World, Job], Done]


def run_here(world: World, job: Job, report: Report = silent) -> Done:
    return Done(job(world, report), world.device.type)


def frames_cost(frames: np.ndarray) -> float:
    return frames.size / 3e6 * _SECONDS_PER_MEGAPIXEL
