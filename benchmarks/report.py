"""What every benchmark gives: figures, each beside its baseline."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    figure: str
    measured: str
    baseline: str


class Options(NamedTuple):
    clips: Path | None  # a folder of real gameplay, which is not ours to ship
    out: Path  # for pictures, and for worlds that take long to train

    def real_clips(self) -> list[Path]:
        return sorted(self.clips.iterdir()) if self.clips else []


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began
