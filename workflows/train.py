"""From footage to a folder with a world, its scores, its pictures and its model card."""

import contextlib
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets.footage import Footage
from datasets.opening import open_footage
from evaluation.card import model_card, step_counts
from evaluation.evaluate import AFTER_TRAINING, IN_FULL, Effort, evaluate
from evaluation.heldout import step_stride
from evaluation.verdict import Scores, is_worse
from models.storage import CARD, PICTURES, SCORES, stored_files
from models.world import World
from training.checkpoint import Progress, weights_checksum
from training.data import gather
from training.distributed import Distributed, join_ranks, stopping_between_steps
from training.earlier import take_over
from training.folder import RunFolder
from training.init import first_world
from training.settings import Settings
from training.train import Run
from training.watch import Say
from utils.devices import describe_device
from utils.figures import sheet
from utils.files import write_files, write_text
from utils.outputs import sole_writer
from utils.progress import Report, silent
from workflows.reconstruct import reconstruct
from workflows.rollout import Rollout

_EXTENDED = " That was its last round: it went on from a shorter run."
_NOT_KEPT = "More training gave a world that scores worse, so the earlier one is kept."


def train(
    sources: Sequence[str | Path],
    out: Path,
    settings: Settings,
    *,
    resume: bool = False,
    command: str = "",
    score_on: str | Path | None = None,
    began: float | None = None,
    reading: dict[str, Any] | None = None,
    say: Say | None = None,
    report: Report = silent,
) -> dict[str, Any] | None:
    """Returns the run's summary; under torchrun, only the first rank does.

    `began` is the `time.monotonic` from which `settings.minutes` count. `command` goes on the card.
    `score_on` is other footage to score on, in full, in the place of the held-out tenths.
    `reading` has further options for `open_footage`. `say` gets lines for the user.
    """
    began = began or time.monotonic()
    with join_ranks() as ranks, sole_writer(out) if ranks.leads else contextlib.nullcontext():
        report, say = (report, say) if ranks.leads else (silent, None)
        folder = RunFolder(out, ranks, resume=resume)
        settings = folder.extend(settings)
        start = World.from_pretrained(settings.start) if settings.start else None
        if start:
            start.require("be trained further")
        footages = [
            open_footage(s, size=settings.size, report=report, **reading or {}).prepare(report)
            for s in sources
        ]
        data = gather(footages, settings, start)
        world = first_world(data, settings, start, out.resolve().name)
        with folder.begin(settings, footages, start and weights_checksum(start.networks)):
            if "summary" not in folder.state:
                world, progress = take_over(folder, ranks, world, start, data, settings)
                for note in _notes(world, start, footages) if say else ():
                    say(f"note: {note}")  # type: ignore[misc]
                if "dynamics" not in progress:
                    with stopping_between_steps(ranks):
                        run = Run(settings, folder, ranks, began, report, say=say)
                        progress = run.train(world, data, progress)
                if ranks.leads:
                    shown = [open_footage(score_on).prepare()] if score_on else footages
                    effort = IN_FULL if score_on else AFTER_TRAINING
                    ending = _Ending(folder, ranks, shown, effort, report)
                    folder.note(summary=ending.finish(world, start, progress, command))
        folder.clear_work()
    if not ranks.leads:
        return None
    return dict(folder.state["summary"], out=str(out), seconds=time.monotonic() - began)


def _notes(world: World, start: World | None, footages: Sequence[Footage]) -> list[str]:
    notes = [footage.facts.note for footage in footages if footage.facts.note]
    if start and start.format_version != world.format_version:
        notes.append(
            f"{start.name} is of format {start.format_version}, so only its tokenizer and its "
            "actions are kept. The dynamics starts anew."
        )
    return notes


class _Ending(NamedTuple):
    """Scores a trained world, and writes it with its card."""

    folder: RunFolder
    ranks: Distributed
    footages: Sequence[Footage]
    effort: Effort
    report: Report

    def finish(
        self, world: World, start: World | None, progress: dict[str, Progress], command: str
    ) -> dict[str, Any]:
        """The run's summary. A further round takes the earlier world's place only if no worse."""
        state, scores = self.folder.state, self._scores(world)
        if start and "round" in state:
            start.networks.to(world.device)
            if any(map(is_worse, scores, before := self._scores(start))):
                earlier = state.get("earlier_summary", {"actions": start.actions})
                return dict(earlier, scores=before, notes=[_NOT_KEPT])
        seconds = sum(stage.seconds for stage in progress.values())
        steps = {name: stage.step for name, stage in progress.items() if stage.step}
        hardware = describe_device(self.ranks.device)
        hardware += f", in each of {self.ranks.size} processes" * (self.ranks.size > 1)
        training = f"{seconds / 60:.1f} minutes of training on {hardware}. {step_counts(steps)}"
        training += _EXTENDED * ("round" in state)
        card = model_card(world, scores, command=command, training=training, pictures=PICTURES)
        texts = {CARD: card, SCORES: json.dumps(scores, indent=1) + "\n"}
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        write_files(self.folder.path, stored_files(world) | files | self._draw(world, progress))
        return {
            "actions": world.actions,
            "steps": steps,
            "hardware": hardware,
            "waiting_for_data": sum(s.waiting for s in progress.values()) / max(seconds, 1e-9),
            "scores": scores,
            "notes": [],
        }

    def _scores(self, world: World) -> list[Scores]:
        return [evaluate(world, footage, self.effort, self.report) for footage in self.footages]

    def _draw(self, world: World, progress: dict[str, Progress]) -> dict[str, bytes]:
        footage, fps = self.footages[0], world.fps and max(1, world.fps)
        frames = min(4, footage.longest_shot(footage.held_out) // step_stride(world, footage))
        curves = {name: _smoothed(s.history) for name, s in progress.items() if s.history}
        with tempfile.TemporaryDirectory() as work:
            losses, redrawn, dreamed = (Path(work) / name for name in PICTURES)
            write_text(losses, sheet(curves, "step"))
            reconstruct(world, footage, num_frames=frames, fps=fps).save(redrawn)
            Rollout(world, footage, num_frames=32, fps=fps).save(dreamed)
            return {path.name: path.read_bytes() for path in (losses, redrawn, dreamed)}


def _smoothed(history: list[dict[str, float]]) -> list[tuple[float, float]]:
    points = np.array([(entry["step"], entry["loss"]) for entry in history])
    return [tuple(part.mean(axis=0)) for part in np.array_split(points, min(60, len(points)))]
