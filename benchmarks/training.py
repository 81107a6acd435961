"""Training's wait for data, and its memory on footage of two lengths."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.processes import alone
from benchmarks.report import Options, Row
from datasets import Footage, open_footage
from datasets.cache import Facts, write_cache
from training.settings import Settings
from workflows.train import train

STEPS = 160


def repeated(footage: Footage, path: Path, times: int) -> Path:
    count, keys = len(footage), np.resize(footage.actions, len(footage))  # type: ignore[arg-type]
    cuts = [lap * count + cut for lap in range(times) for cut in (0, *footage.cuts)][1:]
    facts = Facts(
        footage.fps, cuts, actions=np.tile(keys, times)[:-1], action_names=footage.action_names
    )
    with write_cache(path, facts) as cache:
        for _ in range(times):
            for frame in footage.in_order(range(count)):
                cache.add(frame)
    return path


def waiting(path: Path) -> float:
    summary = train([path], path.with_suffix(""), Settings(steps=STEPS, model="small")) or {}
    return float(summary["waiting_for_data"])


def measure(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        short, long = (
            alone(waiting, repeated(open_footage("coinrun"), Path(folder) / f"{times}.h5", times))
            for times in (1, 10)
        )
    yield Row(
        "waiting for data, 100,000 frames", f"{long.result:.1%}", f"{short.result:.1%} on 10,000"
    )
    yield Row(
        "memory, 100,000 frames", f"{long.megabytes:.0f} MB", f"{short.megabytes:.0f} MB on 10,000"
    )
