"""Finds the game inside borders and window chrome.

The game is the smallest rectangle that holds nearly all the motion, has a lasting straight edge on
every side, and has something beyond each edge that looks like chrome. That last test keeps a game's
own still parts, such as a score bar or the sky. When in doubt, more is kept.
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

_CHANGED, _EDGE = 24, 10  # differences of colour, of 255
_LINES_PER_SIDE = 7
_SMALLEST_SIDE = 16


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))


class _View(NamedTuple):
    """The evidence, turned so that one axis's two sides are its top and bottom."""

    picture: np.ndarray
    motion: np.ndarray  # how often each pixel changed
    edges: np.ndarray  # [H + 1, W + 1]: lasting edges above each row, summed along it

    def edge_share(self, row: int, left: int, right: int) -> float:
        return float(self.edges[row, right] - self.edges[row, left]) / (right - left)

    def lines(self) -> tuple[list[int], list[int]]:
        """Rows that may be the game's top, and its bottom; the picture's own always may."""
        height = len(self.picture)
        before = np.r_[0, self.motion.sum(axis=1).cumsum()] / self.motion.sum()
        left, right = np.flatnonzero(self.motion.sum(axis=0) > 0)[[0, -1]]
        lengths = self.edges[:, right + 1] - self.edges[:, left]
        longest = [int(row) for row in np.argsort(-lengths, kind="stable") if 0 < row < height and lengths[row]]
        tops = [row for row in longest if before[row] < 0.05][:_LINES_PER_SIDE]
        bottoms = [row for row in longest if before[row] > 0.95][:_LINES_PER_SIDE]
        return [0, *tops], [height, *bottoms]

    def framed(self, top: int, bottom: int, left: int, right: int) -> bool:
        """Whether chrome, or nothing, lies beyond both the top and the bottom."""
        height, width = self.picture.shape[:2]
        span = slice(left, right)
        beyond = [
            (self.picture[:top, span][::-1], self.motion[:top, span][::-1]),
            (self.picture[bottom:, span], self.motion[bottom:, span]),
        ]
        depth = max(3, height // 40)
        colours = [_main_colour(pixels[:depth], 0.6) for pixels, _ in beyond]
        paired = colours[0] is not None and colours[1] is not None and _alike(colours[0], colours[1])
        title_bar = 0 < left and right < width and self._has_thin_band(top, bottom, left, right)
        for (pixels, motion), colour, titled in zip(beyond, colours, (title_bar, False), strict=True):
            if not len(pixels):
                continue
            if colour is None or (motion[1:depth] > 1).sum() > 0.1 * motion[:depth].size:
                return False
            black, grey = colour.max() < 20, np.ptp(colour) < 24
            bar = (black or paired) and _main_colour(pixels, 0.995) is not None
            surrounded = paired and 0 < left and right < width
            if not (bar or surrounded or (not black and (grey or titled))):
                return False
        return True

    def _has_thin_band(self, top: int, bottom: int, left: int, right: int) -> bool:
        rows = range(max(0, top - (bottom - top) // 7), top - 3)
        return any(row == 0 or self.edge_share(row, left, right) > 0.9 for row in rows)


def find_game(frames: Iterable[np.ndarray]) -> Box | None:
    """`frames` are samples from all over the footage, at full size. None means: keep it all."""
    views = _gather(frames)
    if views is None:
        return None
    rows, columns = views
    height, width = rows.motion.shape
    mass = cv2.integral(rows.motion)
    closed = []
    for top, bottom, left, right in itertools.product(*rows.lines(), *columns.lines()):
        held = mass[bottom, right] - mass[top, right] - mass[bottom, left] + mass[top, left]
        if min(bottom - top, right - left) < _SMALLEST_SIDE or held < 0.92 * mass[-1, -1]:
            continue
        sides = [rows.edge_share(row, left, right) for row in (top, bottom) if 0 < row < height]
        sides += [columns.edge_share(at, top, bottom) for at in (left, right) if 0 < at < width]
        if sides and min(sides) > 0.55:
            window = len(sides) == 4 and min(sides) > 0.9
            closed.append((Box(left, top, right - left, bottom - top), window))
    closed.sort(key=lambda found: found[0].width * found[0].height)
    for box, _ in closed:
        down, across = (box.y, box.y + box.height), (box.x, box.x + box.width)
        if rows.framed(*down, *across) and columns.framed(*across, *down):
            return box
    # A bare window on a wallpaper has no chrome to tell it by, only its four clean edges.
    return next((box for box, window in closed if window and box.width * box.height < 0.7 * height * width), None)


def _gather(frames: Iterable[np.ndarray]) -> tuple[_View, _View] | None:
    """Sums the evidence in constant memory. Gives up once motion has reached all four borders."""
    count, last = 0, None
    for frame in map(np.ascontiguousarray, frames):
        if last is None:
            motion = np.zeros(frame.shape[:2], np.uint8)
            above, beside = motion[1:].copy(), motion[:, 1:].copy()
        elif frame.shape != last.shape or count == 255:
            break
        else:
            motion += _differs(frame, last, _CHANGED)
            if all(rim.astype(bool).mean() > 0.2 for rim in (motion[0], motion[-1], motion[:, 0], motion[:, -1])):
                return None
        if min(frame.shape[:2]) <= _SMALLEST_SIDE:
            return None
        above += _differs(frame[1:], frame[:-1], _EDGE)
        beside += _differs(frame[:, 1:], frame[:, :-1], _EDGE)
        count, last = count + 1, frame
    if last is None or not motion.any():
        return None

    def summed(edge_counts: np.ndarray) -> np.ndarray:
        return np.pad((edge_counts > count / 2).cumsum(axis=1, dtype=np.int32), ((1, 1), (1, 0)))

    return _View(last, motion, summed(above)), _View(last.swapaxes(0, 1), motion.T, summed(beside.T))


def _differs(one: np.ndarray, other: np.ndarray, threshold: int) -> np.ndarray:
    return cv2.inRange(cv2.absdiff(one, other), np.zeros(3), np.full(3, float(threshold))) == 0


def _main_colour(pixels: np.ndarray, share: float) -> np.ndarray | None:
    """The colour that at least `share` of the pixels have, if there is one."""
    if not pixels.size:
        return None
    some = pixels[:: 1 + len(pixels) // 64, :: 1 + pixels.shape[1] // 128].reshape(-1, 3)
    colour = np.median(some, axis=0)
    return colour if _alike(some, colour).mean() >= share else None


def _alike(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    return np.abs(colours - colour).max(axis=-1) < 16
