"""A run's folder: it becomes the world, and until then holds what a resumed run needs."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage
from models.config import WorldConfig
from models.storage import GENERAL_START, read_config
from training.distributed import Distributed
from training.settings import LR, Settings, decay
from utils.errors import WorldletError
from utils.files import digest, write_json
from utils.names import BUILT_IN_PREFIX
from utils.outputs import RUN, check_resumable, read_run

_BUDGETS = ("minutes", "steps")
# These may change from one round to the next.
_EXTENSIBLE = (*_BUDGETS, "start", "model", "stage", "lr", "batch", "head_start")
# Shipped worlds that a stopped run may have started from, by the checksums that they had then.
_REPLACED = {907102368: "base-2", 1373632727: "paddles"}
_SHARP = 35  # dB; such a tokenizer is left alone, as new tokens would cost the dynamics its work


class RunFolder:
    """The leader's run.json is the truth for all ranks. Nothing is written before `begin`."""

    def __init__(self, path: Path, ranks: Distributed, *, resume: bool) -> None:
        self.path, self._ranks = path, ranks
        self._checkpoints = path / "checkpoints"
        self._found = ranks.share(read_run(path, RUN, resume) if ranks.leads else {})
        self.state: dict[str, Any] = dict(self._found)

    @property
    def is_of_earlier_release(self) -> bool:
        """Whether it is a stopped run whose checkpoints are not of today's networks."""
        stopped = "asked" in self.state and "summary" not in self.state
        return stopped and "format" not in self.state

    def extend(self, settings: Settings) -> Settings:
        """The settings of what is left to do. If they ask for more than a finished run has had,
        that is a new round, which starts from the run's world.
        """
        unit = "minutes" if settings.minutes else "steps"
        wanted, asked = getattr(settings, unit), self.state.get("asked", {})
        had = self.state.get("total", asked).get(unit)
        if (summary := self.state.get("summary")) and isinstance(had, int | float) and wanted > had:
            self._check(asked, dataclasses.asdict(settings), _EXTENSIBLE)
            sharp = all(s["reconstruction"]["psnr"] >= _SHARP for s in summary["scores"])
            more = wanted - had if settings.minutes else max(3, wanted - had)
            stage = settings.stage or (sharp and "dynamics") or None
            round_ = {unit: more, "stage": stage}
            goes_on = stage == "dynamics" and "dynamics" in summary.get("steps", ())
            if goes_on and read_config(self.path).format_version == WorldConfig.format_version:
                # It takes up the ramps and the decay where one run of the whole length would be.
                spent = had / wanted
                round_ |= {"head_start": spent, "lr": (settings.lr or LR) * decay(spent)}
            self.state = {
                "asked": {key: asked[key] for key in ("footage", "processes")},
                "round": round_,
                "total": {unit: wanted},
                "earlier_summary": summary,
                "format": WorldConfig.format_version,
            }
        if "round" not in self.state:
            return settings
        self._check(
            self.state["total"], {name: getattr(settings, name) for name in self.state["total"]}
        )
        start = str(self.path.absolute())  # its world stays until a better one is whole
        return dataclasses.replace(settings, start=start, model=None, **self.state["round"])

    @contextlib.contextmanager
    def begin(
        self, settings: Settings, footages: Sequence[Footage], start_weights: object
    ) -> Iterator[None]:
        """Writes down what this run is, or checks that it is the one being resumed. If it then
        fails before it has learned anything, the folder is as it was.
        """
        asked = dataclasses.asdict(settings) | {
            "footage": [
                digest(f.facts.fingerprint, f.shape, f.fps, f.training, f.cuts) for f in footages
            ],
            "start": start_weights,
            "processes": self._ranks.size,
        }
        name = (settings.start or "").removeprefix(BUILT_IN_PREFIX)
        replaced = _REPLACED.get(self.state.get("asked", {}).get("start")) == name
        if replaced and name != GENERAL_START and settings.stage == "dynamics":
            raise WorldletError(
                f"Cannot resume {self.path}: it has learned on the tokens of an earlier {name}. "
                "Give --from a copy of that one, which worldlet's source has in tests/released."
            )
        free = ("start",) * ("round" in self.state or replaced)
        self._check(
            self.state.get("asked", {}), asked, free + _BUDGETS * self.is_of_earlier_release
        )
        if "asked" not in self.state:
            self.state["format"] = WorldConfig.format_version
        self.note(asked=self.state.get("asked", {}) | asked)
        try:
            yield
        except Exception:
            if self._ranks.leads and not any(self._checkpoints.glob("*.safetensors")):
                self._restore()
            raise

    def _restore(self) -> None:
        self.clear_work()
        with contextlib.suppress(WorldletError):  # the first error is the one to tell
            if self._found:
                write_json(self.path / RUN, self._found)
            else:
                (self.path / RUN).unlink()

    def _check(self, before: dict[str, Any], now: dict[str, Any], but: Sequence[str] = ()) -> None:
        before, now = (
            each | {"fps": each["fps"] or DEFAULT_FPS} if "fps" in each else each
            for each in (before, now)
        )
        check_resumable(self.path, before, {name: now[name] for name in now if name not in but})

    def checkpoint(self, stage: str) -> Path:
        return self._checkpoints / f"{stage}.safetensors"

    def note(self, **facts: Any) -> None:
        self.state |= facts
        if self._ranks.leads:
            write_json(self.path / RUN, self.state)

    def clear_work(self) -> None:
        if self._ranks.leads:
            shutil.rmtree(self._checkpoints, ignore_errors=True)
