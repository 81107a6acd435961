"""What every kind of source gives the importer: pictures in order, converted only on demand."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets.importing.steps import Steps
from utils.errors import WorldletError, cause

ASSUMED_FPS = 15.0  # where a file states none; at the default training rate, no frame is skipped
_WRAPPERS = {
    rb"version https://git-lfs": "is only a Git LFS pointer. Fetch the file with `git lfs pull`",
    rb"\x1f\x8b\x08|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|PK\x03\x04|(?s:.{257})ustar": (
        "is a compressed archive. Unpack it first"
    ),
    rb"(?i:\s*<(!doctype html|html))": "is a web page. Download the file itself",
    rb"\x80[\x02-\x05]": "is a pickle, which is never loaded. Save its arrays with NumPy",
}


class Picture(NamedTuple):
    time: float  # seconds since the source's first picture
    size: tuple[int, int]  # width and height as a player shows it
    # The whole picture, upright, uint8 RGB. A source may shrink it to the given size.
    rgb: Callable[[tuple[int, int]], np.ndarray]


class Source(ABC):
    name: str
    fps = ASSUMED_FPS  # as stated or assumed; the pictures' times know better
    fps_assumed = False
    seconds: float | None = None
    pixels = 0  # of a picture, where that is known before decoding
    note = ""  # what was chosen or left out
    warning = ""  # what was wrong; may be set while reading
    steps: Steps | None = None
    followed = False  # by another source
    framed = False  # its frames were made for a model: they keep their size, and are not cropped

    @abstractmethod
    def __iter__(self) -> Iterator[Picture]: ...

    @abstractmethod
    def count(self) -> int:
        """How many pictures there are. May take a pass over the file."""

    def samples(self) -> Iterator[Picture]:
        """A few dozen pictures from all over the source."""
        gap = max(1, self.count() // 32)
        return (picture for number, picture in enumerate(self) if number % gap == 0)

    def add_note(self, note: str) -> None:
        self.note = f"{self.note} {note}".strip()


def still(time: float, pixels: np.ndarray) -> Picture:
    return Picture(time, (pixels.shape[1], pixels.shape[0]), lambda _: pixels)


def over_black(rgba: np.ndarray) -> np.ndarray:
    """Players show transparency against black. Screen grabbers often leave all of it at zero."""
    if rgba[..., 3].min() == 255 or not rgba[..., 3].any():
        return np.ascontiguousarray(rgba[..., :3])
    return ((rgba[..., :3].astype(np.uint16) * rgba[..., 3:] + 127) // 255).astype(np.uint8)


def white_level(brightest: float, floats: bool) -> int:
    """What stands for white in pictures of over 8 bits, to judge by their brightest value."""
    levels = (1, 255, 65535) if floats else (255, 1023, 4095, 65535)
    return next((level for level in levels if brightest <= 1.001 * level), levels[-1])


def head_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(512)
    except OSError as error:
        raise WorldletError(f"{path.name} cannot be read: {cause(error)}.") from error


def refuse_wrapped(path: Path) -> None:
    """Says what a file is, if it is empty or only stands for the footage."""
    if not (head := head_of(path)):
        raise WorldletError(f"{path.name} is empty.")
    for signature, what in _WRAPPERS.items():
        if re.match(signature, head):
            raise WorldletError(f"{path.name} {what}.")
