"""Follows a player who roams the screen, by a colour that nothing else has. Nothing is learned."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from models.motion import QUARTERS, REACH

LEVELS = 16  # of each part of a hue
_DARK = 60  # added to a pixel's brightness, as a dark one has no hue to speak of
_RADIUS = 2.5  # levels; a hue so far off counts nothing
_FAINTEST, _WIDEST = 0.5, 0.08  # of a sprite: pixels; and its spread, as a share of the frame
_PARTS = np.stack(np.unravel_index(np.arange(LEVELS**3), (LEVELS,) * 3), axis=1)


class Marker(NamedTuple):
    hue: Annotated[int, Field(ge=0, lt=LEVELS**3)]
    threshold: Annotated[float, Field(ge=0, le=1000)] = 0  # pixels; a shorter step is none

    def measure(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [T, H, W, 3] to motions, int64 [T - 1, 3], as `measure_motion` gives them."""
        return self.motions(follow(hues(frames), np.array([self.hue]))[0][:, 0])

    def motions(self, steps_T2: np.ndarray) -> np.ndarray:
        moves = QUARTERS * steps_T2 * (np.hypot(*steps_T2.T) > self.threshold)[:, None]
        return np.c_[moves.round(), np.zeros(len(moves))].astype(np.int64)


def hues(frames: np.ndarray) -> np.ndarray:
    """Each pixel's as one number. It stays where a sprite's edge is mixed with the dark."""
    red, green, blue = np.moveaxis(frames, -1, 0).astype(np.int16, order="C")
    total = red + green + blue + _DARK
    parts = [part * LEVELS // total for part in (red, green, blue)]
    return (parts[0] * LEVELS + parts[1]) * LEVELS + parts[2]


def follow(hues_THW: np.ndarray, wanted_K: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How the middle of each wanted hue moved, [T - 1, K, 2]; and whether it was one sprite before
    and after, [T - 1, K]. If not, it has not moved.
    """
    used, (_, height, width) = np.flatnonzero(np.bincount(hues_THW.ravel())), hues_THW.shape
    apart = np.square(_PARTS[used, None] - _PARTS[wanted_K]).sum(axis=2)
    weights = (1 - apart / _RADIUS**2).clip(0)
    ys, xs = np.indices((height, width)).reshape(2, -1)
    powers = (None, xs, ys, xs**2 + ys**2)
    moments = [[np.bincount(f.ravel(), p, LEVELS**3)[used] for f in hues_THW] for p in powers]
    mass, *sums = np.array(moments) @ weights
    x, y, squares = np.array(sums) / (mass + 1e-9)
    whole = (mass > _FAINTEST) & (squares - x**2 - y**2 < (_WIDEST * max(height, width)) ** 2)
    steps = np.diff(np.stack([x, y], axis=2), axis=0)
    followed = whole[1:] & whole[:-1] & (np.abs(steps).max(axis=2) <= REACH)
    return steps * followed[..., None], followed
