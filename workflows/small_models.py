"""Trains what is no world: the embedding, the autopilots, and an agent inside a dream."""

import functools
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from datasets.footage import Footage
from datasets.simulators import SIMULATORS
from models.embedding import Embedding
from models.policy import AGENT, Policy
from models.storage import WEIGHTS, weights_file
from models.world import World
from training.autopilot import PPOSettings, autopilot_stage, dreamed_games, ppo_stage
from training.distributed import Distributed, stopping_between_steps
from training.embedding import ContrastSettings, embedding_stage
from training.loop import Budget, Stage, fit
from training.settings import Settings
from utils.devices import choose_device, describe_device
from utils.errors import WorldletError
from utils.files import write_files
from utils.outputs import is_vacant, sole_writer
from utils.progress import Report, silent


def train_embedding(
    footages: Sequence[Footage],
    ratios: Sequence[float],
    steps: int,
    out: Path,
    report: Report = silent,
) -> dict[str, Any]:
    torch.manual_seed(0)
    embedding = Embedding()
    stage = embedding_stage(embedding, footages, ratios, ContrastSettings())
    return _train(stage, embedding, steps, choose_device(), out, report)


def train_agent(
    source: str, out: Path, minutes: float, seed: int = 0, report: Report = silent
) -> dict[str, Any]:
    """A policy that has only ever played in the dream of the world `source`."""
    Settings(minutes=minutes, seed=seed)  # which checks them
    world, settings = World.from_pretrained(source, device=None), PPOSettings()
    if len(world.rewards) < 2:
        raise WorldletError(
            f"{world.name} dreams no rewards, so an agent has nothing to learn. Train a world on "
            "footage that has them, such as a recording."
        )
    torch.manual_seed(seed)
    policy, ranks = Policy(len(world.actions)), Distributed(torch.device("cpu"))
    stage = ppo_stage(policy, functools.partial(dreamed_games, world, settings), settings)
    with sole_writer(out), tempfile.TemporaryDirectory() as work:
        if not is_vacant(out):
            raise WorldletError(f"{out} is not empty. Choose a new or empty folder.")
        checkpoint = Path(work) / WEIGHTS
        progress = fit(stage, Budget(seconds=60 * minutes), ranks, checkpoint, report=report)
        parts = np.array_split([row["reward"] for row in progress.history], min(5, progress.step))
        facts = {"world": world.name, "actions": world.actions, "steps": progress.step}
        facts["dreamed_reward"] = [float(part.mean()) for part in parts]
        described = json.dumps(facts, indent=1) + "\n"
        write_files(out, {AGENT: described.encode(), WEIGHTS: weights_file(policy)})
    return facts | {"out": str(out)}


def train_autopilot(game: str, steps: int, out: Path, report: Report = silent) -> dict[str, Any]:
    """On the CPU, where the games run."""
    torch.manual_seed(0)
    policy = Policy()
    stage = autopilot_stage(policy, SIMULATORS[game].make, PPOSettings())
    return _train(stage, policy, steps, torch.device("cpu"), out, report)


def _train(
    stage: Stage, kept: torch.nn.Module, steps: int, device: torch.device, out: Path, report: Report
) -> dict[str, Any]:
    ranks, checkpoint = Distributed(device), out.parent / "checkpoints" / out.name
    stage.model.to(device)
    with sole_writer(out.parent), stopping_between_steps(ranks):
        if not (is_vacant(out.parent) or checkpoint.exists()):
            raise WorldletError(f"{out.parent} holds something else. Choose another folder.")
        progress = fit(stage, Budget(steps), ranks, checkpoint, report=report)
        write_files(out.parent, {out.name: weights_file(kept)})
    hardware = describe_device(device)
    return {"out": str(out), "steps": steps, "seconds": progress.seconds, "hardware": hardware}
