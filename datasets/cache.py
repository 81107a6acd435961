"""The cache format: an HDF5 file of frames, one uncompressed chunk each, and what is known of them.

Uncompressed, because a training batch then costs one copy per frame and no decoding.
"""

import contextlib
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from utils.errors import WorldletError, printable
from utils.files import replacing, writing

FORMAT_VERSION = 1
MAX_SIDE = 8192
MAX_ACTIONS = 64
NOMINAL_FPS = 60.0  # TinyWorlds' caches state no rate
CACHE_SUFFIXES = (".h5", ".hdf5")
_INDEX_BYTES = 2**16
_SPARE_BYTES = 2**18  # more than a growing cache's facts and index take at once


@dataclass
class Facts:
    """Everything that a cache knows beside its frames."""

    fps: float = NOMINAL_FPS
    cuts: list[int] = field(default_factory=list)  # the frames that begin a new shot
    frozen: list[tuple[int, int]] = field(default_factory=list)  # [start, stop) of each pause
    actions: np.ndarray | None = None  # actions[t] leads from frame t to t + 1
    action_names: tuple[str, ...] = ()
    game: str = ""  # the built-in game that this is a recording of
    first_frame: int = 0  # where a slab begins in the file that it was cut from
    fingerprint: str = ""  # of the pixels, so that a world can tell what it was trained on
    note: str = ""  # what the import chose or left out, such as the crop
    warning: str = ""  # what was wrong with the source
    rewards: np.ndarray | None = None  # rewards[t] is earned from frame t to t + 1
    ends: np.ndarray | None = None  # ends[t]: that step ended an episode, so t + 1 is a cut


class _PatientFile(io.FileIO):
    """Keeps a failed write for later. HDF5 cannot close a file after one, and may crash at exit."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def reserve(self, size: int) -> None:
        self.seek(0, io.SEEK_END)
        self.write(bytes(size))
        self.check()

    def check(self) -> None:
        if self.failure:
            raise self.failure


class CacheWriter:
    """Takes frames one at a time. `facts` may be filled in until the writer closes."""

    def __init__(self, file: h5py.File, raw: _PatientFile, facts: Facts) -> None:
        self.facts = facts
        self.count = 0
        self.file, self._raw = file, raw
        self._frames: h5py.Dataset | None = None
        self._room = self._checksum = 0

    def add(self, frame: np.ndarray) -> None:
        if self._frames is None:
            shape = frame.shape
            self._frames = self.file.create_dataset(
                "frames", (0, *shape), np.uint8, maxshape=(None, *shape), chunks=(1, *shape)
            )
        if self.count == self._room:
            self._room += 1024
            self._frames.resize(self._room, axis=0)
        data = frame.tobytes()
        self._frames.id.write_direct_chunk((self.count, 0, 0, 0), data)
        self._raw.check()
        self._checksum = zlib.crc32(data, self._checksum)
        self.count += 1

    def append(self, frames: Sequence[np.ndarray]) -> None:
        """The room is taken first, so that a full disk leaves the file as it was."""
        self._raw.reserve(sum(frame.nbytes for frame in frames) + _SPARE_BYTES)
        for frame in frames:
            self.add(frame)
        self.file.attrs["original"] = True
        self.finish()
        self.file.flush()
        self._raw.check()

    def finish(self) -> None:
        """Makes the file a whole cache. More frames may follow."""
        if self._frames is None:
            raise WorldletError("There are no frames to write.")
        self._frames.resize(self.count, axis=0)
        self._room = self.count
        facts, file = self.facts, self.file
        file.attrs.update(
            format_version=FORMAT_VERSION,
            fps=facts.fps,
            game=printable(facts.game),
            note=printable(facts.note),
            warning=printable(facts.warning),
            first_frame=facts.first_frame,
            fingerprint=f"{self.count}-{self._checksum:08x}",
        )
        self._store("cuts", np.array(facts.cuts, np.int64))
        self._store("frozen", np.array(facts.frozen, np.int64).reshape(-1, 2))
        if facts.actions is not None:
            self._store("actions", facts.actions, np.int64)
            file["actions"].attrs["names"] = list(facts.action_names)
        if facts.rewards is not None:
            self._store("rewards", facts.rewards, np.float32)
        if facts.ends is not None:
            self._store("ends", facts.ends, bool)

    def _store(self, name: str, values: np.ndarray, dtype: Any = np.int64) -> None:
        shape = np.shape(values)
        if name not in self.file:
            endless, chunk = (None, *shape[1:]), (1024, *shape[1:])
            self.file.create_dataset(name, shape, dtype, maxshape=endless, chunks=chunk)
        self.file[name].resize(shape)
        self.file[name][:] = values


@contextlib.contextmanager
def write_cache(path: Path, facts: Facts) -> Iterator[CacheWriter]:
    """The cache appears at `path` whole or not at all."""
    with replacing(path) as partial, _PatientFile(partial, "w+") as raw:
        with h5py.File(raw, "w") as file:
            limit_index(file)
            writer = CacheWriter(file, raw, facts)
            yield writer
            writer.finish()
        raw.check()


@contextlib.contextmanager
def grow_cache(path: Path, facts: Facts) -> Iterator[Callable[[Sequence[np.ndarray]], None]]:
    """For footage that cannot be made again. It gives a function that appends frames, and stores
    the `facts` as they then are. After each call `path` is a whole cache. No command replaces it.
    """
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        raw = _PatientFile(path, "w+" if path.is_file() and not path.stat().st_size else "x+")
    writer = CacheWriter(h5py.File(raw, "w"), raw, facts)
    try:
        with writing(path), raw, writer.file:
            yield writer.append
    except WorldletError as error:
        kept = f" Its first {writer.count} frames are kept." * bool(writer.count)
        raise WorldletError(f"{error}{kept}") from error
    finally:
        if not writer.count:
            path.unlink()


def limit_index(file: h5py.File) -> None:
    """For one pass over the frames. HDF5 would keep the index of all their chunks in memory."""
    config = file.id.get_mdc_config()
    config.set_initial_size, config.initial_size = True, _INDEX_BYTES
    config.min_size = config.max_size = _INDEX_BYTES
    file.id.set_mdc_config(config)
