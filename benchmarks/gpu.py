"""Training and dreaming on a CUDA GPU, at each size. `make test-gpu` runs it."""

import dataclasses
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.report import Options, Row, seconds
from datasets import open_footage
from models import World
from training.data import gather, join, load
from training.distributed import Distributed
from training.init import first_world
from training.loop import Budget, Stage, fit
from training.settings import BATCHES, GPU_BATCH_FACTOR, Settings
from training.sizing import sized, timer_on
from training.stages import dynamics_stage

WARM_UP, TIMED = 40, 80  # steps
DREAMS = 256


def steps_a_second(stage: Stage, ranks: Distributed) -> float:
    """Of the pool alone, as at the end of a run. Both ends wait for the device, as SOAP does."""
    times: list[float] = []
    late = dataclasses.replace(stage, draw=lambda rng, _: stage.draw(rng, 1))
    with tempfile.TemporaryDirectory() as folder:
        budget, path = Budget(WARM_UP + TIMED), Path(folder) / "checkpoint"
        fit(late, budget, ranks, path, report=lambda *_: times.append(time.monotonic()))
    return TIMED / (times[-1] - times[WARM_UP])


def frames_dreamed(world: World, count: int) -> float:
    dream = world.start(world.starts[np.zeros(count, int)])
    return count / float(np.median([seconds(lambda: dream.step(0)) for _ in range(20)]))


def rows(device: torch.device, name: str) -> Iterator[Row]:
    ranks, data = Distributed(device), gather([open_footage("coinrun")], Settings(), None)
    batch = BATCHES["dynamics"] * GPU_BATCH_FACTOR
    for model in ("small", "medium"):
        world = first_world(data, Settings(model=model), None, "")
        groups = join([load(world, data, *piece) for piece in data.pieces()], data, device)
        world.networks.to(device)
        stage = dynamics_stage(world, groups, batch)
        plain, replayed = (
            batch * steps_a_second(dataclasses.replace(stage, replayable=each), ranks)
            for each in (False, device.type == "cuda")
        )
        trained = f"{replayed:,.0f} frames/s", f"{plain:,.0f} without a graph"
        yield Row(f"{name}: `{model}` trains", *trained)
        many, one = (frames_dreamed(world, count) for count in (DREAMS, 1))
        yield Row(f"{name}: {DREAMS} dreams of it", f"{many:,.0f} frames/s", f"{one:,.0f} for one")
    chosen = sized(Settings(minutes=60), timer_on(device, *world.config.frame_shapes[0]))
    yield Row(f"{name}: for an hour, `train` picks", f"`{chosen.model}`, batch {chosen.batch}", "")


def measure(options: Options) -> Iterator[Row]:
    if torch.cuda.is_available():
        name = f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
        yield from rows(torch.device("cuda"), name)
    else:
        yield Row("a GPU", "not measured: torch finds none", "")
