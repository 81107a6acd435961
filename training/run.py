"""Trains a world's models one after another, sharing one budget among them."""

import itertools
import time
import warnings

from models.world import World
from training.checkpoint import Progress, weights_checksum
from training.encode import encode_shots, token_folders
from training.folder import RunFolder
from training.loop import Budget, Stage, fit
from training.material import Material
from training.settings import Settings
from training.stages import actions_stage, dynamics_stage, tokenizer_stage
from training.team import Team
from utils.progress import Report

# The share of a time budget by which each part is over. What one saves, the next may use.
# The rest is for scoring, and the pictures.
_OVER_BY = {"tokenizer": 0.44, "encoding": 0.52, "actions": 0.62, "dynamics": 0.9}
SCORING_SHARE = 0.07
_LONG_RUN = 900  # seconds; scoring never takes more than it does in a run this long
_FRAMES_PER_STEP = 60  # under a budget of steps, more frames than this would never be drawn
_WIDE_TOKEN_BITS = 32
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

    def seconds_for(part: str) -> float:
        spare = max(0, total - _LONG_RUN) * (1 - _OVER_BY["dynamics"]) if part == "dynamics" else 0
        return began + total * _OVER_BY[part] + spare - time.monotonic()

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
    # Wide tokens can learn colours by heart. Disguises keep them general, even when adapting.
    train(tokenizer_stage(world, material, team, augment=world.bits_per_token > _WIDE_TOKEN_BITS))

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
