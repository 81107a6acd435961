"""Makes a world for some footage in a given time, from another world, and never a worse one."""

import json
import shutil
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from datasets.footage import Footage
from evaluation.card import model_card, step_counts
from evaluation.evaluate import CONTROL_STEP, Effort, Scores, evaluate
from models.storage import CARD, CONFIG, SCORES, WEIGHTS
from models.world import World
from training.data import TrainingSet, gather
from training.distributed import Distributed
from training.folder import RunFolder
from training.init import first_world, keep_starts
from training.settings import Settings
from training.train import Run
from utils.devices import choose_device, describe_device, usable_cores
from utils.errors import whole_number
from utils.files import replacing, write_text
from utils.progress import Report, silent, throttled
from utils.subprocesses import run_apart

SHORTEST_SECONDS = 5
EFFORT = Effort(windows=24, long_dreams=0, last_step=CONTROL_STEP)
_RECORD = "training.txt"


@dataclass(frozen=True)
class Training:
    """The part that wants a GPU. It holds paths and plain values, so that it can be pickled."""

    data: TrainingSet
    settings: Settings
    folder: Path  # the world to start from is in `start`, and the result goes into `trained`

    @property
    def seconds(self) -> float:
        return 60 * (self.settings.minutes or 0)

    def __call__(self, report: Report) -> None:
        began, ranks = time.monotonic(), Distributed(choose_device())
        start = World.from_pretrained(self.folder / "start")
        world = first_world(self.data, self.settings, start, "")
        shutil.rmtree(self.folder / "run", ignore_errors=True)  # of a GPU call that was cut short
        run = RunFolder(self.folder / "run", ranks, resume=False)

        def report_whole(doing: str, share: float | None) -> None:
            report(doing, (time.monotonic() - began) / self.seconds)

        stages = Run(self.settings, run, ranks, began, throttled(report_whole)).train(
            world, self.data
        )
        world.save(self.folder / "trained")
        spent = f"{self.seconds:.0f} seconds on {describe_device(ranks.device)}."
        write_text(
            self.folder / _RECORD,
            f"{spent} {step_counts({name: stage.step for name, stage in stages.items()})}",
        )


Trainer = Callable[[Training, Report], str]  # runs it, and returns a note for the user or ""


def train_apart(training: Training, report: Report) -> str:
    """On the CPU, at a lower priority than everything else on the machine."""
    stopped = "The training was stopped, perhaps for want of memory. Try again."
    run_apart(training, report, stopped=stopped, threads=min(usable_cores(), 8), low_priority=True)
    return ""


class Adapted(NamedTuple):
    world: World
    summary: dict[str, Any]


def check_seconds(seconds: object, most: int) -> int:
    return whole_number("The seconds of training", seconds, SHORTEST_SECONDS, most)


def adapt(
    footage: Footage,
    start: World,
    out: Path,
    *,
    seconds: float,
    seed: int = 0,
    train: Trainer = train_apart,
    report: Report = silent,
) -> Adapted:
    """Writes a world into the new folder `out`: the trained one, or else the start over again.

    Recorded keys are not used, so that any game gets the same arrow keys.
    """
    start.require("be trained further")
    settings = Settings(
        minutes=seconds / 60, start=start.name, labels=False, seed=seed, scored=False
    )
    report("Studying how the game moves", None)
    data, work = gather([footage.prepare(report)], settings, start), out / "work"
    try:
        report("Scoring the start", None)
        before = evaluate(start, footage, EFFORT, part=footage.held_out)
        start.save(work / "start")
        notes = [footage.facts.warning, footage.facts.note]
        notes.append(train(Training(data, settings, work), report))
        report("Scoring the result", None)
        world, record = World.from_pretrained(work / "trained"), (work / _RECORD).read_text("utf-8")
        after = trained = evaluate(world, footage, EFFORT, part=footage.held_out)
        if not (improved := is_better(trained, before)):
            world, after = World.from_pretrained(work / "start"), before
            if world.config.general:  # to start in this game
                keep_starts(world, data)
            record = f"This is the world that it started from; the training was not kept. {record}"
            notes.append(
                f"Training gave {_figures(trained)}, against {_figures(before)} at the start, so "
                "the start is kept. A longer training may do better."
            )
        if len(data.codes) == 1:
            notes.append("Nothing in the footage moves one way, so no key will steer.")
        world.name = Path(footage.name).stem
        world.save(out)
        command = "the Your game tab, or /create_world"
        write_text(out / CARD, model_card(world, [after], command=command, training=record))
        write_text(out / SCORES, json.dumps([after | {"world": world.name}], indent=1) + "\n")
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)
        raise
    shutil.rmtree(work, ignore_errors=True)
    world.name, world.place = out.name, out
    summary = {"world": world.name, "actions": world.actions, "improved": improved}
    summary |= {"before": headline(before), "after": headline(after), "training": record}
    return Adapted(world, summary | {"notes": [note for note in notes if note]})


def headline(scores: Scores) -> dict[str, float]:
    """In dB. The prediction is that of step 4, or of step 1 if the footage has no room for more."""
    last = scores["prediction"][-1]
    return {
        "psnr": scores["reconstruction"]["psnr"],
        "baseline_psnr": scores["reconstruction"]["thumbnail"],
        "step": last["step"],
        "step_psnr": last["psnr"],
        "step_baseline_psnr": last["copy_last"],
    }


def is_better(scores: Scores, than: Scores) -> bool:
    """No worse in reconstruction, and no worse in prediction."""
    one, other = headline(scores), headline(than)
    return all(one[name] >= other[name] for name in ("psnr", "step_psnr"))


def _figures(scores: Scores) -> str:
    found = headline(scores)
    return f"{found['psnr']:.1f} dB in reconstruction and {found['step_psnr']:.1f} in prediction"


def write_zip(folder: Path, path: Path) -> None:
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in (CONFIG, WEIGHTS, CARD, SCORES):
            if (folder / name).is_file():
                archive.write(folder / name, name)
