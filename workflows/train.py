"""From footage to a folder with a world, its scores, its pictures and its model card."""

import contextlib
import dataclasses
import itertools
import json
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets.footage import Footage
from datasets.opening import open_footage
from evaluation.card import model_card, step_counts
from evaluation.evaluate import AFTER_TRAINING, Effort, evaluate
from evaluation.heldout import scoring_part, step_stride
from evaluation.verdict import Scores, worse_in
from models.storage import CARD, GENERAL_START, PICTURES, SCORES, stored_files
from models.world import World
from training.checkpoint import Progress, weights_checksum
from training.data import TrainingSet, frame_shape, gather
from training.distributed import Distributed, join_ranks, stopping_between_steps
from training.earlier import take_over
from training.folder import RunFolder
from training.init import first_world, keep_starts
from training.settings import Settings
from training.sizing import sized, timer_on
from training.train import Run
from training.watch import Say
from utils.devices import describe_device
from utils.figures import sheet
from utils.files import write_files, write_text
from utils.names import BUILT_IN_PREFIX
from utils.outputs import sole_writer
from utils.progress import Report, silent
from workflows.reconstruct import reconstruct
from workflows.rollout import Rollout

USUAL_START = BUILT_IN_PREFIX + GENERAL_START
RUNNER_UP = "runner-up-{:.12g}"  # in a run's folder, by its budget: a round that scored worse
_FLAGS = {"start": "--from", "model": "--model", "batch": "--batch"}
_EXTENDED = " That was its last round: it went on from a shorter run."
_NOT_KEPT = "More training was worse in {}, so the earlier one is kept. The new world is in {}."
_THE_START = "This is the world that it started from; the training was not kept."
_START_KEPT = "The result was worse in {}, so the start is kept. A longer training may do better."
_KEPT_FOR_KEYS = "It is worse than its start in {}. It is kept, as only it knows your keys."


def train(
    sources: Sequence[str | Path] | TrainingSet,
    out: Path,
    settings: Settings,
    *,
    resume: bool = False,
    command: str = "",
    score_on: str | Path | None = None,
    began: float | None = None,
    reading: dict[str, Any] | None = None,
    effort: Effort = AFTER_TRAINING,
    never_worse: bool = False,
    cut_short: Callable[[], bool] = bool,
    say: Say | None = None,
    report: Report = silent,
) -> dict[str, Any] | None:
    """Returns the run's summary; under torchrun, only the first rank does.

    `sources` are the footages, or what `gather` has made of them. With `never_worse`, a result that
    is worse than its start gives way to that. Once `cut_short` is true, the training ends early.
    `began` is the `time.monotonic` from which `settings.minutes` count. `command` goes on the card.
    `score_on` is other footage to score on, in the place of the held-out tenths.
    `reading` has further options for `open_footage`. `say` gets lines for the user.
    """
    began = began or time.monotonic()
    with join_ranks() as ranks, sole_writer(out) if ranks.leads else contextlib.nullcontext():
        report, say = (report, say) if ranks.leads else (silent, None)
        folder = RunFolder(out, ranks, resume=resume)
        settings = folder.extend(settings)
        start = _start_of(settings)
        if not isinstance(data := sources, TrainingSet):
            options = {"size": settings.size, "report": report, **(reading or {})}
            data = gather(
                [open_footage(s, **options).prepare(report) for s in data], settings, start
            )
        settings = _filled_in(settings, data, folder, ranks, say)
        start = start or _start_of(settings)
        world, footages = first_world(data, settings, start, out.resolve().name), data.footages
        with folder.begin(settings, footages, start and weights_checksum(start.networks)):
            if "summary" not in folder.state:
                world, progress = take_over(folder, ranks, world, start, data, settings)
                for note in _notes(world, start, footages) if say else ():
                    say(f"note: {note}")  # type: ignore[misc]
                if "dynamics" not in progress:
                    with stopping_between_steps(ranks):
                        run = Run(
                            settings, folder, ranks, began, report, say=say, cut_short=cut_short
                        )
                        progress = run.train(world, data, progress)
                if ranks.leads:
                    shown = [open_footage(score_on).prepare()] if score_on else footages
                    ending = _Ending(folder, ranks, shown, effort, report)
                    rival = start if never_worse or "round" in folder.state else None
                    summary = ending.finish(world, rival, data, progress, command, cut_short())
                    folder.note(summary=summary)
        folder.clear_work()
    if not ranks.leads:
        return None
    return dict(folder.state["summary"], out=str(out), seconds=time.monotonic() - began)


def _start_of(settings: Settings) -> World | None:
    if not settings.start:
        return None
    start = World.from_pretrained(settings.start)
    start.require("be trained further")
    return start


