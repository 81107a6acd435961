"""A training run, top to bottom: the tokenizer, loading the footage, the actions, the dynamics."""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Iterator

import torch

from models.world import World
from training.checkpoint import Progress
from training.data import TrainingSet, Transitions, join, load
from training.distributed import Distributed
from training.folder import RunFolder
from training.init import count_steps
from training.loop import Budget, Stage, fit
from training.settings import BATCHES, GPU_BATCH_FACTOR, LR, MOST_STEPS, Settings
from training.stages import actions_stage, dynamics_stage, tokenizer_stage
from training.watch import Say, Watcher
from utils.errors import WorldletError
from utils.progress import Report

# Left for the scores and the pictures: a share of the time, and at most so many seconds a footage.
_SCORING_SHARE, _SCORING_SECONDS = 0.3, 25
# The most that each part may take of the time. The dynamics gets all that is left.
_SHARES = {"tokenizer": 0.25, "loading": 0.08, "actions": 0.05}
_TOKENIZER_SECONDS = 28  # it gains fastest in these, so a short run gives it up to twice its share
_CPU_DATA_BYTES = 2**31
_MEASURED = 30_000  # frames whose motion is measured, to lead the flow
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
        self._progress: dict[str, Progress] = {}

    def train(
        self, world: World, data: TrainingSet, finished: dict[str, Progress] | None = None
    ) -> dict[str, Progress]:
        """Trains `world` in place, and rounds its weights as its file will hold them."""
        settings, ranks, self._progress = self._settings, self._ranks, dict(finished or {})
        self._footages = len(data.footages)
        with _explaining_memory(settings):
            world.networks.to(ranks.device)
            self._watcher = Watcher(world, data.footages[0], self._folder.path, self._say)
            if settings.stage != "dynamics" and "tokenizer" not in self._progress:
                self._fit(tokenizer_stage(world, data, self._batch_size("tokenizer"), ranks.rank))
            world.networks.tokenizer.half().float()  # so the dynamics learns the stored tokens
            if settings.stage != "tokenizer":
                groups, count = self._load(world, data), 2 * settings.steps_to_study
                if world.networks.key_reader and not settings.head_start:
                    self._fit(actions_stage(world, groups, self._batch_size("actions"), count))
                batch_size = self._batch_size("dynamics")
                self._fit(dynamics_stage(world, groups, batch_size, settings.head_start))
                count_steps(world, self._progress["dynamics"].step)
        world.networks.half().float()
        return self._progress

    def _fit(self, stage: Stage) -> None:
        settings = self._settings
        steps = getattr(settings.stage_steps, stage.name, None)
        most = math.inf if stage.name == settings.stage else MOST_STEPS.get(stage.name, math.inf)
        self._progress[stage.name] = fit(
            dataclasses.replace(stage, lr=settings.lr or LR),
            Budget(steps, self._seconds_for(stage.name), self._cut_short, most),
            self._ranks,
            self._folder.checkpoint(stage.name),
            seed=settings.seed,
            report=self._report,
            on_save=self._watcher,
        )

    def _load(self, world: World, data: TrainingSet) -> list[Transitions]:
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
        count, seconds = self._folder.state.get("pieces"), self._seconds_for("loading")
        room = _CPU_DATA_BYTES
        if ranks.device.type == "cuda":
            room = torch.cuda.mem_get_info(ranks.device)[0] // 3
        began, loaded, frames, size = time.monotonic(), [], 0, 0
        for number in range(1, most + 1):
            if number <= len(own):
                loaded.append(load(world, data, *own[number - 1], frames < _MEASURED))
                frames, size = (
                    frames + len(loaded[-1].ends),
                    size + sum(t.nbytes for t in loaded[-1]),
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
            self._report("Loading the footage", min(1, max(used, number / most)))
            if stop:
                raise KeyboardInterrupt
            if used >= 1 and number >= len(firsts):
                break
        self._folder.note(pieces=number)
        return join(loaded, data, ranks.device)

    def _seconds_for(self, part: str) -> float:
        scoring = min(_SCORING_SHARE * self._seconds, _SCORING_SECONDS * self._footages)
        end = self._seconds - scoring * self._settings.scored
        left = self._began + end - time.monotonic()
        if part in ("dynamics", self._settings.stage):
            return left
        # A resumed stage has had some of its share already.
        starts = self._folder.state.get("starts", {})
        if part not in starts:
            self._folder.note(starts=starts | {part: time.monotonic() - self._began})
        seconds = _SHARES[part] * self._seconds
        if part == "tokenizer":
            seconds = max(seconds, min(2 * seconds, _TOKENIZER_SECONDS))
        deadline = self._folder.state["starts"][part] + seconds
        return min(left, self._began + deadline - time.monotonic())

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
