"""A run's folder: it becomes the world, and until then holds what a resumed run needs."""

import dataclasses
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets.footage import Footage
from training.distributed import Distributed
from training.settings import Settings
from utils.errors import WorldletError
from utils.files import digest, write_text

RUN = "run.json"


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

    def begin(self, settings: Settings, footages: Sequence[Footage], start_weights: object) -> None:
        """Writes down what this run is, or checks that it is the one being resumed."""
        asked = dataclasses.asdict(settings) | {
            "footage": [
                digest(f.facts.fingerprint, f.shape, f.fps, f.training, f.cuts) for f in footages
            ],
            "start": start_weights,
            "processes": self._ranks.size,
        }
        asked = json.loads(json.dumps(asked))
        for name, value in asked.items():
            if (before := self.state.get("asked", asked).get(name, value)) != value:
                named = {"footage": "other footage", "start": "another --from"}
                change = named.get(name, f"{name} {before}, not {value}")
                raise WorldletError(f"Cannot resume {self.path}: it was started with {change}.")
        if self.began_as_format_1 and "began_as_format" not in self.state:
            self._drop_format_1()
        self.note(asked=asked, began_as_format=1 if self.began_as_format_1 else 2)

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
