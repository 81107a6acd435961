"""A stranger's file as footage, at a bounded cost."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage, stride_for
from datasets.importing import VERSION
from datasets.importing.crop import Box, find_game
from datasets.importing.options import DEFAULT_SIZE, ImportOptions
from datasets.importing.pictures import Source
from datasets.importing.pipeline import import_sources
from datasets.importing.sources import open_sources
from datasets.rewrite import derived
from models.storage import is_world_zip
from ui.files import discard, in_use, room_for
from ui.progress import visitor
from ui.turns import Turns
from utils.errors import WorldletError, whole_number
from utils.files import stamp
from utils.frames import resize_frame
from utils.progress import Report, silent
from workflows.choices import MAX_FPS

MAX_MINUTES = 10
MAX_SECONDS = 60 * MAX_MINUTES
_THUMBNAIL_SIDE = 320
_LARGE = 4096 * 2304  # pixels
_decoders = Turns(2, "Waiting for other visitors' videos to be read")


class Preview(NamedTuple):
    """What a visitor needs to choose a crop and a trim."""

    size: tuple[int, int]  # width and height
    seconds: float  # that may be used
    box: Box  # the automatic crop
    times: list[float]
    thumbnails: list[np.ndarray]


@contextlib.contextmanager
def _opened(
    path: Path, report: Report, options: ImportOptions | None = None
) -> Iterator[list[Source]]:
    """Decoding takes memory by the size of the frames, so large ones are read alone."""
    if is_world_zip(path):
        raise WorldletError(
            f"{path.name} is a world, and no video. On the Your game tab, drop it under "
            "“Open a world that you downloaded”."
        )
    try:
        with _decoders.take(visitor(), report):
            sources = open_sources(path, options)
    except WorldletError:
        if not (options and options.actions):  # or the keys may be at fault
            discard(path)
        raise
    large = max(source.pixels for source in sources) > _LARGE
    with in_use(path.parent), _decoders.take(visitor(), report, _decoders.slots if large else 1):
        yield sources


def stated_fps(path: Path, report: Report = silent) -> float:
    with _opened(path, report) as sources:
        return sources[0].fps


def preview(path: Path, report: Report = silent) -> Preview:
    with _opened(path, report) as sources:
        seconds = max(source.seconds or MAX_SECONDS for source in sources)
        return _preview(sources[0], min(seconds, MAX_SECONDS), report)


def _preview(source: Source, seconds: float, report: Report) -> Preview:
    first = next(iter(source))
    shrink = min(1, _THUMBNAIL_SIDE / max(first.size))
    width, height = (max(1, round(side * shrink)) for side in first.size)
    times, thumbnails = [0.0], [resize_frame(first.rgb((width, height)), height, width)]

    def frames() -> Iterator[np.ndarray]:
        for picture in source.samples():
            report("Looking for the game", picture.time / seconds)
            if picture.size == first.size:
                yield (frame := picture.rgb(first.size))
                times.append(picture.time)
                thumbnails.append(resize_frame(frame, height, width))

    found = find_game(frames())
    box = Box(0, 0, *first.size) if source.framed or not found else found
    return Preview(first.size, seconds, box, times, thumbnails)


def open_upload(path: Path, report: Report = silent) -> Footage:
    """With every frame, and the automatic crop."""
    return _imported(path, ImportOptions(size=DEFAULT_SIZE, end=f"{MAX_SECONDS}s"), report)


def open_for_training(
    path: Path,
    report: Report = silent,
    *,
    keys: Path | None = None,
    crop: tuple[int, int, int, int] | None = None,
    trim: tuple[object, object] = (0, MAX_SECONDS),
) -> Footage:
    """With only the frames that a world steps through. `keys` is a CSV; `trim` is in seconds."""
    start = whole_number("The trim's start", trim[0], 0, MAX_SECONDS - 1)
    end = whole_number("The trim's end", trim[1], 1, MAX_SECONDS)
    if end <= start:
        raise WorldletError(f"The trim ends at {end} s, which is not after its start at {start} s.")
    with _opened(path, report) as (first, *_):
        every = 1 if first.framed else stride_for(first.fps, DEFAULT_FPS)
    options = ImportOptions(
        DEFAULT_SIZE, crop=crop, every=every, start=f"{start}s", end=f"{end}s", actions=keys
    )
    return _imported(path, options, report)


def _imported(path: Path, options: ImportOptions, report: Report) -> Footage:
    most = MAX_SECONDS * MAX_FPS

    def make(cache: Path) -> None:
        with _opened(path, report, options) as sources:
            frames = sum(min(s.seconds or MAX_SECONDS, MAX_SECONDS) * s.fps for s in sources)
            with room_for(int(min(most, frames / (options.every or 1))) * 3 * DEFAULT_SIZE**2):
                import_sources(sources, cache, options, report, most_frames=most)

    key = VERSION, stamp(path), options
    waiting = functools.partial(report, f"Reading {path.name}", None)
    footage = derived("uploads", key, make, waiting, name=path.name)
    if len(footage) / footage.fps > MAX_SECONDS - 1 or len(footage) == most:
        used = (
            f"Only the first {len(footage) / footage.fps / 60:.3g} minutes of {path.name} are used."
        )
        footage.facts.note = f"{footage.facts.note} {used}".strip()
    return footage
