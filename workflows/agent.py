"""Trains a policy that only ever plays in a world's dream."""

import functools
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.gym import DreamVectorEnv
from models.policy import AGENT, Policy
from models.storage import WEIGHTS, weights_file
from models.world import World
from training.autopilot import PPOSettings, dreamed_games, ppo_stage
from training.checkpoint import read_model, weights_checksum
from training.distributed import Distributed, stopping_between_steps
from training.loop import Budget, fit
from training.settings import Settings
from utils.errors import WorldletError, quoted, whole_number
from utils.files import write_files, write_text
from utils.outputs import is_vacant, sole_writer
from utils.progress import Report, silent

CHECKPOINTS, ASKED = "checkpoints", "asked.json"
_TRIAL_DREAMS, _TRIAL_STEPS = 32, 128


def train_agent(
    source: str,
    out: Path,
    minutes: float | None = None,
    seed: int = 0,
    report: Report = silent,
    *,
    steps: int | None = None,
    resume: bool = False,
    discount: float = PPOSettings.discount,
    horizon: int = PPOSettings.episode_frames,
) -> dict[str, Any]:
    """`steps` counts updates of the policy. A dream is given up after `horizon` steps."""
    minutes = Settings(minutes=minutes, steps=steps, seed=seed).minutes  # which checks them
    if not 0 <= discount <= 1:
        raise WorldletError(f"The discount must be from 0 to 1, not {quoted(discount)}.")
    settings = PPOSettings(discount=discount, episode_frames=whole_number("horizon", horizon, 1))
    world, work = World.from_pretrained(source, device=None), out / CHECKPOINTS
    asked = {"world": weights_checksum(world.module), "minutes": minutes, "steps": steps}
    asked |= {"seed": seed, "discount": discount, "horizon": horizon}
    torch.manual_seed(seed)
    policy, ranks = Policy(len(world.actions)), Distributed(torch.device("cpu"))
    stage = ppo_stage(policy, functools.partial(dreamed_games, world, settings), settings)
    with sole_writer(out):
        if (work / ASKED).is_file():
            _check_resumable(out, asked, resume)
        elif is_vacant(out):
            require_rewards(world, report)
            write_text(work / ASKED, json.dumps(asked))
        else:
            raise WorldletError(f"{out} is not empty. Choose a new or empty folder.")
        spent = read_model(work / WEIGHTS)[1].seconds if (work / WEIGHTS).exists() else 0
        with stopping_between_steps(ranks):
            budget = Budget(steps, 60 * (minutes or 0) - spent)
            progress = fit(stage, budget, ranks, work / WEIGHTS, report=report)
        parts = np.array_split([row["reward"] for row in progress.history], min(5, progress.step))
        facts = {"world": world.name, "actions": world.actions, "steps": progress.step}
        facts["dreamed_reward"] = [float(part.mean()) for part in parts]
        described = json.dumps(facts, indent=1) + "\n"
        write_files(out, {AGENT: described.encode(), WEIGHTS: weights_file(policy)})
        shutil.rmtree(work)
    return facts | {"out": str(out)}


def require_rewards(world: World, report: Report = silent) -> None:
    """Raises unless random keys meet a reward in its dreams. Most worlds show one at once."""
    if len(world.rewards) < 2:
        raise WorldletError(
            f"{world.name} dreams no rewards, so an agent has nothing to learn. Train a world on "
            "footage that has them, such as a recording."
        )
    dreams = DreamVectorEnv(world, _TRIAL_DREAMS)
    dreams.reset(seed=0)
    dreams.action_space.seed(0)
    for step in range(_TRIAL_STEPS):
        report("Looking for a reward", step / _TRIAL_STEPS)
        rewards = dreams.step(dreams.action_space.sample())[1]
        if not np.isin(rewards, np.array([0, world.rewards[0]], np.float32)).all():
            return
    raise WorldletError(
        f"{world.name} dreamed no reward in {_TRIAL_DREAMS * _TRIAL_STEPS:,} steps of random keys, "
        "so an agent has nothing to learn. Train the world for longer, or on more rewards."
    )


def _check_resumable(out: Path, asked: dict[str, Any], resume: bool) -> None:
    if not resume:
        raise WorldletError(f"{out} holds a stopped run. Add --resume, or choose another folder.")
    before = json.loads((out / CHECKPOINTS / ASKED).read_bytes())
    if changed := [name for name, value in asked.items() if before.get(name) != value]:
        raise WorldletError(f"Cannot resume {out}: it was started with another {changed[0]}.")
