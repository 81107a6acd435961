"""Frames that a program saved as arrays, with their actions: NumPy's files, HDF5 and Minari."""

import contextlib
import functools
import itertools
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from datasets import h5
from datasets.cache import CACHE_SUFFIXES, NOMINAL_FPS, limit_index
from datasets.importing.folders import natural_order
from datasets.importing.options import ImportOptions
from datasets.importing.pictures import Picture, Source, over_black, white_level
from datasets.importing.steps import NAMES, steps_of
from utils.errors import WorldletError, cause, quoted, whole_number

MAX_UNPACKED = 2**35  # bytes of an .npz
MAX_FRAMES = 20_000_000
_MAX_WHOLE = 2**28  # bytes of an array that cannot be read a frame at a time
_SIDE_FACTS = ("fps", "action_names", "cuts", "frozen", "is_first", "is_last")
_NAMES = NAMES | {"ends": (*NAMES["ends"], "is_terminal")}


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
        sides = sorted(self.shape[1:])
        flat = len(sides) == 2 or (len(sides) == 3 and {self.shape[1], self.shape[3]} & {1, 3, 4})
        return bool(flat) and self.dtype.kind in "buif"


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
        self._frames = frames = self._take_frames()
        self._channels_first = len(frames.shape) == 4 and frames.shape[3] not in (1, 3, 4)
        height, width = frames.shape[2:] if self._channels_first else frames.shape[1:3]
        h5.check_frame_size(name, width, height)
        self.pixels = width * height
        self._size, self._range = (width, height), self._value_range()
        facts = {key: self._read(key) for key in _SIDE_FACTS if key in self._arrays}
        self.fps_assumed = "fps" not in facts and not options.source_fps
        if (
            list(arrays) == ["frames"]
            and name.endswith(CACHE_SUFFIXES)
            and frames.shape[3:] == (3,)
        ):
            self.fps = NOMINAL_FPS  # as TinyWorlds writes them
        self.fps = options.source_fps or self._rate(facts.get("fps", self.fps))
        self.seconds = self.count() / self.fps
        self._take_steps(facts, one_of_many)
        if self._arrays:
            self.add_note(f"Left out these arrays: {quoted(', '.join(self._arrays), 200)}.")

    def __iter__(self) -> Iterator[Picture]:
        blanks = done = 0
        for row in self._frames.rows():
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
        return self._frames.shape[0]

    def _picture(self, number: int, row: np.ndarray) -> Picture:
        return Picture(number / self.fps, self._size, functools.partial(self._rgb, row))

    def _rgb(self, row: np.ndarray, _: tuple[int, int]) -> np.ndarray:
        if row.dtype != np.uint8:
            if not np.isfinite(row).all():
                raise WorldletError(f"{self.name} has frames that hold NaN or infinity.")
            black, white = self._range
            row = (
                ((row.astype(np.float32) - black) * (255 / (white - black)))
                .round()
                .clip(0, 255)
                .astype(np.uint8)
            )
        row = np.moveaxis(row, 0, -1) if self._channels_first else np.atleast_3d(row)
        if row.shape[2] == 4:
            return over_black(row)
        return np.ascontiguousarray(np.broadcast_to(row, (*row.shape[:2], 3)))

    def _value_range(self) -> tuple[float, float]:
        if self._frames.dtype in (np.uint8, np.bool_):
            return 0, 1
        some = np.array([(r.min(), r.max()) for r in itertools.islice(self._frames.rows(), 256)])
        white = white_level(some.max(), self._frames.dtype.kind == "f")
        return -white if some.min() < -0.1 * white else 0, white

    def _find(self, role: str, candidates: Sequence[str]) -> str | None:
        """The array that was chosen for this role; or the only one with a usual name."""
        if chosen := dict(self._options.array or ()).get(role):
            if chosen not in self._arrays:
                listed = quoted(", ".join(self._arrays), 200)
                raise WorldletError(f"{self.name} has no array {quoted(chosen)}, only {listed}.")
            return chosen
        found = [key for key in candidates if key.rpartition("/")[2].lower() in _NAMES[role]]
        found = found or (list(candidates) if role == "frames" else [])
        if len(found) > 1:
            raise WorldletError(
                f"{self.name} has several arrays that could be the {role}: "
                f"{quoted(', '.join(found), 200)}. Choose one, as with --array {role}={found[0]}."
            )
        return found[0] if found else None

    def _take_frames(self) -> Array:
        key = self._find("frames", [k for k, array in self._arrays.items() if array.shows_pictures])
        if not key or not self._arrays[key].shows_pictures:
            shapes = ", ".join(f"{k} {a.dtype} {list(a.shape)}" for k, a in self._arrays.items())
            raise WorldletError(
                f"{self.name} has no array of frames, [frames, height, width, 3] or the like, "
                f"only {quoted(shapes, 200)}."
            )
        if 0 in self._arrays[key].shape:
            raise WorldletError(f"{self.name} holds no frames.")
        frames = self._arrays.pop(key)
        whole_number(f"The number of frames in {self.name}", frames.shape[0], 1, MAX_FRAMES)
        if len(frames.shape) == 3 and frames.shape[2] == 3:
            raise WorldletError(
                f"{self.name} holds one picture, {list(frames.shape)}, and no frames in a row."
            )
        if (
            len(frames.shape) == 4
            and 4 in frames.shape[1::2]
            and not {1, 3} & {*frames.shape[1::2]}
        ):
            self.add_note(
                "Four channels are read as RGBA. Of a stack of grey frames, save only the last."
            )
        return frames

    def _take_steps(self, facts: dict[str, np.ndarray], one_of_many: bool) -> None:
        keys = {role: self._find(role, list(self._arrays)) for role in _NAMES if role != "frames"}
        arrays = {role: self._read(key) for role, key in keys.items() if key}
        if "is_first" in facts:  # Dreamer's: a row holds the step that led into its frame
            arrays = {role: array[1:] for role, array in arrays.items()}
        names = self._options.action_names
        if not names and "action_names" in facts:
            names = facts["action_names"].astype(str).ravel().tolist()
        self.steps = steps = steps_of(self.name, self.count(), arrays, names)
        if one_of_many:
            steps.cuts = np.zeros(self.count(), bool) if steps.cuts is None else steps.cuts
            # Where the last observation was saved too, the episode ends after that one.
            for flags in (steps.cuts, steps.ends):
                if flags is not None and len(flags) > 1 and flags[-2] and not flags[-1]:
                    flags[-2:] = False, True
        begins = facts.get(
            "cuts", np.flatnonzero(facts["is_first"]) if "is_first" in facts else None
        )
        if begins is not None:
            given = (
                begins[1:] != 0
                if begins.shape == (self.count(),)
                else np.isin(np.arange(1, self.count()), begins)
            )
            steps.cuts = np.r_[given, False] | (False if steps.cuts is None else steps.cuts)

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
        with _numpy_errors(path), contextlib.ExitStack() as stack:
            if entry:
                file = stack.enter_context(stack.enter_context(zipfile.ZipFile(path)).open(entry))
            else:
                file = stack.enter_context(path.open("rb"))
            formats = np.lib.format
            old = formats.read_magic(file) == (1, 0)
            yield (
                file,
                (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(file),
            )

    with opened() as (_, header):
        shape, fortran, dtype = header
    size = math.prod(shape) * dtype.itemsize
    if not dtype.hasobject and size > (entry.file_size if entry else path.stat().st_size):
        raise WorldletError(
            f"{path.name} is cut short: it claims an array of {list(shape)}, more than it holds."
        )

    def whole() -> np.ndarray:
        if dtype.hasobject:
            raise WorldletError(
                f"{path.name} holds pickled objects, which are never loaded. Save plain arrays."
            )
        if size > _MAX_WHOLE:
            raise WorldletError(
                f"{path.name} is in Fortran order. Save np.ascontiguousarray(frames)."
            )
        with opened() as (file, _):
            return np.frombuffer(file.read(size), dtype).reshape(
                shape, order="F" if fortran else "C"
            )

    def rows() -> Iterator[np.ndarray]:
        if fortran:
            yield from whole()
            return
        with opened() as (file, _):
            for _ in range(shape[0]):
                yield np.frombuffer(file.read(size // shape[0]), dtype).reshape(shape[1:])

    if dtype.hasobject and entry and entry.filename[:-4] in NAMES["frames"]:
        whole()
    return Array(shape, dtype, rows, whole)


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
        return (seen if isinstance(seen, dict) else {"observations": seen}) | {
            key: getattr(episode, key) for key in keys
        }

    def lazily(number: int, key: str, values: Any) -> Array:
        if (array := Array.of(values)).shows_pictures:
            return Array(
                array.shape,
                array.dtype,
                lambda: iter(arrays(number)[key]),
                lambda: arrays(number)[key],
            )
        return array

    return {
        f"{folder.name}/episode_{n}": {
            key: lazily(n, key, values) for key, values in arrays(n).items()
        }
        for n in range(len(dataset))
    }
