"""Finds cuts and frozen stretches as frames go by.

A step's *novelty* is the share of the picture that the frame before cannot account for, even once
it has been shifted to match. A cut is a step whose novelty stands out from its neighbours'.
"""

import itertools
from array import array
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from utils.frames import resize_frame

FROZEN_SECONDS = 1.0
_SIDE = 64
_REACH = 28  # pixels of scroll per step, of _SIDE
_TOLERANCE = 14  # of 255
_NEGLIGIBLE, _LEAST_NOVELTY = 0.004, 0.03
_NEIGHBOURS, _STANDS_OUT = 5, 3.0
_LEAP = 0.3
_FLASH, _FLASH_NOVELTY = 4, 0.1  # it lasts this many changes at most, and covers this much at least
_WIDEST_STRIP = 0.3
_BLEND = 3  # pixels at the rim, where the game and its border run together
_SAME = np.zeros(3)
_NEAR = np.ones((3, 3), np.uint8)

Shift = tuple[int, int]


class _Frame(NamedTuple):
    pixels: np.ndarray
    low: np.ndarray  # the darkest and brightest that each pixel could be after a slight move
    high: np.ndarray


class ShotFinder:
    def __init__(self) -> None:
        self.count = 0
        self._sharp: np.ndarray | None = None
        self._last: _Frame | None = None
        self._recent: deque[_Frame] = deque(maxlen=_FLASH + 1)
        self._shift: Shift = (0, 0)
        self._busiest = np.zeros((2, _SIDE))  # the most change seen in each column, and each row
        # Only frames that differ from the one before are scored, so repeats hide nothing.
        self._changes = array("q")
        self._scores = array("f")  # for each: novelty, novelty if unshifted, and the shift

    def add(self, frame: np.ndarray) -> None:
        self.count += 1
        sharp = resize_frame(frame, _SIDE, _SIDE)
        if self._sharp is not None and cv2.norm(sharp, self._sharp, cv2.NORM_INF) <= _TOLERANCE:
            return
        new = _frame(cv2.GaussianBlur(sharp, (3, 3), 0))  # fine patterns flicker as they scroll
        self._changes.append(self.count - 1)
        self._scores.extend([*self._judge(new), *self._shift])
        self._sharp, self._last = sharp, new
        self._recent.append(new)

    def _judge(self, new: _Frame) -> tuple[float, float]:
        """The step's novelty, less what a recoloured strip or a flash accounts for."""
        before, shift, recent = self._last or new, self._shift, self._scores[-4 * _FLASH :: 4]
        found = self._novelty(before, new), self._shift
        if found[0][0] > max(_LEAST_NOVELTY / 3, 2 * min(recent, default=0)):
            if (mended := _without_strips(before.pixels, new.pixels)) is not None:
                self._shift = shift
                found = min(found, (self._novelty(_frame(mended), new), self._shift))
            for back in range(1, len(self._recent)):
                if min(recent[-back], found[0][0]) > _FLASH_NOVELTY:
                    again = self._novelty(self._recent[-back - 1], new)
                    if again[0] < found[0][0] / 6:  # the picture is back as it was
                        for step in range(1, back + 1):
                            self._scores[-4 * step] = self._scores[-4 * step + 1] = 0
                        found = (0, 0), (0, 0)
        self._shift = found[1]
        return found[0]

    def cuts(self) -> list[int]:
        scores = np.array(self._scores).reshape(-1, 4)
        # Two like scenes can match under some shift by chance, but not at a speed that the
        # camera has just before or just after.
        least, unshifted, leaps = scores[:, 0], scores[:, 1], _leaps(scores[:, 2:])
        novelties = least + _LEAP * leaps * unshifted
        # What a steady scroll leaves of a much larger change is compression, as at a keyframe.
        steady = (leaps == 0) & (np.roll(unshifted, 1) > unshifted / 2)
        novelties[steady & (least < unshifted / 4)] = 0
        novelties /= max(0.3, np.prod([_extent(changes)[1] / _SIDE for changes in self._busiest]))
        found = []
        for at in np.flatnonzero(novelties > _LEAST_NOVELTY):
            around = novelties[max(0, at - _NEIGHBOURS) : at + 1 + _NEIGHBOURS]
            # Above the usual may stand this step itself, and a cut on either side of it.
            usual = np.sort(around)[max(0, len(around) - 4)]
            if novelties[at] > min(_STANDS_OUT * usual, usual + 0.25):
                found.append(self._changes[at])
        return found

    def frozen(self, fps: float) -> list[tuple[int, int]]:
        """[start, stop) of the frames that only repeat the one before, for a second or longer."""
        least = max(4, FROZEN_SECONDS * fps)
        runs = itertools.pairwise([*self._changes, self.count])
        return [(first + 1, stop) for first, stop in runs if stop - first > least]

    def _novelty(self, before: _Frame, after: _Frame) -> tuple[float, float]:
        """The least under any likely shift, and that under none. Remembers the best shift."""
        strays = _strays(after.pixels, before), _strays(before.pixels, after)
        least = unshifted = max(map(cv2.countNonZero, strays)) / _SIDE**2
        last_shift, self._shift = self._shift, (0, 0)
        if least < _NEGLIGIBLE:
            return least, unshifted
        changed = _differs(cv2.absdiff(before.pixels, after.pixels))
        self._busiest = np.maximum(self._busiest, [changed.sum(axis=0), changed.sum(axis=1)])
        # What scrolls in at the rim is no news. That rim is the game's, which chrome may surround.
        (x, width), (y, height) = map(_extent, self._busiest)
        x, y, width, height = x + _BLEND, y + _BLEND, width - 2 * _BLEND, height - 2 * _BLEND
        inside = np.zeros(changed.shape, np.float32)
        inside[y : y + height, x : x + width] = cv2.dilate(changed, _NEAR)[
            y : y + height, x : x + width
        ]
        for dx, dy in itertools.chain([last_shift], _likely_shifts(before, after, inside)):
            if abs(dx) >= width / 2 or abs(dy) >= height / 2:
                continue
            old, new = (
                (_overlap(y, height, by * dy), _overlap(x, width, by * dx)) for by in (-1, 1)
            )
            was, now = _Frame(*(a[old] for a in before)), _Frame(*(a[new] for a in after))
            left = (
                strays[0][new] & _strays(now.pixels, was),
                strays[1][old] & _strays(was.pixels, now),
            )
            share = max(map(cv2.countNonZero, left)) / left[0].size * width * height / _SIDE**2
            if share < least:
                least, self._shift = share, (dx, dy)
            if least < _NEGLIGIBLE:
                break
        return least, unshifted


