"""Training's wait for data, and its memory on footage of two lengths.

python -m benchmarks.training
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.processes import alone
from benchmarks.report import table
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
    summary = train([path], path.with_suffix(""), Settings(steps=STEPS)) or {}
    return float(summary["waiting_for_data"])


def main() -> None:
    coinrun, rows = open_footage("coinrun"), []
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            seconds, megabytes, share = alone(
                waiting, repeated(coinrun, Path(folder) / f"{times}.h5", times)
            )
            rows.append(
                (f"{times * len(coinrun):,}", f"{seconds:.0f}", f"{share:.1%}", f"{megabytes:.0f}")
            )
    table(
        ["frames", f"seconds for {STEPS} steps", "waiting for data", "MB beyond the imports"], rows
    )


if __name__ == "__main__":
    main()
