"""Trains a world's models one after another, sharing one budget among them."""

import dataclasses
import itertools
import time
import warnings

import numpy as np

from models.world import World
from training.checkpoint import Progress, weights_checksum
from training.distributed import Team
from training.encode import encode_shots, token_folders
from training.folder import RunFolder
from training.loop import Budget, Stage, fit
from training.material import Material
from training.settings import Settings
from training.stages import actions_stage, dynamics_stage, tokenizer_stage
from utils.progress import Report

_GPU_SPEED = 30  # samples per second on a GPU over those on two cores, by estimate
SCORING_SHARE = 0.07
_LONG_RUN = 900  # seconds; scoring never takes more than it does in a run this long
_FRAMES_PER_STEP = 60  # under a budget of steps, more frames than this would never be drawn
_SLOW_TO_OPEN = "Starting took over half of the time asked. Training gets half, and ends late."


def train_stages(
    world: World,
    material: Material,
    settings: Settings,
    folder: RunFolder,
    team: Team,
    began: float,
    report: Report,
) -> dict[str, Progress]:
    """`began` is when this process took up the run, by `time.monotonic`."""
    steps, total = settings.stage_steps, 60 * (settings.minutes or 0)
    if "opening" not in folder.state:
        folder.note(opening=time.monotonic() - began)
        if folder.state["opening"] > total / 2 > 0 and team.leads:
            warnings.warn(_SLOW_TO_OPEN, stacklevel=2)
    # The clock of the parts starts once the footage is open, and stands still between runs.
    total = max(total - folder.state["opening"], total / 2)
    began = noted_at = time.monotonic() - folder.state.get("seconds", 0)

    over_by = _schedule(total, settings, team)

    def seconds_for(part: str) -> float:
        return began + over_by[part] - time.monotonic()

    def report_and_note(doing: str, share: float | None) -> None:
        nonlocal noted_at
        report(doing, share)
        if time.monotonic() - noted_at > 10 or team.interrupted:
            noted_at = time.monotonic()
            folder.note(seconds=noted_at - began)

    def train(stage: Stage) -> None:
        budget = Budget(getattr(steps, stage.name, None), seconds_for(stage.name))
        checkpoint = folder.checkpoint(stage.name)
        progress[stage.name] = fit(
            stage, budget, team, checkpoint, seed=settings.seed, report=report_and_note
        )

    progress: dict[str, Progress] = {}
    stage = tokenizer_stage(world, material, team)
    if settings.start and settings.minutes:  # a short run cannot win back what long strides undo
        pace = float(np.interp(_worth(total, team), (60, 1800), (0.55, 1)))
        stage = dataclasses.replace(stage, pace=pace)
    train(stage)

    # Named after the tokenizer, so that no machine takes another run's tokens for this one's.
    tokens = folder.tokens / f"{weights_checksum(world.networks.tokenizer):08x}"
    shots, count, seconds = material.shots(), folder.state.get("shots"), None
    if count is None and steps:
        frames = itertools.accumulate(len(piece) for _, piece in shots)
        count = len(material.footages) + sum(n < _FRAMES_PER_STEP * steps.actions for n in frames)
    elif count is None:
        seconds = seconds_for("encoding")
    count = encode_shots(
        world, material, shots[:count], tokens, team, seconds=seconds, report=report_and_note
    )
    folder.note(shots=count)
    folders = token_folders(tokens, material, only=shots[:count])

    train(actions_stage(world, material, team, folders))
    train(dynamics_stage(world, material, team, folders))
    team.assert_equal(weights_checksum(world.networks))
    return progress


def _schedule(total: float, settings: Settings, team: Team) -> dict[str, float]:
    """The second by which each part is over. What one saves, the next may use.

    The tokenizer levels off first, so the more can be computed, the more goes to the dynamics.
    """
    on_gpu = team.device.type == "cuda"
    worth, briefly = _worth(total, team), 0.62 if settings.start else 0.44
    tokenizer = total * float(np.interp(worth, (60, 300, 1800), (briefly, 0.44, 0.2)))
    encoding = tokenizer + total * (0.16 if on_gpu else 0.08)  # a GPU measures motion no faster
    actions = encoding + total * float(np.interp(worth, (300, 1800), (0.1, 0.02)))
    end = total - 0.1 * min(total, _LONG_RUN) * settings.scored
    return {"tokenizer": tokenizer, "encoding": encoding, "actions": actions, "dynamics": end}


def _worth(seconds: float, team: Team) -> float:
    """In seconds on a CPU."""
    return seconds * (_GPU_SPEED if team.device.type == "cuda" else 1)
