"""Cleans the motions of a game whose keys move the camera by a whole tile, or not at all.

On a tiled plain such a move leaves the picture as it was, and a passing animal is taken for the
camera. The keys know better: the camera moved, unless something beside the player stayed put.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.motion import QUARTERS, VISIBLE, middle

_SMALLEST_TILE = 3  # pixels


class Tiles(NamedTuple):
    moves: np.ndarray  # for each key, the pixels that the picture goes right and down
    player: float  # how many pixels stay put in the middle when the camera does move

    def clean(self, frames: np.ndarray, keys: np.ndarray, motions: np.ndarray) -> np.ndarray:
        moves = self.moves[keys]
        stayed = np.array(list(map(_stayed, frames, frames[1:], moves)))
        moved = moves.any(axis=1) & (_agrees(motions, moves) | (stayed < 1.5 * self.player))
        return np.c_[moves * QUARTERS, np.ones_like(keys)] * moved[:, None]


def find_tiles(
    shots: Sequence[np.ndarray],
    keys: Sequence[np.ndarray],
    motions: Sequence[np.ndarray],
    count: int,
) -> Tiles | None:
    """None unless nearly every move of the camera is its key's one usual move."""
    pressed, found = np.concatenate(keys), np.concatenate(motions)
    scrolled, moves = found[:, 2] == 1, np.zeros((count, 2), np.int64)
    for key in np.unique(pressed):
        if scrolled[pressed == key].mean() > 0.2:
            moves[key] = np.round(
                np.median(found[scrolled & (pressed == key), :2], axis=0) / QUARTERS
            )
    sure, lengths = _agrees(found, moves[pressed]), set(np.abs(moves).sum(axis=1)) - {0}
    if len(lengths) != 1 or min(lengths) < _SMALLEST_TILE or sure.sum() < 0.85 * scrolled.sum():
        return None
    pairs = [pair for shot in shots for pair in itertools.pairwise(shot)]
    stayed = [_stayed(*pairs[t], moves[pressed[t]]) for t in np.flatnonzero(sure)]
    return Tiles(moves, float(np.median(stayed)))


def _agrees(motions: np.ndarray, moves: np.ndarray) -> np.ndarray:
    return (motions[:, 2] == 1) & (np.abs(motions[:, :2] - moves * QUARTERS).max(axis=1) <= 1)


def _stayed(before: np.ndarray, after: np.ndarray, move: np.ndarray) -> int:
    """The pixels in the middle that did not change, though the move would have changed them."""
    keep_miss, move_miss = (
        np.abs(middle(after).astype(np.int16) - middle(guess)).max(axis=-1)
        for guess in (before, np.roll(before, move[::-1], axis=(0, 1)))
    )
    return int(((keep_miss < VISIBLE) & (move_miss > 3 * VISIBLE)).sum())
