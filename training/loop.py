"""The one training loop. A model computes its own loss; the loop does everything else.

Step n's batch and noise depend only on the seed, n and the rank, so a resumed run repeats exactly.
"""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from training.checkpoint import Progress, load_checkpoint, save_checkpoint
from training.distributed import Team
from training.muon import Muon
from utils.devices import autocast, without_denormals
from utils.errors import WorldletError
from utils.progress import Report, silent

Batch = dict[str, Tensor]
Losses = tuple[Tensor, dict[str, Tensor]]  # the loss, and figures to log

WARM_UP_STEPS = 30
SAVE_EVERY_SECONDS = 10
_MOST_LOGS = 500


@dataclass(frozen=True)
class Stage:
    """A model and how to train it. `batches(n)` starts at the n-th batch."""

    name: str
    model: nn.Module
    loss: Callable[[Batch, np.random.Generator], Losses]
    batches: Callable[[int], Iterator[Batch]]
    ahead: bool = True  # batches may be made during the step before; not if the model makes them
    pace: float = 1  # scales the learning rates


@dataclass(frozen=True)
class Budget:
    """A number of steps, or else the seconds that are left from now."""

    steps: int | None = None
    seconds: float = 0


class _Objective(nn.Module):
    """DDP averages gradients only over what runs inside a module's `forward`."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.model, self._loss = stage.model, stage.loss

    def forward(self, batch: Batch, rng: np.random.Generator) -> Losses:
        loss, logs = self._loss(batch, rng)
        return loss, {name: value.detach() for name, value in logs.items()}


def fit(
    stage: Stage,
    budget: Budget,
    team: Team,
    checkpoint: Path,
    *,
    seed: int = 0,
    report: Report = silent,
) -> Progress:
    """Trains until the budget is spent, going on from `checkpoint` if there is one.

    If the team is interrupted, saves and raises KeyboardInterrupt.
    """
    began, optimizers, progress = time.monotonic(), _optimizers(stage), Progress()
    if saved := team.share(checkpoint.read_bytes() if team.leads and checkpoint.exists() else b""):
        progress = load_checkpoint(saved, checkpoint, stage.model, optimizers)
    if progress.done:
        return progress
    objective: nn.Module = _Objective(stage)
    if team.size > 1:
        objective = DistributedDataParallel(objective)
    earlier = saved_at = progress.seconds
    batches = stage.batches(progress.step)
    if stage.ahead:
        batches = _prefetched(batches, team.device)
    while True:
        progress.seconds = earlier + time.monotonic() - began
        if budget.steps is None:  # even with no time left, one step: each stage leaves a trace
            spent = progress.seconds / max(earlier + budget.seconds, 1e-9) if progress.step else 0
        else:
            spent = progress.step / budget.steps if budget.steps else 1
        spent, stop = team.agree(spent)
        progress.done = spent >= 1
        report(f"Training the {stage.name}", spent)
        ready = progress.step and progress.seconds - saved_at > SAVE_EVERY_SECONDS
        if progress.done or stop or ready:
            _check_finite(stage, progress, sum(w.sum().item() for w in stage.model.parameters()))
            if team.leads:
                save_checkpoint(checkpoint, stage.model, optimizers, progress)
            saved_at = progress.seconds
        if stop:
            raise KeyboardInterrupt
        if progress.done:
            return progress

        asked = time.monotonic()
        batch = next(batches)
        progress.waiting += time.monotonic() - asked
        with autocast(team.device, training=True):
            loss, logs = objective(
                batch, np.random.default_rng([seed, progress.step, team.rank, 1])
            )
        stage.model.zero_grad()
        with without_denormals():
            loss.backward()
        _check_finite(
            stage, progress, nn.utils.clip_grad_norm_(stage.model.parameters(), 1.0).item()
        )
        # Warm up, hold, then decay to nothing over the second half.
        scale = min((progress.step + 1) / WARM_UP_STEPS, 1, 2 * (1 - spent))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * scale
            optimizer.step()
        _log(progress, {"loss": loss, **logs})
        progress.step += 1


def _optimizers(stage: Stage) -> list[torch.optim.Optimizer]:
    """Muon for the hidden convolutions, AdamW for inputs, outputs and everything small."""
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, weight in stage.model.named_parameters():
        if weight.requires_grad:
            (hidden if name.endswith(("spread.weight", "mix.weight")) else rest).append(weight)
    adam = torch.optim.AdamW(rest, 2e-3 * stage.pace, (0.9, 0.99), weight_decay=0, fused=True)
    return [Muon(hidden, lr=0.01 * stage.pace, weight_decay=0.01), adam] if hidden else [adam]


def _prefetched(batches: Iterator[Batch], device: torch.device) -> Iterator[Batch]:
    """Makes the next batch during this step. In a thread, as a GPU worker may start no process."""

    def fetch() -> Batch:
        batch = next(batches)
        return {
            name: part.pin_memory() if device.type == "cuda" else part
            for name, part in batch.items()
        }

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(fetch)
        while True:
            batch, coming = coming.result(), thread.submit(fetch)
            yield {name: part.to(device, non_blocking=True) for name, part in batch.items()}


def _check_finite(stage: Stage, progress: Progress, figure: float) -> None:
    if not math.isfinite(figure):
        raise WorldletError(
            f"The loss of the {stage.name} turned NaN at step {progress.step}. "
            "The last good checkpoint is kept. Try another --seed in a new folder."
        )


def _log(progress: Progress, figures: dict[str, Tensor]) -> None:
    """Keeps a bounded, even sample of the steps, however long the run."""
    history = progress.history
    gap = int(history[1]["step"]) if len(history) > 1 else 1
    if progress.step % gap == 0:
        history.append(
            {"step": progress.step} | {k: round(v.item(), 4) for k, v in figures.items()}
        )
        if len(history) > _MOST_LOGS:
            del history[1::2]
