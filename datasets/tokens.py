"""The token cache: a folder with one safetensors file per shot, its size given in its name.

Every array in a file has one entry per frame. `digits` is [frames, digits, height, width].
"""

import contextlib
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from utils.errors import WorldletError, cause
from utils.files import replacing, write_text

INDEX = "index.json"
_NAME = re.compile(r"(?P<key>.+)_(\d+)x(\d+)x(\d+)\.safetensors")


class Shot(NamedTuple):
    file: str
    frames: int
    height: int  # in tokens
    width: int


def write_shot(folder: Path, key: str, arrays: dict[str, np.ndarray]) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    frames, _, height, width = arrays["digits"].shape
    with replacing(folder / f"{key}_{frames}x{height}x{width}.safetensors") as partial:
        partial.write_bytes(save(arrays, {"crc32": _checksum(arrays)}))


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return str([zlib.crc32(arrays[name].tobytes()) for name in sorted(arrays)])


class TokenFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.shots = _index(path)

    def read(self, shot: Shot, start: int, stop: int) -> dict[str, np.ndarray]:
        """Frames [start, stop) of every array, with zeros for those before the shot's first."""
        with self._opened(shot) as file:
            arrays = {name: file.get_slice(name)[max(start, 0) : stop] for name in file.keys()}
            if any(len(array) != stop - max(start, 0) for array in arrays.values()):
                raise OSError("it is shorter than its name says")
        if start >= 0:
            return arrays
        return {
            name: np.concatenate([np.zeros((-start, *array.shape[1:]), array.dtype), array])
            for name, array in arrays.items()
        }

    def verify(self, shot: Shot) -> None:
        with self._opened(shot) as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}
            if (file.metadata() or {}).get("crc32") != _checksum(arrays):
                raise OSError("its checksum is wrong")

    @contextlib.contextmanager
    def _opened(self, shot: Shot) -> Iterator[Any]:
        try:
            with safe_open(self.path / shot.file, "np") as file:
                yield file
        except (OSError, SafetensorError) as error:
            raise WorldletError(
                f"The token file {self.path / shot.file} is damaged: {cause(error)}. "
                "Delete it and resume: it will be encoded again."
            ) from error


def _index(folder: Path) -> list[Shot]:
    """The folder's shots. The stored list is used only while the folder has those very files."""
    names = sorted(path.name for path in folder.glob("*.safetensors"))
    with contextlib.suppress(OSError, ValueError, TypeError):
        stored = [Shot(*row) for row in json.loads((folder / INDEX).read_bytes())]
        if [shot.file for shot in stored] == names:
            return stored
    shots = []
    for name in names:
        if not (match := _NAME.fullmatch(name)):
            raise WorldletError(f"{folder / name} is no token file: its name gives no size.")
        shots.append(Shot(name, *map(int, match.groups()[1:])))
    with contextlib.suppress(WorldletError):  # a read-only folder is fine
        write_text(folder / INDEX, json.dumps(shots))
    return shots
