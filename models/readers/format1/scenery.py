"""New scenery for a scrolling dream, recalled from the world's album.

Drawn a sliver at a time, scenery tends to go on as it is: a wall never ends, a plain stays empty.
So where the camera opens a gap, the dream finds a real frame that looks like the picture's border,
and lets what lay beyond that place scroll in. When that frame is used up, it finds another.

Every search is turned so that the gap is on the left. Pictures are [rows, columns, 3].
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from models.motion import QUARTERS
from models.readers.format1.album import HELD
from models.readers.format1.backdrop import Cover
from models.readers.format1.boredom import Boredom
from models.readers.format1.config import Format1Config
from models.readers.format1.fixtures import find_fixtures

MATCHED = 8  # columns inside the gap that a page must resemble
DEPTHS = range(4, 16, 2)  # how much scenery a page may have left beyond the matched place
SLIP = 8  # how far a page may be moved along the border
_OVERLAP = 6  # rows that are matched beyond a piece's own
_SHORTLIST = 8
_WORST = 0.1  # the mean squared misfit beyond which no page is used
_TIE = 0.002  # misfits that differ by less count as equal
_PAN = 4  # how far a whole page may be moved sideways, in pixels at half the size

Side = tuple[int, int]  # the axis that scrolls, 0 for across; and 1 if the gap is at its start


class Borders(NamedTuple):
    """At half the size, every page's strip at each depth."""

    strips: np.ndarray
    lengths: np.ndarray  # of each strip's rows, squared
    colours: np.ndarray  # the mean of what lies furthest beyond each strip


