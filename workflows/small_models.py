"""Trains the shipped models that are no worlds: the embedding and the autopilots."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from datasets.footage import Footage
from datasets.simulators import SIMULATORS
from models.embedding import Embedding
from models.policy import Policy
from models.storage import weights_file
from training.autopilot import PPOSettings, autopilot_stage
from training.distributed import Distributed, stopping_between_steps
from training.embedding import ContrastSettings, embedding_stage
from training.loop import Budget, Stage, fit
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
