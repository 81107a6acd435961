"""A dream's step on one thread, in products of two float32 1024×1024 matrices; and its memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.processes import alone
from benchmarks.report import Options, Row, seconds
from datasets import open_footage
from models import World
from models.storage import shipped_worlds
from utils.environment import held_keys
from workflows.rollout import Rollout

TINYWORLDS_STEP = 170  # products, at its published size


def step_cost(name: str) -> tuple[float, float]:
    """The mean seconds of a step, decoding included, and of a product, measured in turns."""
    torch.set_num_threads(1)
    world, matrix = World.from_pretrained(name), torch.randn(1024, 1024)
    dream, keys = world.start(world.starts[0]), held_keys([1] * len(world.actions), 0)
    turns = [
        (seconds(lambda: dream.step(next(keys))), seconds(lambda: matrix @ matrix))
        for _ in range(130)
    ]
    step, product = np.mean(turns[30:], axis=0)
    return step, product


def long_rollout(frames: int) -> None:
    torch.set_num_threads(1)
    world, footage = World.from_pretrained("paddles"), open_footage("paddles")
    with tempfile.TemporaryDirectory() as folder:
        Rollout(world, footage, num_frames=frames, actions="random").save(Path(folder) / "a.npz")


def measure(options: Options) -> Iterator[Row]:
    for name in shipped_worlds():
        step, product = step_cost(name)
        measured = f"{1000 * step:.1f} ms, {step / product:.2f} products"
        yield Row(
            f"{name}: a step",
            measured,
            f"{TINYWORLDS_STEP * product / step:.0f} times TinyWorlds' speed",
        )
    short, long = (alone(long_rollout, frames).megabytes for frames in (1000, 10_000))
    yield Row("memory of a rollout of 10,000 steps", f"{long:.0f} MB", f"{short:.0f} MB for 1,000")
