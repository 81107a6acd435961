"""Frames that a program saved as arrays, with their actions: NumPy's files, HDF5 and Minari."""

import contextlib
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
from numpy.lib import format as npy

from datasets import h5
from datasets.cache import CACHE_SUFFIXES, NOMINAL_FPS, limit_index
from datasets.importing.folders import natural_order
from datasets.importing.layouts import LAYOUTS, PLAIN, tell_layout
from datasets.importing.options import ImportOptions
from datasets.importing.pictures import Picture, Source
from datasets.importing.pixels import PixelFormat
from datasets.importing.steps import NAMES, steps_of
from utils.errors import WorldletError, cause, quoted, whole_number

MAX_UNPACKED = 2**35  # bytes of an .npz
MAX_FRAMES = 20_000_000
_MAX_WHOLE = 2**28  # bytes of an array that cannot be read a frame at a time
_SIDE_FACTS = ("fps", "action_names", "cuts", "frozen")


class Array(NamedTuple):
    """One that has not been read yet."""

    shape: tuple[int, ...]
    dtype: np.dtype
    rows: Callable[[], Iterator[np.ndarray]]
    whole: Callable[[], np.ndarray]

    @classmethod
    def of(cls, values: Any) -> "Array":
        array = np.asarray(values)
        return cls(array.shape, array.dtype, array.__iter__, lambda: array)

    @property
    def shows_pictures(self) -> bool:
        return len(self.shape) in (3, 4, 5) and self.dtype.kind in "buif"