def _frame(pixels: np.ndarray) -> _Frame:
    return _Frame(pixels, cv2.erode(pixels, _NEAR), cv2.dilate(pixels, _NEAR))


def _without_strips(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """`before`, with the rows or columns that only changed their colour taken from `after`."""
    change = after.astype(np.int16) - before
    for axis in (1, 0):
        usual = np.sort(change, axis=axis).take([_SIDE // 2], axis=axis)
        alike = (np.abs(change - usual).max(axis=-1) <= _TOLERANCE).mean(axis=axis, keepdims=True)
        strips = (alike > 0.6) & (np.abs(usual).max(axis=-1) > _TOLERANCE)
        if 0 < strips.mean() <= _WIDEST_STRIP:
            return np.where(cv2.dilate(strips.view(np.uint8), _NEAR)[..., None], after, before)
    return None


def _leaps(shifts: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far each shift lies from its neighbours' speeds, or up to double them."""
    padded = np.pad(shifts, ((1, 1), (0, 0)))
    speeds = [near * gain for near in (padded[:-2], padded[2:]) for gain in (0, 0.5, 1, 1.5, 2)]
    distance = np.min([np.hypot(*(shifts - speed).T) for speed in speeds], axis=0)
    return ((distance - 3) / 8).clip(0, 1)


def _extent(changes: np.ndarray) -> tuple[int, int]:
    """The start and length of what changes along an axis, leaving out a clock or a pointer."""
    busy = np.flatnonzero(changes >= 0.25 * changes.max())
    return int(busy[0]), int(busy[-1] + 1 - busy[0])


def _strays(pixels: np.ndarray, other: _Frame) -> np.ndarray:
    """255 where a pixel has a colour that the other frame has nowhere near it."""
    return _differs(cv2.max(cv2.subtract(pixels, other.high), cv2.subtract(other.low, pixels)))


def _differs(difference: np.ndarray) -> np.ndarray:
    return cv2.bitwise_not(cv2.inRange(difference, _SAME, _SAME + _TOLERANCE))


def _likely_shifts(before: _Frame, after: _Frame, weights: np.ndarray) -> Iterator[Shift]:
    """The peaks of the correlation of what changed: in fine detail, and in outlines."""
    greys = [
        cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        for frame in (before, after)
    ]
    for blur, limit in ((3, 4), (7, 255)):
        details = ((grey - cv2.blur(grey, (blur, blur))).clip(-limit, limit) for grey in greys)
        old, new = (cv2.dft(detail * weights) for detail in details)
        match = cv2.idft(cv2.mulSpectrums(new, old, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        match[_REACH + 1 : -_REACH] = match[:, _REACH + 1 : -_REACH] = match[0, 0] = -np.inf
        for _ in range(2):
            x, y = cv2.minMaxLoc(match)[3]
            match[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = -np.inf
            yield (x + _REACH) % _SIDE - _REACH, (y + _REACH) % _SIDE - _REACH


def _overlap(start: int, length: int, shift: int) -> slice:
    return slice(start + max(shift, 0), start + length + min(shift, 0))
