"""What every kind of source gives the importer: pictures in order, converted only on demand."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np


class Picture(NamedTuple):
    time: float  # seconds since the source's first picture
    size: tuple[int, int]  # width and height as a player shows it
    # The whole picture, upright, uint8 RGB. A source may shrink it to the given size.
    rgb: Callable[[tuple[int, int]], np.ndarray]


class Source(Protocol):
    name: str
    fps: float  # as stated or assumed; the pictures' times know better
    seconds: float | None  # likewise
    warning: str  # set while reading, if the source broke off

    def __iter__(self) -> Iterator[Picture]: ...

    def count(self) -> int:
        """How many pictures there are. May take a pass over the file."""

    def samples(self) -> Iterator[Picture]:
        """A few dozen pictures from all over the source."""


def over_black(rgba: np.ndarray) -> np.ndarray:
    """Players show transparency against black."""
    if rgba[..., 3].min() == 255:
        return np.ascontiguousarray(rgba[..., :3])
    return ((rgba[..., :3].astype(np.uint16) * rgba[..., 3:] + 127) // 255).astype(np.uint8)
