"""Finds the game inside borders and window chrome.

The game is the smallest rectangle that holds nearly all the motion, has a lasting straight edge on
every side, and has something beyond each edge that looks like chrome. That last test keeps a game's
own still parts, such as a score bar or the sky. When in doubt, more is kept.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

_CHANGED, _EDGE, _BLACK = 24, 10, 20  # of 255
_LINES_PER_SIDE = 7
_SMALLEST_SIDE = 16
_TRAVEL = (0.02, 0.08)  # at most: in a bar, and in a window's chrome, where a counter may tick


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))


class _Beyond(NamedTuple):
    """What lies outside one side of a rectangle."""

    colour: Any  # None unless it is still, and of one colour
    flat: bool  # one colour all the way to the picture's border
    deep: bool  # more than a line
    banded: bool  # a thin band lies on top of the rectangle, as a title bar does
    travel: float  # the share of its length along which something moves

    @property
    def black(self) -> bool:
        return bool(self.colour.max() < _BLACK)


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
        longest = [
            int(row)
            for row in np.argsort(-lengths, kind="stable")
            if 0 < row < height and lengths[row]
        ]
        tops = [row for row in longest if before[row] < 0.05][:_LINES_PER_SIDE]
        bottoms = [row for row in longest if before[row] > 0.95][:_LINES_PER_SIDE]
        return [0, *tops], [height, *bottoms]

    def beyond(self, top: int, bottom: int, left: int, right: int) -> Iterator[_Beyond | None]:
        """What lies above the top, then below the bottom; None where the picture ends."""
        depth, span = max(3, len(self.picture) // 40), slice(left, right)
        nearby = range(max(0, top - (bottom - top) // 7), top - 3)
        banded = any(row == 0 or self.edge_share(row, left, right) > 0.9 for row in nearby)
        for outwards in (slice(top - 1, None, -1) if top else slice(0), slice(bottom, None)):
            pixels, motion = self.picture[outwards, span], self.motion[outwards, span]
            if not len(pixels):
                yield None
                continue
            # The first two rows are often a blend of the game and its border.
            near, far = (_main_colour(pixels[: row + 1][-1:], 0.6) for row in (2, depth))
            if (motion[1:depth] > 1).sum() > 0.1 * motion[:depth].size or near is None:
                near = None
            elif far is not None and not _is_grey(near) and not _alike(near, far):
                near = None  # a still stripe of the game, with the border further out
            flat = _main_colour(pixels, 0.995) is not None
            travel = 0 if near is None else _travel(pixels, motion, near)
            yield _Beyond(near, flat, len(pixels) > depth, banded, travel)


def _travel(pixels: np.ndarray, motion: np.ndarray, colour: np.ndarray) -> float:
    """In the first strip of this colour, as of a player on a pavement."""
    alike = _alike(pixels[3:, :: 1 + pixels.shape[1] // 64], colour).mean(axis=1) > 0.5
    return float(motion[3 : 3 + np.r_[alike, False].argmin()].any(axis=0).mean())


def _is_framed(top: _Beyond | None, *others: _Beyond | None) -> bool:
    """Whether chrome, or nothing, lies beyond the top, the bottom, the left and the right."""
    sides = [side for side in (top, *others) if side]
    enclosed = all(side and side.deep for side in others[1:])
    if any(
        side.colour is None or side.travel > _TRAVEL[enclosed and len(sides) > 2] for side in sides
    ):
        return False
    some_colour = not all(side.black for side in sides if side.deep)
    for side in sides:
        twins = sum(other.deep and bool(_alike(other.colour, side.colour)) for other in sides) - 1
        bar = side.flat and (side.black or twins >= 1)
        desktop = enclosed and twins >= 1 and some_colour
        title = side is top and side.banded and enclosed and not side.black
        if not (_is_grey(side.colour) or bar or desktop or title):
            return False
    return True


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
            margins = top / height, 1 - bottom / height, left / width, 1 - right / width
            window = min(margins) > 0.02 and min(sides) > 0.9
            closed.append((Box(left, top, right - left, bottom - top), window))
    closed.sort(key=lambda found: found[0].width * found[0].height)
    for box, _ in closed:
        down, across = (box.y, box.y + box.height), (box.x, box.x + box.width)
        if _is_framed(*rows.beyond(*down, *across), *columns.beyond(*across, *down)):
            return box
    # A bare window on a wallpaper has no chrome to tell it by, only its four clean edges.
    return next(
        (box for box, window in closed if window and box.width * box.height < 0.7 * height * width),
        None,
    )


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
            if all(
                rim.astype(bool).mean() > 0.2
                for rim in (motion[0], motion[-1], motion[:, 0], motion[:, -1])
            ):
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

    rows = _View(last, motion, summed(above))
    return rows, _View(last.swapaxes(0, 1), motion.T, summed(beside.T))


def _differs(one: np.ndarray, other: np.ndarray, threshold: int) -> np.ndarray:
    return cv2.inRange(cv2.absdiff(one, other), np.zeros(3), np.full(3, float(threshold))) == 0


def _main_colour(pixels: np.ndarray, share: float) -> np.ndarray | None:
    """The colour that at least `share` of the pixels have, if there is one."""
    some = pixels[:: 1 + len(pixels) // 64, :: 1 + pixels.shape[1] // 128].reshape(-1, 3)
    colour = np.median(some, axis=0)
    return colour if _alike(some, colour).mean() >= share else None


def _is_grey(colour: np.ndarray) -> bool:
    return bool(np.ptp(colour) < 24 and colour.max() >= _BLACK)


def _alike(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    near = np.abs(colours - colour) < 16
    return near[..., 0] & near[..., 1] & near[..., 2]  # several times as fast as all()
