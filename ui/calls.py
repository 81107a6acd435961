"""From a visitor's unchecked values to a result. The page and the API both come through here."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets.catalog import Game, find_game
from datasets.footage import Footage
from datasets.opening import open_for_scoring
from models.world import World
from ui.files import result_path, uploaded_path
from ui.uploads import open_upload
from ui.worlds import default_world, find_world
from utils.errors import WorldletError
from utils.names import short_name
from utils.progress import Report, between
from workflows import reconstruct, rollout
from workflows.choices import check_format
from workflows.dreaming import Dreamed
from workflows.jobs import Done, Job
from workflows.script import parse_script

UPLOAD = "upload"  # in the place of a game's name, on the page
Device = Callable[[World, Job, Report], Done]  # where a job runs


class Choice(NamedTuple):
    """What every tab and endpoint asks for."""

    game: Any
    frames: Any
    fps: Any = None
    seed: Any = 0
    world: Any = ""
    upload: Any = None

    def find_source(self) -> Game | Path:
        if self.game != UPLOAD:
            return find_game(self.game)
        if not self.upload:
            raise WorldletError("There is no video of yours here. Upload one, or pick a game.")
        return uploaded_path(self.upload)

    def find_world(self) -> World:
        own = default_world(None if self.game == UPLOAD else find_game(self.game))
        return find_world(own if self.world in ("", None) else self.world)

    def open_footage(self, report: Report, *, few_clips: bool = False) -> Footage:
        if isinstance(source := self.find_source(), Path):
            return open_upload(source, report)
        report(f"Opening {source.title}", None)
        return open_for_scoring(source, report, few_clips=few_clips)


class Dreamt(NamedTuple):
    rollout: rollout.Rollout
    frames: list[Dreamed]
    under_every_action: np.ndarray | None
    summary: dict[str, Any]
    file: Path


def run_reconstruct(
    choice: Choice, file_format: Any, device: Device, report: Report
) -> tuple[reconstruct.Reconstruction, Path]:
    suffix, world = check_format(file_format, reconstruct.FORMATS), choice.find_world()
    count, fps, seed = reconstruct.check_request(choice.frames, choice.fps, choice.seed)
    footage = choice.open_footage(between(report, 0.05, 0.8), few_clips=True)
    run = functools.partial(_run, device, between(report, 0.8, 1))
    result = reconstruct.reconstruct(world, footage, num_frames=count, fps=fps, seed=seed, run=run)
    result.save(file := result_path(f"{short_name(footage.name)}-reconstruction.{suffix}"))
    return result, file


def run_rollout(
    choice: Choice,
    actions: Any,
    file_format: Any,
    device: Device,
    report: Report,
    *,
    explain: bool = False,
) -> Dreamt:
    suffix, world = check_format(file_format, rollout.FORMATS), choice.find_world()
    count, fps, seed = rollout.check_request(
        choice.frames, choice.fps, choice.seed, rollout.MAX_STEPS
    )
    world.require("dream")
    parse_script(actions, world.actions)  # a slip here should cost no download
    footage = choice.open_footage(between(report, 0.05, 0.3))
    plan = rollout.Rollout(world, footage, num_frames=count, fps=fps, actions=actions, seed=seed)
    run = functools.partial(_run, device, between(report, 0.3, 0.85))
    frames, compared = plan.dream_whole(run, explain=explain)
    file = result_path(f"{short_name(footage.name)}-rollout.{suffix}")
    return Dreamt(plan, frames, compared, plan.save(file, frames, between(report, 0.85, 1)), file)


def _run(device: Device, report: Report, world: World, job: Job) -> Done:
    return device(world, job, report)
