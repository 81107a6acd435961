"""Trains an agent that only ever plays in a world's dream."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from datasets.catalog import BUILT_IN
from datasets.opening import open_footage
from models.agent import Agent
from models.autopilot import agent_files, read_agent
from models.storage import WEIGHTS
from models.world import World
from training.agent import AgentSettings, agent_stage, new_agent, starts_in, why_idle
from training.checkpoint import read_model, weights_checksum
from training.distributed import Distributed, stopping_between_steps
from training.loop import Budget, fit
from training.settings import DEFAULT_MINUTES, check_budget
from utils.errors import WorldletError, whole_number
from utils.files import write_files, write_json
from utils.names import BUILT_IN_PREFIX
from utils.outputs import check_resumable, read_run, sole_writer
from utils.progress import Report, silent
from workflows.outputs import STOPPED_AGENT


class NothingToLearn(WorldletError):
    """The dream pays the same whatever is played."""


def train_agent(
    source: str | Path,
    out: Path,
    minutes: float | None = None,
    seed: int = 0,
    report: Report = silent,
    *,
    steps: int | None = None,
    resume: bool = False,
    footage: Sequence[str | Path] = (),
    start: Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """`steps` counts updates of the agent. With `start`, it goes on from the agent there.

    `options` are those of `AgentSettings`.
    """
    check_budget(minutes, steps, 1)
    whole_number("seed", seed, 0)
    minutes = None if steps else minutes or DEFAULT_MINUTES
    world = World.from_pretrained(source, device=None)
    own = [BUILT_IN_PREFIX + world.game] if world.rewards and world.game in BUILT_IN else []
    footages = [open_footage(name, report=report).prepare(report) for name in footage or own]
    settings = AgentSettings(**options)
    asked: dict[str, Any] = {"world": weights_checksum(world.module), "minutes": minutes}
    asked |= {
        "steps": steps,
        "seed": seed,
        "footage": [each.facts.fingerprint for each in footages],
    }
    asked |= dataclasses.asdict(settings)
    ranks, checkpoint = Distributed(torch.device("cpu")), (out / STOPPED_AGENT).with_name(WEIGHTS)
    with sole_writer(out):
        before, starts = read_run(out, STOPPED_AGENT, resume), starts_in(world, footages)
        check_resumable(out, before.get("asked", {}), asked)
        if not before and (reason := why_idle(world, starts, settings, report)):
            raise NothingToLearn(f"An agent has nothing to learn: {reason}")
        write_json(out / STOPPED_AGENT, {"asked": asked})
        agent = read_agent(start, world.actions) if start else new_agent(world, starts, seed)
        assert isinstance(agent, Agent)
        spent = read_model(checkpoint)[1].seconds if checkpoint.exists() else 0
        with stopping_between_steps(ranks):
            stage = agent_stage(agent, world, starts, settings, seed)
            budget = Budget(steps, 60 * (minutes or 0) - spent)
            progress = fit(stage, budget, ranks, checkpoint, report=report)
        parts = np.array_split([row["reward"] for row in progress.history], min(5, progress.step))
        facts = {"world": world.name, "actions": world.actions, "steps": progress.step}
        facts["dreamed_reward"] = [float(part.mean()) for part in parts]
        write_files(out, agent_files(agent, facts))
        shutil.rmtree(checkpoint.parent)
    return facts | {"out": str(out)}
