"""A short `train` from another world, as a job that never gives a worse one.

It may run in another process, so it shows its progress, and is stopped, through files. Run again
in the same folder, it goes on where it was cut off.
"""

import contextlib
import contextvars
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from datasets.footage import Footage
from evaluation.evaluate import CONTROL_STEP, Effort
from evaluation.verdict import headline
from models.world import World
from training.data import gather
from training.settings import Settings
from utils.devices import usable_cores
from utils.errors import WorldletError
from utils.files import write_text
from utils.names import short_name
from utils.progress import Report, silent, throttled
from utils.subprocesses import Result, run_apart
from workflows.train import train

EFFORT = Effort(windows=24, long_dreams=0, last_step=CONTROL_STEP, late_dreams=4)
PROGRESS, STOP = "progress.txt", "stop"
_COMMAND = "the Your game tab, or /create_world"

Summary = dict[str, Any]


class Adaptation:
    """Making one reads and checks the footage, which needs no GPU. It can then be pickled.

    The world is written into `out`. Without `labels`, recorded keys are not used.
    """

    def __init__(
        self,
        footage: Footage,
        start: World,
        folder: Path,
        *,
        seconds: float,
        seed: int = 0,
        labels: bool = False,
        report: Report = silent,
    ) -> None:
        start.require("be trained further")
        self.settings = Settings(
            minutes=seconds / 60, start=str(start.place), labels=labels, seed=seed, scored=False
        )
        report("Studying how the game moves", 0)
        self.data = gather([footage.prepare(report)], self.settings, start)
        self.footage, self.seconds, self.folder = footage, seconds, folder
        self.out = folder / "run" / short_name(footage.name)

    def run(self, _: Report = silent) -> Summary:
        began, stopped = time.monotonic(), (self.folder / STOP).exists

        def report(doing: str, _: float | None) -> None:
            with contextlib.suppress(WorldletError):  # no training is lost for its progress bar
                share = (time.monotonic() - began) / self.seconds
                write_text(self.folder / PROGRESS, f"{share} {doing}")

        options: dict[str, Any] = {"command": _COMMAND, "effort": EFFORT, "cut_short": stopped}
        options |= {"resume": True, "never_worse": True, "report": throttled(report)}
        ran = train(self.data, self.out, self.settings, **options)
        assert ran
        (before,), (after,), facts = ran["before"], ran["scores"], self.footage.facts
        unsteered = "Nothing in the footage moves one way, so no key will steer."
        notes = [facts.warning, facts.note, *ran["notes"], unsteered * (len(self.data.codes) == 1)]
        return {
            **{name: ran[name] for name in ("actions", "improved", "training")},
            "before": headline(before),
            "after": headline(after),
            "held_out": before["held_out"],
            "action_source": after["actions"],
            "verdict": after["verdict"],
            "notes": [note for note in notes if note],
        }

    def run_apart(self) -> Summary:
        """On the CPU, at a lower priority than everything else on the machine."""
        stopped = "The training was stopped, perhaps for want of memory. Try again."
        threads = min(usable_cores(), 8)
        return run_apart(self.run, silent, stopped=stopped, threads=threads, low_priority=True)

    def watch(self, run: Callable[["Adaptation"], Result], report: Report) -> Result:
        """Passes on the progress of `run`. If `report` raises, the training is stopped."""
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(contextvars.copy_context().run, run, self)
            told = "0 Starting"
            try:
                while not wait([running], 0.25).done:
                    with contextlib.suppress(OSError):  # it is not there yet, or is being replaced
                        told = (self.folder / PROGRESS).read_text("utf-8")
                    share, doing = told.split(" ", 1)
                    report(doing, float(share))
            except BaseException:
                write_text(self.folder / STOP, "")
                raise
        return running.result()
