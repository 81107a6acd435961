"""A stranger's file as footage, at a bounded cost."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage, stride_for
from datasets.importing import VERSION
from datasets.importing.crop import Box, find_game
from datasets.importing.options import DEFAULT_SIZE, ImportOptions
from datasets.importing.pipeline import import_sources
from datasets.importing.sources import open_sources
from datasets.rewrite import derived
from utils.errors import WorldletError, whole_number
from utils.files import stamp
from utils.frames import resize_frame
from utils.progress import Report, silent
from workflows.choices import MAX_FPS

MAX_MINUTES = 10
MAX_SECONDS = 60 * MAX_MINUTES
_THUMBNAIL_SIDE = 320


class Preview(NamedTuple):
    """What a visitor needs to choose a crop and a trim."""

    size: tuple[int, int]  # width and height
    seconds: float  # that may be used
    box: Box  # the automatic crop
    times: list[float]
    thumbnails: list[np.ndarray]


def preview(path: Path) -> Preview:
    source = open_sources(path)[0]
    first = next(iter(source))
    shrink = min(1, _THUMBNAIL_SIDE / max(first.size))
    width, height = (max(1, round(side * shrink)) for side in first.size)
    times, thumbnails = [0.0], [resize_frame(first.rgb((width, height)), height, width)]

    def frames() -> Iterator[np.ndarray]:
        for picture in source.samples():
            if picture.size == first.size:
                yield (frame := picture.rgb(first.size))
                times.append(picture.time)
                thumbnails.append(resize_frame(frame, height, width))

    found = find_game(frames())
    box = Box(0, 0, *first.size) if source.framed or not found else found
    return Preview(
        first.size, min(source.seconds or MAX_SECONDS, MAX_SECONDS), box, times, thumbnails
    )


def open_upload(path: Path, report: Report = silent) -> Footage:
    """With every frame, and the automatic crop."""
    return _imported(path, ImportOptions(size=DEFAULT_SIZE, end=f"{MAX_SECONDS}s"), report)


def open_for_training(
    path: Path,
    report: Report = silent,
    *,
    crop: tuple[int, int, int, int] | None = None,
    trim: tuple[object, object] = (0, MAX_SECONDS),
) -> Footage:
    """With only the frames that a world steps through. `trim` is in seconds."""
    start = whole_number("The trim's start", trim[0], 0, MAX_SECONDS - 1)
    end = whole_number("The trim's end", trim[1], 1, MAX_SECONDS)
    if end <= start:
        raise WorldletError(f"The trim ends at {end} s, which is not after its start at {start} s.")
    every = stride_for(open_sources(path)[0].fps, DEFAULT_FPS)
    options = ImportOptions(DEFAULT_SIZE, crop=crop, every=every, start=f"{start}s", end=f"{end}s")
    return _imported(path, options, report)


def _imported(path: Path, options: ImportOptions, report: Report) -> Footage:
    most = MAX_SECONDS * MAX_FPS

    def make(cache: Path) -> None:
        import_sources(open_sources(path), cache, options, report, most_frames=most)

    cache = derived("uploads", (VERSION, stamp(path), options), make)
    footage = Footage(cache, name=path.name)
    if len(footage) / footage.fps > MAX_SECONDS - 1 or len(footage) == most:
        used = (
            f"Only the first {len(footage) / footage.fps / 60:.3g} minutes of {path.name} are used."
        )
        footage.facts.note = f"{footage.facts.note} {used}".strip()
    return footage