class Episode(Source):
    """The arrays of one file or group. `one_of_many` ends where the next one begins.

    Unless it is known to be `whole`, black frames at its end are taken as never written.
    """

    framed = True

    def __init__(
        self,
        name: str,
        arrays: Mapping[str, Array],
        options: ImportOptions,
        one_of_many: bool = False,
        whole: bool = False,
    ) -> None:
        self.name, self._arrays, self._options, self._whole = name, dict(arrays), options, whole
        key = self._find_frames()
        self._frames = frames = self._arrays.pop(key)
        h5.check_frame_size(name, *sorted(frames.shape[1:])[-2:])
        enough = min(256, 2 + 2**26 // math.prod(frames.shape[1:]))
        self._format = PixelFormat(
            name, list(itertools.islice(frames.rows(), enough)), frames.shape[0]
        )
        self.pixels = math.prod(self._format.size)
        if self._format.stacked:
            self.add_note("Each row is a stack of frames, and its newest is kept.")
        facts = {key: self._read(key) for key in _SIDE_FACTS if key in self._arrays}
        self.fps_assumed = "fps" not in facts and not options.source_fps
        if name.endswith(CACHE_SUFFIXES) and (*arrays, *frames.shape[3:]) == ("frames", 3):
            self.fps = NOMINAL_FPS  # as TinyWorlds writes them
        self.fps = options.source_fps or self._rate(facts.get("fps", self.fps))
        self.seconds = self.count() / self.fps
        self._take_steps(facts, one_of_many, key.partition("/")[0] == "observation")
        if self._arrays:
            self.add_note(f"Left out these arrays: {quoted(', '.join(self._arrays), 200)}.")

    def __iter__(self) -> Iterator[Picture]:
        blanks = done = 0
        for row in itertools.islice(self._frames.rows(), self.count()):
            if not self._whole and not row.any():
                blanks, blank = blanks + 1, row
                continue
            for each in itertools.chain(itertools.repeat(blank, blanks) if blanks else (), [row]):
                yield self._picture(done, each)
                done += 1
            blanks = 0
        if not done:
            raise WorldletError(f"{self.name} holds no frames but black ones.")
        if blanks == 1:
            yield self._picture(done, blank)
        elif blanks:
            self.warning = (
                f"The last {blanks} frames of {self.name} were never written, or are all black. "
                f"Only its first {done} are used."
            )

    def count(self) -> int:
        """An end leads to the next episode's first frame, so the frame after it has no place."""
        ends = self.steps.ends if self.followed and self.steps else None
        return self._frames.shape[0] - (ends is not None and ends[-2:].tolist() == [True, False])

    def _picture(self, number: int, row: np.ndarray) -> Picture:
        return Picture(number / self.fps, self._format.size, lambda _: self._format(row))

    def _find(self, role: str, candidates: Sequence[str]) -> str | None:
        """The array that was chosen for this role; or the only one with a usual name."""
        if chosen := dict(self._options.array or ()).get(role):
            if chosen not in self._arrays:
                listed = quoted(", ".join(self._arrays), 200)
                raise WorldletError(f"{self.name} has no array {quoted(chosen)}, only {listed}.")
            return chosen
        found = [key for key in candidates if re.split("[/.]", key.lower())[-1] in NAMES[role]]
        found = found or (list(candidates) if role == "frames" else [])
        if len(found) > 1:
            raise WorldletError(
                f"{self.name} has several arrays that could be the {role}: "
                f"{quoted(', '.join(found), 200)}. Choose one, as with --array {role}={found[0]}."
            )
        return found[0] if found else None

    def _find_frames(self) -> str:
        key = self._find("frames", [k for k, array in self._arrays.items() if array.shows_pictures])
        if not key or not self._arrays[key].shows_pictures:
            shapes = ", ".join(f"{k} {a.dtype} {list(a.shape)}" for k, a in self._arrays.items())
            raise WorldletError(
                f"{self.name} has no array of frames, [frames, height, width, 3] or the like, "
                f"only {quoted(shapes, 200)}. Of a Minari dataset, give the folder or the id."
            )
        if 0 in (shape := self._arrays[key].shape):
            raise WorldletError(f"{self.name} holds no frames.")
        whole_number(f"The number of frames in {self.name}", shape[0], 1, MAX_FRAMES)
        if shape[2:] == (3,):
            raise WorldletError(f"{self.name} holds one picture, {list(shape)}, and no frames.")
        return key

    def _take_steps(self, facts: dict[str, np.ndarray], one_of_many: bool, rlds: bool) -> None:
        listed = [key for key, array in self._arrays.items() if array.shape or key != "episode"]
        keys = {role: self._find(role, listed) for role in NAMES if role != "frames"}
        arrays = {role: self._read(key) for role, key in keys.items() if key}
        layout, names, count = self._options.layout, self._options.action_names, self.count()
        if not names and "action_names" in facts:
            names = facts["action_names"].astype(str).ravel().tolist()
        if "cuts" in facts:  # as a cache has them
            cuts, layout = facts["cuts"], layout or PLAIN
            arrays["firsts"] = cuts if cuts.shape == (count,) else np.isin(range(count), cuts)
        if not layout:
            whole = {key: array for key, array in arrays.items() if array.shape[:1] == (count,)}
            layout = tell_layout(self.name, whole, self._frames.rows(), rlds)
            arrays |= whole  # it may have found the firsts
            if layout != PLAIN:
                self.add_note(f"Read as {layout}: {LAYOUTS[layout].about}. --layout sets it.")
        arrays |= {"lasts": np.zeros(count)} if one_of_many and "lasts" not in arrays else {}
        self.steps = steps_of(self.name, count, arrays, names, layout)

    def _read(self, key: str) -> np.ndarray:
        array = self._arrays.pop(key)
        if math.prod(array.shape) * array.dtype.itemsize > _MAX_WHOLE:
            raise WorldletError(
                f"{self.name}: {quoted(key)} is over the limit of {_MAX_WHOLE >> 20} MB."
            )
        return array.whole()

    def _rate(self, stated: Any) -> float:
        with contextlib.suppress(ValueError, TypeError):
            if 0 < (fps := float(np.asarray(stated).item())) < math.inf:
                return fps
        raise WorldletError(f"{self.name} gives its frame rate as {quoted(stated)}.")


# NumPy. Its own loader would read all the frames at once.


def is_numpy(path: Path, head: bytes) -> bool:
    if head.startswith(b"PK\x03\x04") and path.suffix.lower() != ".npz":
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    return head.startswith((b"\x93NUMPY", b"PK\x03\x04"))


def numpy_arrays(path: Path) -> dict[str, Array]:
    if not zipfile.is_zipfile(path):
        return {path.stem: _npy(path, None)}
    with _numpy_errors(path), zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
    if sum(entry.file_size for entry in entries) > MAX_UNPACKED:
        raise WorldletError(f"{path.name} unpacks to over the limit of {MAX_UNPACKED >> 30} GB.")
    return {entry.filename[:-4]: _npy(path, entry) for entry in entries}


def _npy(path: Path, entry: zipfile.ZipInfo | None) -> Array:
    @contextlib.contextmanager
    def opened() -> Iterator[tuple[IO[bytes], Any]]:
        place = zipfile.Path(path, entry.filename) if entry else path
        with _numpy_errors(path), place.open("rb") as file:
            old = npy.read_magic(file) == (1, 0)
            yield file, (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)

    with opened() as (_, (shape, fortran, dtype)):
        size = math.prod(shape) * dtype.itemsize
    if not dtype.hasobject and size > (entry.file_size if entry else path.stat().st_size):
        raise WorldletError(f"{path.name} is cut short: it claims an array of {list(shape)}.")

    def whole() -> np.ndarray:
        if dtype.hasobject:
            raise WorldletError(f"{path.name} holds pickled objects. Save plain arrays.")
        if size > _MAX_WHOLE:
            raise WorldletError(f"{path.name} is in Fortran order. Use np.ascontiguousarray.")
        with opened() as (file, _):
            flat = np.frombuffer(file.read(size), dtype)
            return flat.reshape(shape, order="F" if fortran else "C")

    def rows() -> Iterator[np.ndarray]:
        with opened() as (file, _):
            for _ in range(shape[0]):
                yield np.frombuffer(file.read(size // shape[0]), dtype).reshape(shape[1:])

    if dtype.hasobject and entry and entry.filename[:-4] in NAMES["frames"]:
        whole()
    return Array(shape, dtype, (lambda: iter(whole())) if fortran else rows, whole)


@contextlib.contextmanager
def _numpy_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except WorldletError:
        raise
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise WorldletError(f"{path.name} is a damaged NumPy file: {cause(error)}.") from error


# HDF5


def hdf5_episodes(path: Path) -> dict[str, dict[str, Array]]:
    """The arrays of each episode's group; or of the whole file, if its groups are no episodes."""
    file, arrays = h5.open_hdf5(path, path.name), {}
    with h5.reading(path.name):
        h5.check_version(file, path.name)
        limit_index(file)
        facts = {key: Array.of(file.attrs[key]) for key in _SIDE_FACTS[:2] if key in file.attrs}
        for key, array in h5.own_arrays(file, path.name):
            arrays[key] = _hdf5_array(array, path.name)
            if key.rpartition("/")[2] in NAMES["actions"] and "names" in array.attrs:
                facts["action_names"] = Array.of(array.attrs["names"])
    groups: dict[str, dict[str, Array]] = {}
    for key, each in arrays.items():
        *folders, _ = parts = key.split("/")
        depth = next(
            (n for n, part in enumerate(folders, 1) if part[-1].isdigit()), len(folders[:1])
        )
        groups.setdefault("/".join(parts[:depth]), {})["/".join(parts[depth:])] = each
    shown = [
        name for name, group in groups.items() if any(a.shows_pictures for a in group.values())
    ]
    if (len(shown) < 2 and not (shown and shown[0][-1:].isdigit())) or "" in shown:
        return {path.name: facts | arrays}
    shared = facts | {k: a for name in groups.keys() - shown for k, a in groups[name].items()}
    return {
        f"{path.name}/{p.as_posix()}": shared | groups[p.as_posix()]
        for p in natural_order(map(Path, shown))
    }


def _hdf5_array(array: h5py.Dataset, name: str) -> Array:
    h5.check_claim(array, name)

    def rows() -> Iterator[np.ndarray]:
        return h5.frames_in_order(array, range(len(array)), name)

    def whole() -> np.ndarray:
        with h5.reading(name):
            return np.asarray(
                array.asstr()[()] if h5py.check_string_dtype(array.dtype) else array[()]
            )

    return Array(array.shape or (), array.dtype, rows, whole)


# Minari


def minari_episodes(folder: Path) -> dict[str, dict[str, Array]]:
    """Frames are read again when their turn comes, so one episode is in memory at a time."""
    try:
        import minari

        dataset = minari.MinariDataset(folder / "data")
    except ImportError as error:
        raise WorldletError('A Minari dataset needs: pip install "minari[hdf5]"') from error
    except (OSError, ValueError, KeyError) as error:
        raise WorldletError(f"Minari cannot open {folder.name}: {cause(error)}.") from error

    def arrays(number: int) -> dict[str, np.ndarray]:
        episode = dataset[number]
        seen = episode.observations
        keys = ("actions", "rewards", "terminations", "truncations")
        found = {key: getattr(episode, key) for key in keys}
        if type(space := dataset.action_space).__name__ == "Discrete":
            found["actions"] = found["actions"] - space.start
            found["action_names"] = (space.start + np.arange(space.n)).astype(str)
        return (seen if isinstance(seen, dict) else {"observations": seen}) | found

    def lazily(number: int, key: str, values: Any) -> Array:
        if not (array := Array.of(values)).shows_pictures:
            return array
        return Array(*array[:2], lambda: iter(arrays(number)[key]), lambda: arrays(number)[key])

    return {
        f"{folder.name}/episode_{n}": {
            key: lazily(n, key, values) for key, values in arrays(n).items()
        }
        for n in range(len(dataset))
    }
