"""The frames a second that the dynamics trains on with CUDA, with and without a CUDA graph."""

import dataclasses
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.report import Options, Row
from datasets import open_footage
from training.data import gather, join, load
from training.distributed import Distributed
from training.init import first_world
from training.loop import Budget, Stage, fit
from training.settings import BATCHES, GPU_BATCH_FACTOR, Settings
from training.stages import dynamics_stage

WARM_UP, TIMED = 80, 200  # steps


def steps_a_second(stage: Stage, ranks: Distributed) -> float:
    """Of the pool alone, as at the end of a run. Both ends wait for the device, as SOAP does."""
    times: list[float] = []
    late = dataclasses.replace(stage, draw=lambda rng, _: stage.draw(rng, 1))
    with tempfile.TemporaryDirectory() as folder:
        budget, path = Budget(WARM_UP + TIMED), Path(folder) / "checkpoint"
        fit(late, budget, ranks, path, report=lambda *_: times.append(time.monotonic()))
    return TIMED / (times[-1] - times[WARM_UP])


def measure(options: Options) -> Iterator[Row]:
    if not torch.cuda.is_available():
        yield Row("training on a GPU", "not measured: torch finds none", "")
        return
    ranks, data = (
        Distributed(torch.device("cuda")),
        gather([open_footage("coinrun")], Settings(), None),
    )
    world, batch = first_world(data, Settings(), None, ""), BATCHES["dynamics"] * GPU_BATCH_FACTOR
    groups = join([load(world, data, *piece) for piece in data.pieces()], data, ranks.device)
    world.networks.to(ranks.device)
    stage = dynamics_stage(world, groups, batch)
    plain, replayed = (
        batch * steps_a_second(dataclasses.replace(stage, replayable=each), ranks)
        for each in (False, True)
    )
    name = f"the dynamics trains, on {torch.cuda.get_device_name()}"
    yield Row(name, f"{replayed:,.0f} frames/s", f"{plain:,.0f} without a graph")
