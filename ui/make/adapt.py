"""Makes a world for some footage in a given time, from another world, and never a worse one."""

import json
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datasets.footage import Footage
from evaluation.card import model_card
from evaluation.evaluate import CONTROL_STEP, Effort, evaluate
from evaluation.verdict import Scores
from models.storage import CARD, CONFIG, SCORES, WEIGHTS
from models.world import World
from training.data import gather
from training.init import keep_starts
from training.settings import Settings
from ui.make.training import RECORD, Training
from utils.errors import whole_number
from utils.files import replacing, write_text
from utils.progress import Report, between, silent

SHORTEST_SECONDS = 5
EFFORT = Effort(windows=24, long_dreams=0, last_step=CONTROL_STEP, late_dreams=4)

Trainer = Callable[[Training, Report], str | None]  # runs it, and may have a note for the user


def check_seconds(seconds: object, most: int) -> int:
    return whole_number("The seconds of training", seconds, SHORTEST_SECONDS, most)


class Adaptation:
    """Making one does all that comes before the GPU, and `finish` does the rest.

    The world goes into the new folder `out`. Without `labels`, recorded keys are not used.
    """

    def __init__(
        self,
        footage: Footage,
        start: World,
        out: Path,
        *,
        seconds: float,
        seed: int = 0,
        labels: bool = False,
        report: Report = silent,
    ) -> None:
        start.require("be trained further")
        settings = Settings(
            minutes=seconds / 60, start=start.name, labels=labels, seed=seed, scored=False
        )
        report("Studying how the game moves", 0)
        data = gather([footage.prepare(between(report, 0, 0.5))], settings, start)
        self.footage, self.start, self.out = footage, start, out
        self.training = Training(data, settings, out / "work")
        briefly = EFFORT._replace(late_dreams=0)  # its verdict is seldom shown
        self._before = self._score(start, "Scoring the start", between(report, 0.5, 1), briefly)
        start.save(self.training.folder / "start")

    def finish(self, train: Trainer, report: Report = silent) -> dict[str, Any]:
        """Writes the trained world, or else the start over again, and returns its summary."""
        try:
            note = train(self.training, between(report, 0, 0.9))
            summary = self._keep_the_better(between(report, 0.9, 1))
        except BaseException:
            self.abandon()
            raise
        shutil.rmtree(self.training.folder, ignore_errors=True)
        notes = [self.footage.facts.warning, self.footage.facts.note, note, *summary["notes"]]
        return summary | {"notes": [note for note in notes if note]}

    def abandon(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)

    def _score(self, world: World, doing: str, report: Report, effort: Effort) -> Scores:
        """Every world on the same frames, at the stride that the training has."""
        same: dict[str, Any] = {
            "part": self.footage.held_out,
            "stride": self.training.data.strides[0],
        }
        return evaluate(world, self.footage, effort, lambda _, share: report(doing, share), **same)

    def _keep_the_better(self, report: Report) -> dict[str, Any]:
        work, data, before, notes = self.training.folder, self.training.data, self._before, []
        world, record = World.from_pretrained(work / "trained"), (work / RECORD).read_text("utf-8")
        after = trained = self._score(world, "Scoring the result", report, EFFORT)
        if not (improved := is_better(trained, before)):
            gave = f"Training gave {_figures(trained)}, against {_figures(before)} at the start"
            if trained["actions"] == "recorded" != before["actions"]:
                notes.append(f"{gave}. It is kept all the same, as only it knows your keys.")
            else:
                world, after = World.from_pretrained(work / "start"), before
                if world.config.general:  # to start in this game
                    keep_starts(world, data)
                record = (
                    f"This is the world that it started from; the training was not kept. {record}"
                )
                notes.append(f"{gave}, so the start is kept. A longer training may do better.")
        if len(data.codes) == 1:
            notes.append("Nothing in the footage moves one way, so no key will steer.")
        world.name = Path(self.footage.name).stem
        world.save(self.out)
        command = "the Your game tab, or /create_world"
        write_text(self.out / CARD, model_card(world, [after], command=command, training=record))
        write_text(self.out / SCORES, json.dumps([after | {"world": world.name}], indent=1) + "\n")
        return {
            "world": self.out.name,
            "actions": world.actions,
            "improved": improved,
            "before": headline(before),
            "after": headline(after),
            "training": record,
            "held_out": before["held_out"],
            "action_source": after["actions"],
            "verdict": after["verdict"],
            "notes": notes,
        }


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
