"""Finds TinyWorlds' checkpoints, in both layouts, and reads them without running any code."""

import pickle
import re
import threading
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from utils.errors import WorldletError, cause

PARTS = ("video_tokenizer", "latent_actions", "dynamics")
WEIGHTS, SETTINGS = "model_state_dict.pt", "state.pt"
_ITS_CLASSES = ("DistributedConfig", "FSDPMixedPrecisionConfig", "DeviceType")
_allow_list = threading.Lock()  # torch keeps one for the whole process
AnyPath = TypeVar("AnyPath", bound=PurePath)


class Checkpoint(NamedTuple):
    name: str
    weights: dict[str, Tensor]
    settings: dict[str, Any]


class _Inert:
    """Stands in for the classes of TinyWorlds' own that its settings mention."""

    def __init__(self, *_: object) -> None:
        pass


def find_checkpoints(place: Path) -> dict[str, Path]:
    """`place` is one checkpoint, or has them up to three folders deep. Empty if it has none."""
    if place.is_file() or (place / WEIGHTS).is_file():
        return latest([place / WEIGHTS if place.is_dir() else place])
    patterns = ("*/" * depth + end for depth in range(4) for end in ("*.pth", f"*/{WEIGHTS}"))
    return latest(path for pattern in patterns for path in place.glob(pattern))


def latest(files: Iterable[AnyPath]) -> dict[str, AnyPath]:
    """For each part, the file or the folder with the highest step."""
    found = []
    for file in files:
        path = file.parent if file.name == WEIGHTS else file
        step = re.search(r"step_(\d+)", path.name)
        part = next((part for part in PARTS if part in path.name), None)
        if step and part and (file.name == WEIGHTS or file.suffix == ".pth"):
            found.append((int(step[1]), path, part))
    return {part: path for _, path, part in sorted(found)}


def read_checkpoint(path: Path) -> Checkpoint:
    state = _load(path / SETTINGS if path.is_dir() else path)
    weights = _load(path / WEIGHTS) if path.is_dir() else state.get("model")
    if not isinstance(state.get("config"), dict):
        raise WorldletError(f"{path.name} has no settings under the key 'config'.")
    if not isinstance(weights, dict) or not all(isinstance(w, Tensor) for w in weights.values()):
        raise WorldletError(f"{path.name} has no weights.")
    if any("ffn.router." in str(name) for name in weights):
        raise WorldletError(f"{path.name} is a mixture of experts, which worldlet cannot run.")
    plain = {re.sub(r"\b(_orig_mod|module)\.", "", str(name)): w for name, w in weights.items()}
    return Checkpoint(path.name, plain, state["config"])


def _load(path: Path) -> dict[str, Any]:
    name = f"{path.parent.name}/{path.name}" if path.name in (WEIGHTS, SETTINGS) else path.name
    stand_ins: list[Any] = [(_Inert, f"utils.config.{each}") for each in _ITS_CLASSES]
    try:
        with _allow_list, torch.serialization.safe_globals(stand_ins):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a broken pickle can fail in any way at all
        asked = re.search(r"GLOBAL (\S+)", str(error))
        if asked and isinstance(error, pickle.UnpicklingError):
            raise WorldletError(
                f"{name} would run code ({asked[1][:80]}) when unpickled, so it is not opened."
            ) from None
        reason = (
            "it is no checkpoint" if isinstance(error, pickle.UnpicklingError) else cause(error)
        )
        raise WorldletError(f"{name} cannot be read: {reason[:200]}.") from None
    if not isinstance(stored, dict):
        raise WorldletError(f"{name} is no TinyWorlds checkpoint.")
    return stored
