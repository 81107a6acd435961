"""From a visitor's unchecked values to a result. The page and the API both come through here."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets.catalog import find_game
from datasets.footage import Footage
from datasets.opening import open_for_scoring
from models.world import World
from ui.files import result_path, uploaded_path
from ui.uploads import open_upload
from ui.worlds import default_world, find_world
from utils.progress import Report
from workflows import reconstruct, rollout
from workflows.choices import check_format
from workflows.dreaming import Dreamed
from workflows.jobs import Runner
from workflows.script import parse_script


class Choice(NamedTuple):
    """What every tab and endpoint asks for. An `upload` takes the place of the game."""

    game: Any
    num_frames: Any
    fps: Any = None
    seed: Any = 0
    world: Any = ""
    upload: Any = None

    def find_world(self) -> World:
        own = default_world(None if self.upload else find_game(self.game))
        return find_world(own if self.world in ("", None) else self.world)

    def open_footage(self, report: Report, *, few_clips: bool = False) -> Footage:
        if self.upload:
            return open_upload(uploaded_path(self.upload), report)
        return open_for_scoring(find_game(self.game), report, few_clips=few_clips)


class Dreamt(NamedTuple):
    rollout: rollout.Rollout
    frames: list[Dreamed]
    under_every_action: np.ndarray | None
    summary: dict[str, Any]
    file: Path


def run_reconstruct(
    choice: Choice, file_format: Any, run: Runner, report: Report
) -> tuple[reconstruct.Reconstruction, Path]:
    suffix, world = check_format(file_format, reconstruct.FORMATS), choice.find_world()
    count, fps, seed = reconstruct.check_request(choice.num_frames, choice.fps, choice.seed)
    footage = choice.open_footage(report, few_clips=True)
    report("Reconstructing", None)
    result = reconstruct.reconstruct(world, footage, num_frames=count, fps=fps, seed=seed, run=run)
    result.save(file := result_path(f"reconstruction.{suffix}"))
    return result, file


def run_rollout(
    choice: Choice,
    actions: Any,
    file_format: Any,
    run: Runner,
    report: Report,
    *,
    compare_actions: bool = False,
) -> Dreamt:
    suffix, world = check_format(file_format, rollout.FORMATS), choice.find_world()
    count, fps, seed = rollout.check_request(
        choice.num_frames, choice.fps, choice.seed, rollout.MAX_STEPS
    )
    world.require("dream")
    parse_script(actions, world.actions)  # a slip here should cost no download
    footage = choice.open_footage(report)
    plan = rollout.Rollout(world, footage, num_frames=count, fps=fps, actions=actions, seed=seed)
    report("Dreaming", None)
    frames, compared = plan.dream_whole(run, compare_actions=compare_actions)
    summary = plan.save(file := result_path(f"rollout.{suffix}"), frames)
    return Dreamt(plan, frames, compared, summary, file)