class Pages:
    """The album's frames, and their borders laid out for searching. All dreams share them."""

    def __init__(self, frames_KHW3: np.ndarray, held_HW: np.ndarray, config: Format1Config) -> None:
        self.fixtures = find_fixtures(frames_KHW3, held_HW > HELD, config.lane)
        if config.lane:  # nothing scrolls
            return
        top, bottom, left, right = config.album.field
        self.field = np.s_[top:bottom, left:right]
        # With narrow tokens, the dynamics draws what was hidden better than it can be guessed.
        self.cover = Cover(held_HW) if config.tokenizer.wide else None
        bare = self.cover.lifted(frames_KHW3) if self.cover else frames_KHW3
        self.frames = bare[:, top:bottom, left:right]
        self.follows = config.album.follows  # on an empty plain, the camera passes for a sprite
        self.one_map = bool(config.recall)
        self.borders = {side: self._borders(side) for side in ((0, 1), (0, -1), (1, 1), (1, -1))}
        if self.one_map:
            middles = np.stack([_halved(_floats(f))[:, _PAN:-_PAN].ravel() for f in frames_KHW3])
            self._whole = frames_KHW3
            self._middles = middles, np.square(middles).sum(axis=1, keepdims=True)

    def likest(self, picture: np.ndarray) -> np.ndarray:
        """The page that looks most like the whole picture, moved sideways to match it."""
        small, (middles, lengths) = _halved(picture), self._middles
        pans = np.arange(-_PAN, _PAN + 1)
        queries = np.stack([np.roll(small, -pan, axis=1)[:, _PAN:-_PAN].ravel() for pan in pans])
        misfits = lengths - 2 * _dots(queries, middles).T + np.square(queries).sum(axis=1)
        page, pan = np.unravel_index(misfits.argmin(), misfits.shape)
        columns = np.arange(picture.shape[1]) - 2 * pans[pan]
        return _floats(self._whole[page].take(columns, axis=1, mode="clip"))

    def _borders(self, side: Side) -> Borders:
        width = DEPTHS[-1] + MATCHED
        halves = np.stack([_halved(_floats(turned(f, side)[:, :width])) for f in self.frames])
        strips = np.stack([halves[:, :, d // 2 : (d + MATCHED) // 2] for d in DEPTHS], axis=1)
        rows = strips.reshape(-1, strips.shape[2], MATCHED // 2 * 3)
        colours = halves[:, :, : DEPTHS[0] // 2].mean(axis=(1, 2)).repeat(len(DEPTHS), axis=0)
        return Borders(rows.reshape(len(rows), -1), np.square(rows).sum(axis=-1), colours)


@dataclass
class Recall:
    """A page, and where the picture's first column and row lie on it."""

    side: Side
    page: np.ndarray
    depth: float
    slip: float

    def advance(self, shift: np.ndarray) -> None:
        axis, way = self.side
        self.depth -= shift[axis] * way
        self.slip -= shift[1 - axis]

    def view(self, width: int) -> np.ndarray:
        """What the picture's first columns show of the page."""
        matrix = np.array([[1, 0, -self.depth], [0, 1, -self.slip]], np.float32)
        size, edge = (width, len(self.page)), cv2.BORDER_REPLICATE
        seen = cv2.warpAffine(self.page, matrix, size, flags=cv2.INTER_CUBIC, borderMode=edge)
        return seen.clip(-1, 1)


class Scenery:
    """One dream's place in the album."""

    def __init__(self, pages: Pages, rng: np.random.Generator) -> None:
        self._pages, self._rng = pages, rng
        self._recalls: dict[tuple[int, int], Recall] = {}  # by axis and piece
        self._boredom: dict[Side, Boredom] = defaultdict(Boredom)

    def fill(self, moved_HW3: np.ndarray, motion: np.ndarray) -> np.ndarray:
        """Paints over the gap in `moved`, which is in [-1, 1]. Returns a mask of where it did."""
        painted = np.zeros((*moved_HW3.shape[:2], 1), bool)
        if not (motion[2] or self._pages.follows):
            return painted
        for axis, side, gap in open_gaps(motion, self._recalls.values()):
            picture, mask = (turned(p[self._pages.field], side) for p in (moved_HW3, painted))
            border = picture[:, gap : gap + MATCHED]
            if self._pages.one_map:  # elsewhere, a new colour would be another level's
                self._boredom[side].see(border, gap - 1)
            # Where levels are ever new, no page fits a whole border, but one fits each half.
            pieces = 1 if self._pages.one_map else 2
            ends = np.linspace(0, len(picture), pieces + 1).astype(int)
            for piece, rows in enumerate(map(slice, ends, ends[1:])):
                recall = self._recalls.pop((axis, piece), None)
                if not (recall and _still_serves(recall, side)):
                    recall = self._search(border, rows, side, gap)
                if recall:
                    self._recalls[axis, piece] = recall
                    picture[rows, :gap], mask[rows, :gap] = recall.view(gap)[rows], True
        return painted

    def _search(self, border: np.ndarray, rows: slice, side: Side, gap: int) -> Recall | None:
        """First all pages at half the size, then the best few exactly."""
        wanted = np.zeros(len(border), np.float32)
        wanted[max(rows.start - _OVERLAP, 0) : rows.stop + _OVERLAP] = 1
        strips, lengths, colours = self._pages.borders[side]
        small, weights = (
            _halved(border).reshape(lengths.shape[1], -1),
            wanted[: len(border) // 2 * 2 : 2],
        )
        slips = range(-SLIP // 2, SLIP // 2 + 1)
        queries = np.stack([_slid(small * weights[:, None], slip).ravel() for slip in slips])
        counted = np.stack([_slid(weights, slip) for slip in slips])
        misfits = _dots(counted, lengths) - _dots(2 * queries, strips)  # [slips, strips]
        misfits += np.square(queries).sum(axis=1, keepdims=True)
        misfits /= counted.sum(axis=1, keepdims=True) * small.shape[1]
        # Chance decides among equal matches, so an empty border gets what the game puts after one.
        misfits += _TIE * self._rng.random(len(strips), np.float32)
        welcome = self._boredom[side].welcome(colours)
        misfits -= welcome
        misfits.reshape(len(slips), -1, len(DEPTHS))[..., np.array(DEPTHS) < gap] = np.inf
        best, least = None, np.inf if self._pages.follows else _WORST
        for strip in np.argpartition(misfits.min(axis=0), _SHORTLIST)[:_SHORTLIST]:
            page = _floats(turned(self._pages.frames[strip // len(DEPTHS)], side))
            depth, slip = DEPTHS[strip % len(DEPTHS)], 2 * slips[misfits[:, strip].argmin()]
            near = page.take(np.arange(-1, len(border) + 1) + slip, axis=0, mode="clip")
            places = sliding_window_view(near[:, depth - 1 : depth + MATCHED + 1], border.shape)
            exact = np.square(places[:, :, 0] - border).mean(axis=(-2, -1)) @ wanted / wanted.sum()
            down, across = np.unravel_index(exact.argmin(), exact.shape)
            if (misfit := exact.min() + _TIE * self._rng.random() - welcome[strip]) < least:
                best, least = Recall(side, page, depth + across - 1 - gap, slip + down - 1), misfit
        return best


def open_gaps(motion: np.ndarray, recalls: Iterable[Recall]) -> list[tuple[int, Side, int]]:
    """Moves the recalls along. For each axis that scrolls: itself, the gap's side and its width."""
    shift = motion[:2] / QUARTERS
    for recall in recalls:
        recall.advance(shift)
    return [
        (axis, (axis, int(np.sign(shift[axis]))), math.ceil(abs(shift[axis])) + 1)
        for axis in np.flatnonzero(shift).tolist()
    ]


def turned(picture: np.ndarray, side: Side) -> np.ndarray:
    """A view with that side on the left."""
    return (picture.swapaxes(0, 1) if side[0] else picture)[:, :: side[1]]


def _still_serves(recall: Recall, side: Side) -> bool:
    deepest = DEPTHS[-1] + MATCHED  # further in, the player may be in the picture
    return recall.side == side and 0 <= recall.depth <= deepest and abs(recall.slip) <= 1.5 * SLIP


def _dots(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    """[few, many]. After numpy's own product, its idle threads would spin on every other core."""
    with torch.autocast("cpu", enabled=False):
        return (torch.from_numpy(many) @ torch.from_numpy(few).T).T.contiguous().numpy()


def _slid(rows: np.ndarray, slip: int) -> np.ndarray:
    """Row r goes to r + slip, and zeros come in."""
    slid = np.roll(rows, slip, axis=0)
    slid[slice(slip) if slip >= 0 else slice(slip, None)] = 0
    return slid


def _floats(frame: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(frame, np.float32) / 127.5 - 1


def _halved(picture: np.ndarray) -> np.ndarray:
    even = np.ascontiguousarray(picture[: len(picture) // 2 * 2])
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
