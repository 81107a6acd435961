"""The part of making a world that wants a GPU.

It may run in another process, so it shows its progress, and is stopped, through files.
"""

import contextlib
import contextvars
import functools
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from evaluation.card import step_counts
from models.world import World
from training.data import TrainingSet
from training.distributed import Distributed
from training.folder import RunFolder
from training.init import first_world
from training.settings import Settings
from training.train import Run
from utils.devices import choose_device, describe_device, usable_cores
from utils.errors import WorldletError
from utils.files import write_text
from utils.progress import Report, silent, throttled
from utils.subprocesses import Result, run_apart

RUN, RECORD = "run", "training.txt"
_PROGRESS, _STOP = "progress.txt", "stop"


@dataclass(frozen=True)
class Training:
    """It holds paths and plain values, so that it can be pickled."""

    data: TrainingSet
    settings: Settings
    folder: Path  # the world to start from is in `start`, and the result goes into `trained`

    @property
    def seconds(self) -> float:
        return 60 * (self.settings.minutes or 0)

    @property
    def began(self) -> bool:
        return (self.folder / _PROGRESS).exists()

    def stop(self) -> None:
        """It then ends with what it has learned so far."""
        write_text(self.folder / _STOP, "")

    def run(self) -> None:
        began, ranks = time.monotonic(), Distributed(choose_device())
        start = World.from_pretrained(self.folder / "start")
        world = first_world(self.data, self.settings, start, "")
        shutil.rmtree(self.folder / RUN, ignore_errors=True)  # of a GPU call that was cut short
        folder, stopped = RunFolder(self.folder / RUN, ranks, resume=False), self.folder / _STOP

        def report(doing: str, share: float | None) -> None:
            share = (time.monotonic() - began) / self.seconds
            with contextlib.suppress(WorldletError):  # no training is lost for its progress bar
                write_text(self.folder / _PROGRESS, f"{share} {doing}")

        run = Run(self.settings, folder, ranks, began, throttled(report), cut_short=stopped.exists)
        stages = run.train(world, self.data)
        world.save(self.folder / "trained")
        spent = f"{self.seconds:.0f}"
        if stopped.exists():
            spent = f"It was stopped after {time.monotonic() - began:.0f}"
        steps = step_counts({name: stage.step for name, stage in stages.items()})
        write_text(
            self.folder / RECORD, f"{spent} seconds on {describe_device(ranks.device)}. {steps}"
        )

    def watch(self, run: Callable[["Training"], Result], report: Report) -> Result:
        """Passes on the progress of `run`. If `report` raises, the training is stopped."""
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(contextvars.copy_context().run, run, self)
            told = "0 Starting"
            try:
                while not wait([running], 0.25).done:
                    with contextlib.suppress(OSError):  # it is not there yet, or is being replaced
                        told = (self.folder / _PROGRESS).read_text("utf-8")
                    share, doing = told.split(" ", 1)
                    report(doing, float(share))
            except BaseException:
                self.stop()
                raise
        return running.result()


def train_apart(training: Training) -> None:
    """On the CPU, at a lower priority than everything else on the machine."""
    run_apart(
        functools.partial(_run, training),
        silent,
        stopped="The training was stopped, perhaps for want of memory. Try again.",
        threads=min(usable_cores(), 8),
        low_priority=True,
    )


def _run(training: Training, _: Report) -> None:
    training.run()