def _filled_in(
    settings: Settings, data: TrainingSet, folder: RunFolder, ranks: Distributed, say: Say | None
) -> Settings:
    """With the size and the batch that a GPU was found to suit; and with the usual start, unless a
    network was asked for or a larger one suits. A resumed run keeps them.
    """
    if not folder.state:
        chosen = settings
        if ranks.device.type == "cuda":
            timer = timer_on(ranks.device, *max(map(frame_shape, data.footages), key=math.prod))
            chosen = ranks.share(sized(settings, timer))
        asked = settings.start or settings.model or settings.trunk or settings.context
        if not asked and chosen.model in (None, "small"):
            chosen = dataclasses.replace(chosen, start=USUAL_START, model=None)
        kept = {name: getattr(chosen, name) for name in _FLAGS if not getattr(settings, name)}
        folder.state["chosen"] = kept
        flags = " ".join(f"{_FLAGS[name]} {value}" for name, value in kept.items() if value)
        if say and flags:
            say(f"note: On {describe_device(ranks.device)}, it takes {flags}.")
    kept = folder.state.get("chosen", {})
    return dataclasses.replace(settings, **{k: getattr(settings, k) or v for k, v in kept.items()})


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
        self,
        world: World,
        start: World | None,
        data: TrainingSet,
        progress: dict[str, Progress],
        command: str,
        stopped: bool,
    ) -> dict[str, Any]:
        """The run's summary. The world takes the place of a `start` only if it is no worse."""
        state, scores = self.folder.state, self._scores(world, world)
        facts = self._facts(progress, stopped)

        def write(folder: Path, world: World, scores: list[Scores]) -> None:
            card = model_card(
                world, scores, command=command, training=facts["training"], pictures=PICTURES
            )
            texts = {CARD: card, SCORES: json.dumps(scores, indent=1) + "\n"}
            files = {name: text.encode(errors="replace") for name, text in texts.items()}
            write_files(folder, stored_files(world) | files | self._draw(world, progress))

        if start:
            start.networks.to(world.device)
            start.name, before = world.name, self._scores(start, world)
            faults = ", ".join(itertools.chain(*map(worse_in, scores, before)))
            facts |= {"before": before, "improved": not faults}
            if faults and "round" in state:
                earlier = state.get("earlier_summary", {"actions": start.actions})
                # Chance may have decided that, and the round may have taken hours.
                beside = self.folder.path / RUNNER_UP.format(*state["total"].values())
                write(beside, world, scores)
                return dict(earlier, scores=before, notes=[_NOT_KEPT.format(faults, beside)])
            if faults and scores[0]["actions"] == "recorded" != before[0]["actions"]:
                facts["notes"] = [_KEPT_FOR_KEYS.format(faults)]
            elif faults:
                world, scores = start, before
                facts["training"] = f"{_THE_START} {facts['training']}"
                facts["notes"] = [_START_KEPT.format(faults)]
                world.networks.cpu()
                if world.config.general:  # to start in this game
                    keep_starts(world, data)
        write(self.folder.path, world, scores)
        return facts | {"actions": world.actions, "scores": scores}

    def _facts(self, progress: dict[str, Progress], stopped: bool) -> dict[str, Any]:
        """How long it trained, and on what."""
        seconds = sum(stage.seconds for stage in progress.values())
        steps = {name: stage.step for name, stage in progress.items() if stage.step}
        hardware = describe_device(self.ranks.device)
        hardware += f", in each of {self.ranks.size} processes" * (self.ranks.size > 1)
        spent = f"{seconds / 60:.1f} minutes" if seconds > 90 else f"{seconds:.0f} seconds"
        training = f"{'It was stopped after ' * stopped}{spent} of training on {hardware}."
        training += f" {step_counts(steps)}{_EXTENDED * ('round' in self.folder.state)}"
        if start := self.folder.state.get("chosen", {}).get("start"):
            training += f" It started from {start.removeprefix(BUILT_IN_PREFIX)}."
        waiting = sum(stage.waiting for stage in progress.values()) / max(seconds, 1e-9)
        return {
            "steps": steps,
            "hardware": hardware,
            "training": training,
            "waiting_for_data": waiting,
            "notes": [],
        }

    def _scores(self, world: World, trained: World) -> list[Scores]:
        """On the frames that the `trained` one is scored on, and at its rate."""
        return [
            evaluate(
                world,
                footage,
                self.effort,
                self.report,
                part=scoring_part(trained, footage),
                stride=step_stride(trained, footage),
            )
            for footage in self.footages
        ]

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
