"""The options of an import, and what each means for a source's pictures."""

import dataclasses
import functools
import itertools
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from datasets.cache import MAX_SIDE
from datasets.importing.crop import Box
from datasets.importing.layouts import LAYOUTS
from datasets.importing.pictures import Picture, Source
from datasets.importing.steps import NAMES
from utils.errors import WorldletError, quoted, split_names, whole_number
from utils.frames import resize_frame
from utils.options import SEVERAL, option

DEFAULT_SIZE = 64
FITS = ("stretch", "pad", "crop")
MAX_FPS = 1000
_LONGEST_HOLD = 600  # seconds; a longer jump between frames is a fault in the timestamps
_OVERSAMPLING = 4  # a decoder may shrink a picture to this many times the final size
Place = int | float | str | None


@dataclass(frozen=True)
class ImportOptions:
    size: int | None = option(None, "side of the frames (default: 64, or a cache's)", type=int)
    fit: str = option("stretch", "stretch, pad or crop")
    crop: str | tuple[int, ...] | None = option(None, "auto (a video's default), none or X,Y,W,H")
    every: int | None = option(None, "keep every n-th frame", type=int)
    fps: float | None = option(None, "resample to this rate", type=float)
    start: Place = option(None, "a frame (300), a fraction (1/4, 25%%) or a time (90s, 1:30)")
    end: Place = option(None, "likewise; the frame there is left out")
    source_fps: float | None = option(None, "the true rate, if it states another", type=float)
    actions: str | os.PathLike[str] | None = option(None, "the keys", metavar="KEYS.csv")
    action_names: Sequence[str] | None = option(None, "of actions 0, 1, 2…", metavar="A,B,C")
    array: Any = option(None, "such as frames=rgb", metavar="ROLE=NAME", **SEVERAL)  # or a dict
    layout: str | None = option(None, "how rows make steps, such as rlds", metavar="NAME")

    def __post_init__(self) -> None:
        for name, most in (("size", MAX_SIDE), ("every", None)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), 1, most))
        for name in ("fps", "source_fps"):
            rate = getattr(self, name)
            if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) <= MAX_FPS):
                raise WorldletError(
                    f"{name} must be above 0 and at most {MAX_FPS}, not {quoted(rate)}."
                )
        if not isinstance(self.actions, str | os.PathLike | None):
            raise WorldletError(
                "actions must be the path of a CSV file. For arrays, use write_footage."
            )
        if self.action_names is not None:
            object.__setattr__(self, "action_names", split_names(self.action_names))
        object.__setattr__(self, "array", _roles(self.array))
        if self.every and self.fps:
            raise WorldletError("Give either every or fps, not both.")
        for name, known in (("fit", FITS), ("layout", tuple(LAYOUTS))):
            if (chosen := getattr(self, name)) not in (*known, getattr(ImportOptions, name)):
                listed = ", ".join(known)
                raise WorldletError(f"{name} must be one of {listed}, not {quoted(chosen)}.")
        if self.crop not in (None, "auto", "none"):
            object.__setattr__(self, "crop", _box(self.crop))
        _place("start", self.start), _place("end", self.end)

    @classmethod
    def of(cls, options: dict[str, Any]) -> "ImportOptions":
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := options.keys() - set(known):
            raise WorldletError(
                f"Unknown option {quoted(unknown.pop())}. There are {', '.join(known)}."
            )
        return cls(**options)

    def given(self) -> dict[str, Any]:
        plain = dataclasses.asdict(ImportOptions())
        return {key: value for key, value in vars(self).items() if value != plain[key]}

    def part(self, source: Source) -> Iterator[tuple[int, Picture]]:
        """The pictures from `start` to `end`, with their numbers in the source."""
        count = functools.cache(source.count)
        begun, ended = (_reached(name, getattr(self, name), count) for name in ("start", "end"))
        for number, picture in enumerate(source):
            if self.end is not None and ended(number, picture.time):
                return
            if begun(number, picture.time):
                yield number, picture

    def thinned(self, pictures: Iterator[tuple[int, Picture]]) -> Iterator[tuple[int, Picture]]:
        """Every n-th picture, or the one on show at each tick of `fps`. None is converted here."""
        if self.fps:
            return resampled(pictures, self.fps, _LONGEST_HOLD)
        return itertools.islice(pictures, 0, None, self.every)


