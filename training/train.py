"""A training run, top to bottom: tokenizer, encoding, actions, painter, dynamics."""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import torch

from models.world import World
from training.checkpoint import Progress, weights_checksum
from training.data import TrainingSet, Transitions, encode, join
from training.distributed import Distributed
from training.folder import RunFolder
from training.init import drop_compositor, needs_compositor
from training.loop import Budget, Stage, fit
from training.painter import count_overlay, painter_stage, settle_shifts
from training.settings import BATCHES, GPU_BATCH_FACTOR, LR, Settings
from training.stages import (
    PATCHED,
    actions_stage,
    count_shifts,
    dynamics_stage,
    most_camera_steps,
    tokenizer_stage,
)
from training.watch import Say, Watcher
from utils.errors import WorldletError
from utils.progress import Report

SCORING_SHARE = 0.1  # of a run's time is left for the scores and the pictures
_LONG_RUN = 900  # seconds; scoring never takes more than it does in a run this long
_GPU_SPEED = 30  # samples per second on a GPU over those on two cores, by estimate
_CPU_DATA_BYTES = 2**31
_SLOW_TO_OPEN = "Starting took over half of the time asked. Training gets half, and ends late."


class Run:
    """`began` is when this process took it up, by `time.monotonic`. `say` gets lines for the user.

    Once `cut_short` is true, a run by the clock ends with what it has learned so far.
    """

    def __init__(
        self,
        settings: Settings,
        folder: RunFolder,
        ranks: Distributed,
        began: float,
        report: Report,
        *,
        say: Say | None = None,
        cut_short: Callable[[], bool] = bool,
    ) -> None:
        self._settings, self._folder, self._ranks = settings, folder, ranks
        self._outer_report, self._say, self._cut_short = report, say, cut_short
        asked = 60 * (settings.minutes or 0)
        if "opening" not in folder.state:
            folder.note(opening=time.monotonic() - began)
            if folder.state["opening"] > asked / 2 > 0 and ranks.leads:
                warnings.warn(_SLOW_TO_OPEN, stacklevel=2)
        # The clock of the stages starts once the footage is open, and stands still while stopped.
        self._seconds = max(asked - folder.state["opening"], asked / 2)
        self._began = self._noted = time.monotonic() - folder.state.get("seconds", 0)
        self._cpu_seconds = self._seconds * (_GPU_SPEED if ranks.device.type == "cuda" else 1)
        self._progress: dict[str, Progress] = {}

    def train(self, world: World, data: TrainingSet) -> dict[str, Progress]:
        """Trains `world` in place, and rounds its weights as its file will hold them."""
        settings, ranks = self._settings, self._ranks
        with _explaining_memory(settings):
            world.networks.to(ranks.device)
            self._watcher = Watcher(world, data.footages[0], self._folder.path, self._say)
            if settings.stage != "dynamics":
                self._fit_tokenizer(world, data)
            world.networks.tokenizer.half().float()  # so the dynamics learns the stored tokens
            if not ranks.share(needs_compositor(world, data)):
                drop_compositor(world)
            if settings.stage != "tokenizer":
                groups = self._encode(world, data)
                if painter := world.networks.dynamics.painter:
                    count_overlay(painter, groups[0], ranks)
                    for steps in groups:
                        settle_shifts(painter, steps)
                most_steps = most_camera_steps(world, groups)
                count_shifts(world, groups, ranks)
                if actions := actions_stage(world, groups, self._batch_size("actions")):
                    self._fit(actions, most_steps=most_steps)
                if painter:
                    seed = settings.seed, ranks.rank
                    self._fit(painter_stage(world, groups, self._batch_size("painter"), seed))
                self._fit(dynamics_stage(world, groups, self._batch_size("dynamics")))
        ranks.assert_equal(weights_checksum(world.networks))
        world.networks.half().float()
        return self._progress

    def _fit(self, stage: Stage, lr_scale: float = 1, most_steps: float = math.inf) -> None:
        settings = self._settings
        steps = getattr(settings.stage_steps, stage.name, None)
        self._progress[stage.name] = fit(
            dataclasses.replace(stage, lr=settings.lr or LR * lr_scale),
            Budget(steps, self._seconds_for(stage.name), self._cut_short, most_steps),
            self._ranks,
            self._folder.checkpoint(stage.name),
            seed=settings.seed,
            report=self._report,
            on_save=self._watcher,
        )

    def _encode(self, world: World, data: TrainingSet) -> list[Transitions]:
        """Each rank's share of the footage, on its device: as much as time and memory allow, and
        the steps can use. A resumed run takes the same again.
        """
        ranks, steps, pieces = self._ranks, self._settings.stage_steps, data.pieces()
        of_each = [
            [p for p in pieces if p[0] == n][: ranks.size] for n in range(len(data.footages))
        ]
        firsts = [
            dealt[ranks.rank % len(dealt)] for dealt in of_each
        ]  # every rank has every footage
        rest = [piece for piece in pieces if piece not in of_each[piece[0]]]
        own, most = firsts + rest[ranks.rank :: ranks.size], len(firsts) + len(rest[:: ranks.size])
        count, seconds = self._folder.state.get("pieces"), self._seconds_for("encoding")
        room = _CPU_DATA_BYTES
        if ranks.device.type == "cuda":
            room = torch.cuda.mem_get_info(ranks.device)[0] // 3
        began, encoded, frames, size = time.monotonic(), [], 0, 0
        for number in range(1, most + 1):
            if number <= len(own):
                encoded.append(encode(world, data, *own[number - 1]))
                frames, size = (
                    frames + len(encoded[-1].ends),
                    size + sum(t.nbytes for t in encoded[-1]),
                )
            if count:
                used = number / count
            elif steps:
                used = max(
                    size / room, frames / (1 + steps.dynamics * self._batch_size("dynamics"))
                )
            else:
                used = max(size / room, (time.monotonic() - began) / max(seconds, 1e-9))
            (used,), stop = ranks.agree(max(used, self._cut_short()))
            self._report("Encoding the footage", min(1, max(used, number / most)))
            if stop:
                raise KeyboardInterrupt
            if used >= 1 and number >= len(firsts):
                break
        self._folder.note(pieces=number)
        return join(encoded, data, ranks.device)

    def _seconds_for(self, part: str) -> float:
        """Until it must be over. What one part saves, the next may use.

        The tokenizer levels off first, so the more can be computed, the more goes to the dynamics.
        """
        settings, worth = self._settings, self._cpu_seconds
        end = self._seconds - SCORING_SHARE * min(self._seconds, _LONG_RUN) * settings.scored
        briefly = 0.7 if settings.start else 0.44
        shares = {
            "tokenizer": np.interp(worth, (60, 300, 1800), (briefly, 0.44, 0.2)),
            # A GPU measures motion no faster.
            "encoding": 0.16 if self._ranks.device.type == "cuda" else 0.08,
            "actions": np.interp(worth, (300, 1800), (0.1, 0.02)),
            "painter": np.interp(worth, (300, 1800), (0.12, 0.33)),
        }
        if settings.stage == "dynamics":
            shares["tokenizer"] = 0
        over_by = dict(zip(shares, np.cumsum([*shares.values()]) * self._seconds, strict=True))
        deadline = end if part in ("dynamics", settings.stage) else float(over_by[part])
        return self._began + deadline - time.monotonic()

    def _fit_tokenizer(self, world: World, data: TrainingSet) -> None:
        """A minute of adapting gains most from many short strides on the game's own frames. It
        cannot win back what long ones undo, and has no time to learn colours by heart.
        """
        settings = self._settings
        adapting = settings.start and settings.minutes
        haste = float(np.interp(self._cpu_seconds, (60, 1800), (1, 0))) if adapting else 0
        size = settings.batch or round(self._batch_size("tokenizer") * (1 - haste / 2))
        patched = PATCHED * (1 - 0.8 * haste)
        stage = tokenizer_stage(world, data, size, self._ranks.rank, patched)
        self._fit(stage, 1 - haste / 4)

    def _batch_size(self, stage: str) -> int:
        factor = GPU_BATCH_FACTOR if self._ranks.device.type == "cuda" else 1
        return self._settings.batch or BATCHES[stage] * factor

    def _report(self, doing: str, share: float | None) -> None:
        self._outer_report(doing, share)
        if time.monotonic() - self._noted > 10 or self._ranks.interrupted:
            self._noted = time.monotonic()
            self._folder.note(seconds=self._noted - self._began)


@contextlib.contextmanager
def _explaining_memory(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch raises a plain RuntimeError.
        if not isinstance(error, (MemoryError, torch.OutOfMemoryError)) and (
            "DefaultCPUAllocator" not in str(error)
        ):
            raise
        smaller = f" than {settings.batch}" if settings.batch else ""
        raise WorldletError(
            f"The model is too large for the memory. Give a smaller --batch{smaller}, such as 4, "
            "or a smaller --model or --size."
        ) from error
