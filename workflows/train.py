"""From footage to a folder with a world, its scores, its pictures and its model card."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import Footage
from datasets.opening import open_footage
from evaluation.card import model_card, step_counts
from evaluation.evaluate import Effort, Scores, evaluate
from evaluation.heldout import step_stride
from models.storage import CARD, PICTURES, SCORES
from models.world import World
from training.checkpoint import Progress, weights_checksum
from training.data import gather
from training.distributed import Distributed, join_ranks, stopping_between_steps
from training.folder import RunFolder
from training.init import first_world
from training.settings import Settings
from training.train import SCORING_SHARE, Run
from training.watch import Say
from utils.devices import describe_device
from utils.figures import sheet
from utils.files import write_text
from utils.progress import Report, silent
from workflows.reconstruct import reconstruct
from workflows.rollout import Rollout

_EXTENDED = " That was its last round: it went on from a shorter run."
_SCORES_SHARE = 0.7  # of the time that a run leaves over; the rest is for the pictures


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
    with join_ranks() as ranks:
        report = report if ranks.leads else silent
        folder = RunFolder(out, ranks, resume=resume)
        settings = folder.extend(settings)
        start = World.from_pretrained(settings.start) if settings.start else None
        if start:
            start.require("be trained further")
        footages = [
            open_footage(s, size=settings.size, report=report, **reading or {}).prepare(report)
            for s in sources
        ]
        for footage in footages if ranks.leads else ():
            if footage.facts.note and say:
                say(f"note: {footage.facts.note}")
        data = gather(footages, settings, start)
        name, local_tokens = out.resolve().name, not folder.began_as_format_1
        world = first_world(data, settings, start, name, local_tokens=local_tokens)
        folder.begin(settings, footages, start and weights_checksum(start.networks))
        if "summary" not in folder.state:
            with stopping_between_steps(ranks):
                run = Run(settings, folder, ranks, began, report, say=say)
                progress = run.train(world, data)
            if ranks.leads:
                world.save(out)
                shown = [open_footage(score_on).prepare()] if score_on else footages
                scores = _scores(
                    world, shown, None if score_on else _allowed(settings, progress), report
                )
                _draw(world, shown[0], progress, out, brief=_allowed(settings, progress) <= 5)
                note = _EXTENDED if "round" in folder.state else ""
                summary = _write_card(world, scores, progress, out, ranks, command, note)
                folder.note(summary=summary)
    folder.clear_work()
    if not ranks.leads:
        return None
    return dict(folder.state["summary"], out=str(out), seconds=time.monotonic() - began)


def _allowed(settings: Settings, progress: dict[str, Progress]) -> float:
    """The seconds that scoring may take."""
    spent = sum(stage.seconds for stage in progress.values())
    return _SCORES_SHARE * SCORING_SHARE * (60 * settings.minutes if settings.minutes else spent)


def _scores(
    world: World, footages: Sequence[Footage], seconds: float | None, report: Report
) -> list[Scores]:
    def effort(footage: Footage) -> Effort:
        if seconds is None:
            return Effort(probes=True)
        return Effort.within(seconds / len(footages) / _step_seconds(world, footage))

    return [evaluate(world, footage, effort(footage), report) for footage in footages]


def _draw(
    world: World, footage: Footage, progress: dict[str, Progress], out: Path, *, brief: bool
) -> None:
    frames = min(4, footage.longest_shot(footage.held_out) // step_stride(world, footage))
    curves = {name: _smoothed(stage.history) for name, stage in progress.items() if stage.history}
    fps = world.fps and max(1, world.fps)
    write_text(out / PICTURES[0], sheet(curves, "step"))
    reconstruct(world, footage, num_frames=frames, fps=fps).save(out / PICTURES[1])
    Rollout(world, footage, num_frames=8 if brief else 32, fps=fps).save(out / PICTURES[2])


def _write_card(
    world: World,
    scores: list[Scores],
    progress: dict[str, Progress],
    out: Path,
    ranks: Distributed,
    command: str,
    note: str,
) -> dict[str, Any]:
    seconds = sum(stage.seconds for stage in progress.values())
    steps = {name: stage.step for name, stage in progress.items()}
    hardware = describe_device(ranks.device) + (
        f", in each of {ranks.size} processes" if ranks.size > 1 else ""
    )
    training = f"{seconds / 60:.1f} minutes of training on {hardware}. {step_counts(steps)}"
    training += note
    write_text(
        out / CARD, model_card(world, scores, command=command, training=training, pictures=PICTURES)
    )
    write_text(out / SCORES, json.dumps(scores, indent=1) + "\n")
    waiting = sum(stage.waiting for stage in progress.values()) / seconds
    return {
        "actions": world.actions,
        "steps": steps,
        "hardware": hardware,
        "waiting_for_data": waiting,
        "scores": scores,
    }


def _step_seconds(world: World, footage: Footage) -> float:
    """What one dreamed frame costs here, in a small batch."""
    dream = world.start(world.fit(footage[:1])[None].repeat(4, axis=0))
    began = time.monotonic()
    dream.step(0), dream.step(0)
    return (time.monotonic() - began) / 8


def _smoothed(history: list[dict[str, float]]) -> list[tuple[float, float]]:
    points = np.array([(entry["step"], entry["loss"]) for entry in history])
    return [tuple(part.mean(axis=0)) for part in np.array_split(points, min(60, len(points)))]