def resampled(
    pictures: Iterator[tuple[int, Picture]], fps: float, longest_hold: float
) -> Iterator[tuple[int, Picture]]:
    """The picture on show at each tick, with the tick's time."""
    shown, began, ticks, gap = None, 0.0, 0, 1 / fps

    def until(end: float, number: int, picture: Picture) -> Iterator[tuple[int, Picture]]:
        nonlocal ticks
        while (time := began + ticks / fps) < min(end, picture.time + longest_hold):
            yield number, picture._replace(time=time)
            ticks += 1
        ticks = max(ticks, math.ceil((end - began) * fps))

    for item in pictures:
        if shown is None:
            began = item[1].time
        else:
            # Timestamps are rounded, often to a millisecond, so a tick just before counts.
            yield from until(item[1].time - 0.0011, *shown)
            gap = item[1].time - shown[1].time
        shown = item
    if shown:
        yield from until(max(shown[1].time + min(gap, 0.5) - 0.0021, began + 1e-9), *shown)


class Framer:
    """Cuts `box` out of pictures of `size`, and fits it into frames of `shape`."""

    def __init__(self, size: tuple[int, int], box: Box, shape: tuple[int, int], fit: str) -> None:
        height, width = self._shape = shape
        x, y, box_width, box_height = box
        if fit == "crop":
            scale = min(box_width / width, box_height / height)
            box_width, box_height = max(1, round(width * scale)), max(1, round(height * scale))
            x, y = x + (box.width - box_width) // 2, y + (box.height - box_height) // 2
        elif fit == "pad":
            scale = min(width / box_width, height / box_height)
            width, height = max(1, round(box_width * scale)), max(1, round(box_height * scale))
        self._inner = height, width
        self._shares = np.divide([[x, y], [x + box_width, y + box_height]], size)
        shrink = np.minimum(1, np.divide([width, height], [box_width, box_height]) * _OVERSAMPLING)
        self._enough = max(1, round(size[0] * shrink[0])), max(1, round(size[1] * shrink[1]))

    def __call__(self, picture: Picture) -> np.ndarray:
        pixels = picture.rgb(self._enough)
        (left, top), (right, bottom) = (self._shares * pixels.shape[1::-1]).round().astype(int)
        inner = resize_frame(
            pixels[top : max(bottom, top + 1), left : max(right, left + 1)], *self._inner
        )
        if self._inner == self._shape:
            return np.ascontiguousarray(inner)
        spare = np.subtract(self._shape, self._inner)
        return np.pad(inner, [*zip(spare // 2, spare - spare // 2, strict=True), (0, 0)])


def _roles(given: Any) -> tuple[tuple[str, str], ...] | None:
    try:
        items: Any = [given] if isinstance(given, str) else given or ()
        pairs: Any = (item.split("=", 1) if isinstance(item, str) else item for item in items)
        roles = dict(given if isinstance(given, Mapping) else pairs)
        if roles.keys() <= NAMES.keys():
            return tuple(sorted(roles.items())) or None
    except (TypeError, ValueError):
        pass
    raise WorldletError(
        f"array must be ROLE=NAME, with a role of {', '.join(NAMES)}; not {quoted(given)}."
    )


def _box(value: Any) -> Box:
    try:
        box = Box(*map(int, value.split(",") if isinstance(value, str) else value))
        if min(box.x, box.y) >= 0 and min(box.width, box.height) > 0:
            return box
    except (TypeError, ValueError):
        pass
    raise WorldletError(f"crop must be auto, none or X,Y,W,H in pixels, not {quoted(value)}.")


def _place(name: str, value: Place) -> tuple[str, float]:
    text = "0" if value is None else str(value).strip()
    try:
        if re.fullmatch(r"\d+", text):
            return "frame", int(text)
        if re.fullmatch(r"\d+(\.\d+)?s|(\d+:){1,2}\d+(\.\d+)?", text):
            parts = reversed(text.rstrip("s").split(":"))
            return "second", sum(float(part) * 60**power for power, part in enumerate(parts))
        if re.fullmatch(r"[\d./]+%?", text):
            share = Fraction(text.rstrip("%")) / (100 if text.endswith("%") else 1)
            if share <= 1:
                return "share", float(share)
    except (ValueError, ZeroDivisionError):
        pass
    raise WorldletError(
        f"{name} must be a frame number, a fraction up to 1 such as 0.25 or 1/4, "
        f"or a time such as 90s or 1:30, not {quoted(value)}."
    )


def _reached(name: str, value: Place, count: Callable[[], int]) -> Callable[[int, float], bool]:
    unit, amount = _place(name, value)
    if unit == "second":
        return lambda _, time: time >= amount - 1e-6
    frame = math.floor(amount * count() + 1e-9) if unit == "share" else amount
    return lambda number, _: number >= frame
