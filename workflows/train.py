"""From footage to a folder with a world, its scores, its pictures and its model card."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import Footage
from datasets.opening import open_footage
from models.storage import CARD
from models.world import World
from training.checkpoint import Progress, weights_checksum
from training.evaluate import Effort, evaluate
from training.folder import RunFolder
from training.heldout import step_stride
from training.outset import first_world, gather_material
from training.run import SCORING_SHARE, train_stages
from training.scorecard import model_card
from training.settings import Settings
from training.team import Team, join_team, stopping_between_steps
from utils.devices import describe_device
from utils.files import write_text
from utils.plots import sheet
from utils.progress import Report, silent
from workflows.reconstruct import reconstruct
from workflows.rollout import Rollout

PICTURES = ("losses.svg", "reconstruction.png", "rollout.gif")
SCORES = "scores.json"


def train(
    sources: Sequence[str | Path],
    out: Path,
    settings: Settings,
    *,
    resume: bool = False,
    command: str = "",
    began: float | None = None,
    report: Report = silent,
) -> dict[str, Any] | None:
    """Returns the run's summary; under torchrun, only the first rank does.

    `began` is the `time.monotonic` from which `settings.minutes` count. `command` goes on the card.
    """
    began = began or time.monotonic()
    with join_team() as team:
        report = report if team.leads else silent
        folder = RunFolder(out, team, resume=resume)
        start = World.from_pretrained(settings.start) if settings.start else None
        footages = [
            open_footage(s, size=settings.size, report=report).prepare(report) for s in sources
        ]
        material = gather_material(footages, settings, start)
        world = first_world(material, settings, start, out.resolve().name)
        folder.begin(settings, footages, start and weights_checksum(start.networks))
        if "summary" not in folder.state:
            world.networks.to(team.device)
            with stopping_between_steps(team):
                progress = train_stages(world, material, settings, folder, team, began, report)
            if team.leads:
                # Stored as float16. Rounding first makes the scores those of the file.
                world.networks.half().float()
                world.save(out)
                summary = _present(world, footages, progress, settings, out, team, command, report)
                folder.note(summary=summary)
    folder.clear_work()
    if not team.leads:
        return None
    return dict(folder.state["summary"], out=str(out), seconds=time.monotonic() - began)


def _present(
    world: World,
    footages: Sequence[Footage],
    progress: dict[str, Progress],
    settings: Settings,
    out: Path,
    team: Team,
    command: str,
    report: Report,
) -> dict[str, Any]:
    seconds = sum(stage.seconds for stage in progress.values())
    allowed = SCORING_SHARE * (60 * settings.minutes if settings.minutes else seconds)
    scores = []
    for footage in footages:
        effort = Effort.within(allowed / len(footages) / _step_seconds(world, footage))
        scores.append(evaluate(world, footage, effort, report))

    first = footages[0]
    frames = min(4, first.longest_shot(first.held_out) // step_stride(world, first))
    curves = {name: _smoothed(stage.history) for name, stage in progress.items() if stage.history}
    write_text(out / PICTURES[0], sheet(curves, "step"))
    reconstruct(world, first, num_frames=frames, fps=world.fps and max(1, world.fps)).save(
        out / PICTURES[1]
    )
    Rollout(
        world, first, num_frames=32 if allowed > 5 else 8, fps=world.fps and max(1, world.fps)
    ).save(out / PICTURES[2])

    steps = {name: stage.step for name, stage in progress.items()}
    hardware = describe_device(team.device) + (
        f", in each of {team.size} processes" if team.size > 1 else ""
    )
    counts = ", ".join(f"{count:,} for the {name}" for name, count in steps.items())
    training = f"{seconds / 60:.1f} minutes of training on {hardware}. Steps: {counts}."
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
    dream, began = world.start(world.fit(footage[:1])[None].repeat(4, axis=0)), time.monotonic()
    dream.step(0), dream.step(0)
    return (time.monotonic() - began) / 8


def _smoothed(history: list[dict[str, float]]) -> list[tuple[float, float]]:
    points = np.array([(entry["step"], entry["loss"]) for entry in history])
    return [tuple(part.mean(axis=0)) for part in np.array_split(points, min(60, len(points)))]
