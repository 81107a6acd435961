"""A run's folder: it becomes the world, and until then holds what a resumed run needs."""

import dataclasses
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage
from models.storage import CONFIG, WEIGHTS
from training.distributed import Distributed
from training.settings import Settings
from utils.errors import WorldletError
from utils.files import digest, replacing, write_text

RUN = "run.json"
_EXTENSIBLE = ("minutes", "steps", "start", "model", "stage", "lr", "batch")  # may change by round
_SHARP = 35  # dB; such a tokenizer is left alone, as new tokens would cost the dynamics its work


class RunFolder:
    """The leader's copy of run.json is the truth for all ranks."""

    def __init__(self, path: Path, ranks: Distributed, *, resume: bool) -> None:
        self.path, self._ranks = path, ranks
        self._checkpoints = path / "checkpoints"
        saved = ranks.share(self._claim(resume) if ranks.leads else b"")
        try:
            self.state: dict[str, Any] = dict(json.loads(saved or "{}"))
        except (ValueError, TypeError):
            raise WorldletError(
                f"{path / RUN} is damaged. Train again into an empty folder."
            ) from None

    @property
    def began_as_format_1(self) -> bool:
        return "asked" in self.state and self.state.get("began_as_format", 1) == 1

    @property
    def earlier_world(self) -> Path:
        """What a finished run had made, while it is given more time."""
        return self._checkpoints / "earlier"

    def extend(self, settings: Settings) -> Settings:
        """The settings of what is left to do. If they ask for more than a finished run has had,
        that is a new round, which starts from the run's world.
        """
        unit = "minutes" if settings.minutes else "steps"
        wanted, asked = getattr(settings, unit), self.state.get("asked", {})
        had = self.state.get("total", asked).get(unit)
        if "summary" in self.state and isinstance(had, int | float) and wanted > had:
            self._check(asked, dataclasses.asdict(settings), _EXTENSIBLE)
            if self._ranks.leads:
                for name in (CONFIG, WEIGHTS):
                    with replacing(self.earlier_world / name) as partial:
                        shutil.copyfile(self.path / name, partial)
            self._ranks.share(True)  # the others wait for the copy
            sharp = all(
                s["reconstruction"]["psnr"] >= _SHARP for s in self.state["summary"]["scores"]
            )
            more = wanted - had if settings.minutes else max(3, wanted - had)
            self.state = {"asked": {key: asked[key] for key in ("footage", "processes")}}
            self.state["round"] = {
                unit: more,
                "stage": settings.stage or (sharp and "dynamics") or None,
            }
            self.note(total={unit: wanted}, began_as_format=2)
        if "round" not in self.state:
            return settings
        self._check(
            self.state["total"], {name: getattr(settings, name) for name in self.state["total"]}
        )
        start = self.path if "summary" in self.state else self.earlier_world
        return dataclasses.replace(settings, start=str(start), model=None, **self.state["round"])

    def begin(self, settings: Settings, footages: Sequence[Footage], start_weights: object) -> None:
        """Writes down what this run is, or checks that it is the one being resumed."""
        asked = dataclasses.asdict(settings) | {
            "footage": [
                digest(f.facts.fingerprint, f.shape, f.fps, f.training, f.cuts) for f in footages
            ],
            "start": start_weights,
            "processes": self._ranks.size,
        }
        self._check(self.state.get("asked", {}), asked, ("start",) * ("round" in self.state))
        if self.began_as_format_1 and "began_as_format" not in self.state:
            self._drop_format_1()
        self.note(asked=asked, began_as_format=1 if self.began_as_format_1 else 2)

    def _check(self, before: dict[str, Any], now: dict[str, Any], but: Sequence[str] = ()) -> None:
        before, now = (
            each | {"fps": each["fps"] or DEFAULT_FPS} if "fps" in each else each
            for each in (before, now)
        )
        for name, value in json.loads(json.dumps(now)).items():
            if name not in but and before.get(name, value) != value:
                named = {"footage": "other footage", "start": "another --from"}
                change = named.get(name, f"{name} {before[name]}, not {value}")
                raise WorldletError(f"Cannot resume {self.path}: it was started with {change}.")

    def _drop_format_1(self) -> None:
        """Of a run that would have made a format-1 world, only the tokenizer's work applies."""
        if self._ranks.leads:
            for stage in ("actions", "dynamics"):
                self.checkpoint(stage).unlink(missing_ok=True)
        shutil.rmtree(self.path / "tokens", ignore_errors=True)
        self.state.pop("seconds", None)  # the other stages get their time again

    def checkpoint(self, stage: str) -> Path:
        return self._checkpoints / f"{stage}.safetensors"

    def note(self, **facts: Any) -> None:
        self.state |= facts
        if self._ranks.leads:
            write_text(self.path / RUN, json.dumps(self.state, indent=1) + "\n")

    def clear_work(self) -> None:
        if self._ranks.leads:
            shutil.rmtree(self._checkpoints, ignore_errors=True)

    def _claim(self, resume: bool) -> bytes:
        if self.path.exists() and not self.path.is_dir():
            raise WorldletError(f"{self.path} is a file. Choose a new or empty folder.")
        if (self.path / RUN).is_file() and b'"asked"' in (saved := (self.path / RUN).read_bytes()):
            if resume:
                return saved
            raise WorldletError(
                f"{self.path} already holds a run. Add --resume to go on, or choose another folder."
            )
        leftovers = (".partial", ".writer", ".DS_Store")
        if other := next((p for p in self.path.glob("*") if not p.name.endswith(leftovers)), None):
            raise WorldletError(
                f"{self.path} holds something else ({other.name}). Choose a new or empty folder."
            )
        return b""
