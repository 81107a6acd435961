"""The one training loop. A stage computes its own loss; the loop does everything else.

Step n's batch and noise depend only on the seed, n and the rank, so a resumed run repeats exactly.
The loop waits for the device only when it saves, and when SOAP renews its basis.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from training.checkpoint import Progress, load_checkpoint, save_checkpoint
from training.distributed import Distributed
from training.replay import Inputs, Replayed
from training.settings import LR, decay
from training.soap import Soap
from utils.devices import autocast, without_denormals
from utils.errors import WorldletError
from utils.progress import Report, silent

Batch = Inputs
Losses = tuple[Tensor, dict[str, Tensor]]  # the loss, and figures to log

WARM_UP_STEPS = 30
SAVE_EVERY_SECONDS = 10
_SOAP_SHARE, _ADAM_SHARE = 0.3, 0.2  # of the learning rate
_MOST_LOGS = 500


@dataclass(frozen=True)
class Stage:
    """A model and how to train it."""

    name: str
    model: nn.Module
    loss: Callable[[Batch], Losses]
    batches: Callable[[int], Iterator[Batch]] | None = None  # from the n-th on
    # More of the batch, from the step's generator and the share of the budget that is spent.
    draw: Callable[[np.random.Generator, float], Batch] = lambda *_: {}
    replayable: bool = False  # whether the loss keeps the rules of a CUDA graph
    ahead: bool = True  # batches may be made during the step before; not if the model makes them
    lr: float = LR
    soap: bool = True  # or else AdamW alone
    state: nn.Module = field(default_factory=nn.Module)  # each rank's own, saved with the weights


@dataclass(frozen=True)
class Budget:
    """A number of steps, or else the seconds that are left from now."""

    steps: int | None = None
    seconds: float = 0
    cut_short: Callable[[], bool] = bool  # once true, the seconds count as spent
    most_steps: float = math.inf  # so they do after this many


def fit(
    stage: Stage,
    budget: Budget,
    ranks: Distributed,
    checkpoint: Path,
    *,
    seed: int = 0,
    report: Report = silent,
    on_save: Callable[[str, Progress], None] | None = None,
) -> Progress:
    """Trains until the budget is spent, going on from `checkpoint` if there is one.

    If a rank is interrupted, saves and raises KeyboardInterrupt.
    """
    replay = stage.replayable and ranks.device.type == "cuda" and ranks.size == 1
    began, optimizers, progress = time.monotonic(), _optimizers(stage, replay), Progress()
    if saved := ranks.share(
        checkpoint.read_bytes() if ranks.leads and checkpoint.exists() else b""
    ):
        progress = load_checkpoint(
            saved, checkpoint, stage.model, optimizers, stage.state, ranks.rank
        )
    if progress.done:
        return progress
    backward = _backward(stage, ranks, replay)
    earlier = saved_at = progress.seconds
    interval = min(SAVE_EVERY_SECONDS, max(2, budget.seconds / 6) if not budget.steps else math.inf)
    batches = stage.batches(progress.step) if stage.batches else itertools.repeat({})
    if stage.batches and stage.ahead:
        batches = _prefetched(batches, ranks.device)
    logs: list[tuple[int, dict[str, Tensor]]] = []
    while True:
        progress.seconds = earlier + time.monotonic() - began
        if budget.steps is None:  # even with no time left, one step: each stage leaves a trace
            spent = max(progress.seconds / max(earlier + budget.seconds, 1e-9), budget.cut_short())
            spent = max(spent, progress.step / budget.most_steps) if progress.step else 0
        else:
            spent = progress.step / budget.steps if budget.steps else 1
        due: float = progress.step and progress.seconds - saved_at > interval
        (spent, due), stop = ranks.agree(spent, due)
        progress.done = spent >= 1
        report(f"Training the {stage.name}", spent)
        if progress.done or stop or due:
            ranks.take_the_leaders(stage.model)
            _check_finite(stage, progress)
            _write_history(progress, logs)
            states = ranks.gather({name: t.cpu() for name, t in stage.state.state_dict().items()})
            if ranks.leads:
                save_checkpoint(checkpoint, stage.model, optimizers, states, progress)
                if on_save:
                    on_save(stage.name, progress)
            saved_at = progress.seconds
        if stop:
            raise KeyboardInterrupt
        if progress.done:
            return progress

        asked = time.monotonic()
        batch = next(batches)
        progress.waiting += time.monotonic() - asked
        rng = np.random.default_rng([seed, progress.step, ranks.rank, 1])
        with without_denormals():
            logs.append((progress.step, backward(on(ranks.device, batch | stage.draw(rng, spent)))))
            scale = min((progress.step + 1) / WARM_UP_STEPS, decay(spent))
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * scale
                optimizer.step()
        progress.step += 1


def on(device: torch.device, batch: Batch) -> Batch:
    return {
        name: part.to(device, non_blocking=True) if isinstance(part, Tensor) else part
        for name, part in batch.items()
    }


def _backward(
    stage: Stage, ranks: Distributed, replay: bool
) -> Callable[[Batch], dict[str, Tensor]]:
    """A function that leaves a batch's gradients with the weights, and gives figures to log."""
    objective: nn.Module = _Objective(stage)
    if ranks.size > 1:
        objective = DistributedDataParallel(objective)

    def backward(batch: Batch) -> dict[str, Tensor]:
        with autocast(ranks.device, training=True):
            loss, figures = objective(batch)
        stage.model.zero_grad(set_to_none=not replay)
        loss.backward()
        nn.utils.clip_grad_norm_(stage.model.parameters(), 1.0)
        return {"loss": loss.detach(), **figures}

    return Replayed(backward) if replay else backward


class _Objective(nn.Module):
    """DDP averages gradients only over what runs inside a module's `forward`."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.model, self._loss = stage.model, stage.loss

    def forward(self, batch: Batch) -> Losses:
        loss, logs = self._loss(batch)
        return loss, {name: value.detach() for name, value in logs.items()}


def _optimizers(stage: Stage, replay: bool) -> list[torch.optim.Optimizer]:
    """SOAP for every matrix and convolution, and AdamW for the rest."""
    weights = [weight for weight in stage.model.parameters() if weight.requires_grad]
    matrices = [weight for weight in weights if weight.ndim > 1 and stage.soap]
    rest = [weight for weight in weights if not (weight.ndim > 1 and stage.soap)]
    optimizers: list[torch.optim.Optimizer] = []
    if matrices:
        optimizers.append(Soap(matrices, _SOAP_SHARE * stage.lr, weight_decay=0.02, replay=replay))
    if rest:
        lr = _ADAM_SHARE * stage.lr
        optimizers.append(torch.optim.AdamW(rest, lr, (0.9, 0.99), weight_decay=0, fused=True))
    return optimizers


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
            yield batch


def _check_finite(stage: Stage, progress: Progress) -> None:
    if not math.isfinite(torch.stack([w.sum() for w in stage.model.parameters()]).sum().item()):
        raise WorldletError(
            f"The loss of the {stage.name} turned NaN by step {progress.step}. The last good "
            "checkpoint is kept. Try a lower --lr, or another --seed, in a new folder."
        )


def _write_history(progress: Progress, logs: list[tuple[int, dict[str, Tensor]]]) -> None:
    """Empties `logs` into a bounded, even sample of the steps, however long the run."""
    history = progress.history
    for step, figures in logs:
        if step % (int(history[1]["step"]) if len(history) > 1 else 1) == 0:
            history.append({"step": step} | {k: round(v.item(), 5) for k, v in figures.items()})
            if len(history) > _MOST_LOGS:
                del history[1::2]
    logs.clear()
