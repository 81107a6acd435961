"""A step of a TinyWorlds world of the published size, with random weights, on one thread."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.report import Options, Row, seconds
from datasets import open_footage
from models import World
from models.readers.tinyworlds.world import TinyDream
from tests.rigs.tinyworlds import PUBLISHED, write_checkpoints


def measure(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        world = World.from_pretrained(write_checkpoints(Path(folder), **PUBLISHED))
    kept, plain = (world.start(open_footage("coinrun")[9000:9004]) for _ in range(2))
    assert isinstance(plain, TinyDream)
    plain.plain = True
    alike = np.mean(kept.step(0) == plain.step(0))
    turns = [(seconds(lambda: kept.step(1)), seconds(lambda: plain.step(1))) for _ in range(15)]
    quick, slow = map(statistics.median, zip(*turns, strict=True))
    measured = f"{quick:.2f} s, {slow / quick:.2f} times as fast; {alike:.0%} of pixels equal"
    yield Row("a step, keeping the context's work", measured, f"{slow:.2f} s recomputing the clip")
