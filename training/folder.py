"""A run's folder: it becomes the world, and until then holds what a resumed run needs."""

import dataclasses
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets.footage import Footage
from training.distributed import Team
from training.settings import Settings
from utils.errors import WorldletError
from utils.files import digest, write_text

RUN = "run.json"


class RunFolder:
    """The leader's copy of run.json is the truth for all ranks."""

    def __init__(self, path: Path, team: Team, *, resume: bool) -> None:
        self.path, self._team = path, team
        self.tokens, self._checkpoints = path / "tokens", path / "checkpoints"
        saved = team.share(self._claim(resume) if team.leads else b"")
        try:
            self.state: dict[str, Any] = dict(json.loads(saved or "{}"))
        except (ValueError, TypeError):
            raise WorldletError(
                f"{path / RUN} is damaged. Train again into an empty folder."
            ) from None

    def begin(self, settings: Settings, footages: Sequence[Footage], start_weights: object) -> None:
        """Writes down what this run is, or checks that it is the one being resumed."""
        asked = dataclasses.asdict(settings) | {
            "footage": [
                digest(f.facts.fingerprint, f.shape, f.fps, f.training, f.cuts) for f in footages
            ],
            "start": start_weights,
            "processes": self._team.size,
        }
        asked = json.loads(json.dumps(asked))
        for name, value in asked.items():
            if (before := self.state.get("asked", asked).get(name, value)) != value:
                named = {"footage": "other footage", "start": "another --from"}
                change = named.get(name, f"{name} {before}, not {value}")
                raise WorldletError(f"Cannot resume {self.path}: it was started with {change}.")
        self.note(asked=asked)

    def checkpoint(self, stage: str) -> Path:
        return self._checkpoints / f"{stage}.safetensors"

    def note(self, **facts: Any) -> None:
        self.state |= facts
        if self._team.leads:
            write_text(self.path / RUN, json.dumps(self.state, indent=1) + "\n")

    def clear_work(self) -> None:
        """Each machine has its own tokens; only the leader has checkpoints."""
        shutil.rmtree(self.tokens, ignore_errors=True)
        if self._team.leads:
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
