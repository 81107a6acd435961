"""Reads HDF5 files that anyone may have written: checks first, and follows nothing outside."""

import contextlib
import errno
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from datasets.cache import FORMAT_VERSION, MAX_SIDE, NOMINAL_FPS, Facts, limit_index
from utils.errors import Vanished, WorldletError, cause, quoted

MAX_CHUNK_BYTES = 2**29
_LONG_CHUNK = 64  # frames
_BLOCK_BYTES = 2**27
_BEST_COMPRESSION = 1100  # deflate's, on frames that are all black
_BUILT_IN_FILTERS = {
    h5py.h5z.FILTER_DEFLATE,
    h5py.h5z.FILTER_FLETCHER32,
    h5py.h5z.FILTER_LZF,
    h5py.h5z.FILTER_SHUFFLE,
    h5py.h5z.FILTER_SZIP,
}


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """h5py reports a damaged file in all of these ways."""
    try:
        yield
    except WorldletError:
        raise
    except (OSError, RuntimeError, LookupError, ValueError, TypeError) as error:
        kind = Vanished if isinstance(error, FileNotFoundError) else WorldletError
        raise kind(f"{name} is damaged or is no cache: {cause(error)}.") from error


def open_hdf5(source: Path | Any, name: str) -> h5py.File:
    """`source` is a path or a seekable file object."""
    with reading(name):
        if not isinstance(source, Path):
            return h5py.File(source, "r")
        # The user's own program may have it open. With the same driver, HDF5 would share one
        # handle between us, and refuse whichever came second for its other flags.
        for other in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
            if (
                other.valid
                and other.get_intent()
                and Path(os.fsdecode(other.name)).name == source.name
            ):
                h5py.h5f.flush(other)
        try:
            return h5py.File(source, "r", driver="stdio", locking=False)
        except OSError as error:  # this driver gives no error number
            if "file doesn't exist" in str(error):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from error
            raise


def check_version(file: h5py.File, name: str) -> None:
    if (version := int(file.attrs.get("format_version", FORMAT_VERSION))) > FORMAT_VERSION:
        raise WorldletError(
            f"{name} has format version {version}, and this worldlet reads up to "
            f"{FORMAT_VERSION}. Upgrade worldlet."
        )


def is_own_cache(path: Path) -> bool:
    """Whether an import or a simulator wrote it, so that it can be made again."""
    with contextlib.suppress(WorldletError), open_hdf5(path, path.name) as file:
        return {"fingerprint", "format_version"} <= {*file.attrs} and "original" not in file.attrs
    return False


def check_claim(array: h5py.Dataset, name: str) -> None:
    if array.nbytes > _BEST_COMPRESSION * array.file.id.get_filesize() + 2**26:
        raise WorldletError(f"{name} claims {len(array)} frames, far more than it can hold.")


def holds_only_frames(file: h5py.File, name: str) -> bool:
    """Whether it has nothing but `frames`, as a cache holds them, and all of them were written."""
    frames = (
        _own_array(file, "frames", name)
        if list(file) == ["frames"]
        and file.get("frames", getclass=True, getlink=True) is h5py.HardLink
        and isinstance(file["frames"], h5py.Dataset)
        else None
    )
    if frames is None or frames.dtype != np.uint8 or frames.shape[3:] != (3,) or not frames.size:
        return False
    check_frame_size(name, frames.shape[2], frames.shape[1])
    if frames.chunks and frames.chunks[0] >= _LONG_CHUNK:  # the last frame would cost thousands
        cells = np.ceil(np.divide(frames.shape, frames.chunks)).prod()
        return bool(frames.id.get_num_chunks() == cells)
    return bool(frames[-1].any())


def own_arrays(group: h5py.Group, name: str, depth: int = 4) -> Iterator[tuple[str, h5py.Dataset]]:
    """Every array in it, by its path. Links can make a group hold itself, hence the `depth`."""
    waiting, seen = [("", group, depth)], {group}
    while waiting:
        prefix, group, depth = waiting.pop()
        for key in group:
            item = group[key] if isinstance(group.get(key, getlink=True), h5py.HardLink) else None
            if isinstance(item, h5py.Group):
                if depth and item not in seen:
                    seen.add(item)
                    waiting.append((f"{prefix}{key}/", item, depth - 1))
            elif (array := _own_array(group, key, name)) is not None:
                yield prefix + key, array


def frames_of(file: h5py.File, name: str) -> h5py.Dataset:
    """The file's `frames`, once they are known to be pictures that this version can read."""
    with reading(name):
        check_version(file, name)
        frames = _own_array(file, "frames", name)
        if frames is None:
            raise WorldletError(f"{name} has no array 'frames', only {quoted(list(file))}.")
        shape: tuple[int, ...] = frames.shape or ()
        if len(shape) != 4 or shape[3] != 3 or frames.dtype != np.uint8:
            raise WorldletError(
                f"{name}: 'frames' must be uint8 [frames, height, width, 3], "
                f"not {frames.dtype} {list(shape)}."
            )
        if 0 in shape:
            raise WorldletError(f"{name} holds no frames.")
        check_frame_size(name, shape[2], shape[1])
        check_claim(frames, name)
        return frames


