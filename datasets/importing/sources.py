"""Tells what a path holds by its content, and opens it as one or more sources of pictures."""

import os
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from datasets.cache import CACHE_SUFFIXES
from datasets.footage import Footage
from datasets.importing.images import IMAGE_SUFFIXES, Animation, Images, natural_order
from datasets.importing.pictures import Picture, Source
from datasets.importing.video import Video
from utils.errors import WorldletError, cause

VIDEO_SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".gif",
    ".apng",
    ".flv",
    ".ts",
    ".mts",
    ".m2ts",
    ".mpg",
    ".mpeg",
    ".ogv",
    ".wmv",
    ".3gp",
    ".y4m",
)


class Stored:
    """A cache as a source, for resizing, trimming or thinning it."""

    warning = ""

    def __init__(self, footage: Footage) -> None:
        self.footage, self.name, self.fps = footage, footage.name, footage.fps
        self.seconds: float | None = len(footage) / footage.fps

    def __iter__(self) -> Iterator[Picture]:
        for number, frame in enumerate(self.footage.in_order(range(len(self.footage)))):
            yield self._picture(number, frame)

    def count(self) -> int:
        return len(self.footage)

    def samples(self) -> Iterator[Picture]:
        numbers = range(0, self.count(), max(1, self.count() // 32))
        return (self._picture(number, self.footage[number]) for number in numbers)

    def _picture(self, number: int, frame: np.ndarray) -> Picture:
        return Picture(number / self.fps, (frame.shape[1], frame.shape[0]), lambda _: frame)


def is_cache(path: Path) -> bool:
    """Refuses a missing or empty file on the way."""
    if not os.path.exists(path):
        raise WorldletError(f"{path} does not exist.")
    if path.is_dir():
        return False
    if not path.is_file():
        raise WorldletError(f"{path} is no ordinary file.")
    if not _head(path):
        raise WorldletError(f"{path.name} is empty.")
    return path.suffix.lower() in CACHE_SUFFIXES or bool(h5py.is_hdf5(path))


def files_of(path: Path) -> list[Path]:
    """The file itself, or a folder's images or videos in natural order."""
    if not path.is_dir():
        return [path]
    try:
        files = [
            file for file in path.iterdir() if file.is_file() and not file.name.startswith(".")
        ]
    except OSError as error:
        raise WorldletError(f"The folder {path} cannot be read: {cause(error)}.") from error
    files.sort(key=natural_order)
    images, videos = (
        [file for file in files if file.suffix.lower() in suffixes]
        for suffixes in (IMAGE_SUFFIXES, VIDEO_SUFFIXES)
    )
    if not images and not videos:
        raise WorldletError(
            f"The folder {path} {'holds no images or videos' if files else 'is empty'}."
        )
    # A thumbnail or two beside the videos is no footage; nor is a preview among the frames.
    return images if len(images) > 2 * len(videos) else videos


def recordings_in(folder: Path) -> list[Path]:
    """Each video or subfolder on its own; or the folder itself, if it holds one video's images."""
    inner = sorted(
        (p for p in folder.iterdir() if p.is_dir() and p.name[0] != "."), key=natural_order
    )
    try:
        files = files_of(folder)
    except WorldletError:
        if not inner:
            raise
        return inner
    return inner + (files if files[0].suffix.lower() in VIDEO_SUFFIXES else [folder])


def open_sources(path: Path) -> list[Source]:
    if is_cache(path):
        return [Stored(Footage(path))]
    files = files_of(path)
    if path.is_dir() and files[0].suffix.lower() in IMAGE_SUFFIXES:
        return [Images(files, path.resolve().name)]
    return [_open_video(file) for file in files]


def _open_video(path: Path) -> Source:
    if not (head := _head(path)):
        raise WorldletError(f"{path.name} is empty.")
    return Animation(path, path.name) if head[8:12] == b"WEBP" else Video(path, path.name)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(16)
    except OSError as error:
        raise WorldletError(f"{path.name} cannot be read: {cause(error)}.") from error