def check_frame_size(name: str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise WorldletError(
            f"{name} has frames of {width}×{height}; the limit is {MAX_SIDE} pixels a side."
        )


def frame_offsets(frames: h5py.Dataset) -> np.ndarray | None:
    """Where each frame lies in the file, if it is one uncompressed chunk, as in our own caches,
    and this system can read from there directly. That is several times as fast as asking HDF5.
    """
    plain = (
        frames.chunks == (1, *frames.shape[1:]) and not frames.id.get_create_plist().get_nfilters()
    )
    able = hasattr(os, "preadv") and hasattr(frames.id, "chunk_iter")
    if not (plain and able) or frames.file.userblock_size:
        return None
    offsets = np.zeros(len(frames), np.int64)

    def note(chunk: Any) -> None:
        offsets[chunk.chunk_offset[0]] = chunk.byte_offset

    limit_index(frames.file)
    frames.id.chunk_iter(note)
    return offsets if offsets.all() else None


def read_at(frames: h5py.Dataset, descriptor: int, offsets: np.ndarray) -> np.ndarray:
    out = np.empty((len(offsets), *frames.shape[1:]), np.uint8)
    for offset, frame in zip(offsets.tolist(), out, strict=True):
        if os.preadv(descriptor, [frame], offset) != frame.nbytes:
            raise OSError("a frame lies past its end")
    return out


def read_facts(frames: h5py.Dataset, name: str) -> Facts:
    file, count = frames.file, len(frames)

    def numbers(key: str) -> np.ndarray | None:
        array = _own_array(file, key, name)
        if array is not None and (array.dtype.kind not in "iu" or array.size > 2 * count):
            raise WorldletError(f"{name}: '{key}' must be whole numbers that fit its frames.")
        return None if array is None else np.asarray(array[()], np.int64)

    with reading(name):
        facts = Facts(fps=float(file.attrs.get("fps", NOMINAL_FPS)))
        if not 0 < facts.fps < math.inf:
            raise WorldletError(f"{name} gives its frame rate as {facts.fps}.")
        if "format_version" not in file.attrs:
            return facts  # in someone else's file, the other names may mean anything
        for key in ("game", "fingerprint", "note", "warning"):
            setattr(facts, key, str(file.attrs.get(key, "")))
        facts.first_frame = int(file.attrs.get("first_frame", 0))
        if (cuts := numbers("cuts")) is not None:
            facts.cuts = sorted({int(cut) for cut in cuts if 0 < cut < count})
        if (frozen := numbers("frozen")) is not None:
            facts.frozen = sorted((int(start), int(stop)) for start, stop in frozen)
        if (actions := numbers("actions")) is not None:
            names = tuple(map(str, file["actions"].attrs["names"]))
            if actions.shape != (count - 1,) or ((actions < 0) | (actions >= len(names))).any():
                raise WorldletError(f"{name}: 'actions' does not fit its frames and action names.")
            facts.actions, facts.action_names = actions, names
        for key, kind in (("rewards", np.float32), ("ends", np.bool_)):
            if (array := _own_array(file, key, name)) is not None:
                if array.shape != (count - 1,) or not np.isfinite(array[()]).all():
                    raise WorldletError(f"{name}: '{key}' must be one number for each step.")
                setattr(facts, key, np.asarray(array[()], kind))
        return facts


def _own_array(file: h5py.Group, key: str, name: str) -> h5py.Dataset | None:
    """HDF5 can point at other files by links, external storage and virtual arrays."""
    link = file.get(key, getlink=True)
    if link is None:
        return None
    array = file[key] if isinstance(link, h5py.HardLink) else None
    if array is not None and not isinstance(array, h5py.Dataset):
        raise WorldletError(f"{name}: '{key}' is a group, not an array.")
    if array is None or array.external or array.is_virtual:
        raise WorldletError(f"{name}: '{key}' is a link or is stored outside the file.")
    layout = array.id.get_create_plist()
    if any(layout.get_filter(i)[0] not in _BUILT_IN_FILTERS for i in range(layout.get_nfilters())):
        raise WorldletError(f"{name}: '{key}' needs a compression plugin. Save it with LZF.")
    if math.prod(array.chunks or ()) * array.dtype.itemsize > MAX_CHUNK_BYTES:
        raise WorldletError(f"{name}: '{key}' has chunks over {MAX_CHUNK_BYTES >> 20} MB.")
    return array


def read_frames(frames: h5py.Dataset, wanted: np.ndarray) -> np.ndarray:
    """The frames at these ascending indices, decompressing each chunk only once.

    HDF5 is slow at weaving narrow chunks into frames, so numpy does that.
    """
    length, *tile = frames.chunks or (1, *frames.shape[1:])
    if length < _LONG_CHUNK:
        first, stop = int(wanted[0]), int(wanted[-1]) + 1
        return np.asarray(frames[first:stop] if stop - first == len(wanted) else frames[wanted])
    out = np.empty((len(wanted), *frames.shape[1:]), frames.dtype)
    axes = zip(frames.shape[1:], tile, strict=True)
    cells = [[slice(at, at + step) for at in range(0, size, step)] for size, step in axes]
    borders = np.flatnonzero(np.diff(wanted // length)) + 1
    for row, part in zip(np.split(wanted, borders), np.split(out, borders), strict=True):
        span = slice(int(row[0]), int(row[-1]) + 1)
        for cell in itertools.product(*cells):
            part[(slice(None), *cell)] = frames[(span, *cell)][row - span.start]
    return out


def frames_in_order(frames: h5py.Dataset, part: range, name: str) -> Iterator[np.ndarray]:
    """Reads whole rows of chunks, so that chunks along time are each decompressed only once."""
    frame_bytes, length = frames.nbytes // len(frames), (frames.chunks or (1,))[0]
    size = length * max(1, 2**22 // (length * frame_bytes))
    size = max(1, min(size, _BLOCK_BYTES // frame_bytes))
    for start in range(part.start - part.start % size, part.stop, size):
        with reading(name):
            block = read_frames(
                frames, np.arange(max(start, part.start), min(start + size, part.stop))
            )
        yield from map(np.copy, block)  # a view would keep this block alive beside the next
        del block
