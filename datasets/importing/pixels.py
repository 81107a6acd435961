"""How a program laid out its pictures: channels first or last, stacked, in bytes or in floats."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from datasets.importing.pictures import over_black, white_level
from utils.errors import WorldletError

DARK = 16  # of 255; a grid of codes stays below it
_CHANNELS = (1, 3, 4)


class PixelFormat:
    """Found from the first `rows` of `count`. It turns any such row into uint8 RGB."""

    def __init__(self, name: str, rows: Sequence[np.ndarray], count: int = 1) -> None:
        self._name, self._newest, shape = name, _newest_of_stack(rows), rows[0].shape
        self.stacked = self._newest != (...,)
        if len(shape) in (2, 3, 4) and rows[0].dtype.kind in "buif":
            self._shape = rows[0][self._newest].shape
            self._shape = self._shape[1:] if self._shape[:-3] == (1,) else self._shape
            shape = (*self._shape, 1) if len(self._shape) == 2 else self._shape
        if len(shape) != 3 or not {shape[0], shape[2]} & {*_CHANNELS} or 0 in shape:
            raise WorldletError(
                f"{name} has frames of {[count, *rows[0].shape]}, which are no pictures or stacks "
                "of them. Save each environment's frames on their own, [frames, height, width, 3]."
            )
        self._channels_first = shape[2] not in _CHANNELS
        self.size = shape[:0:-1] if self._channels_first else shape[1::-1]  # width, height
        least, most = min(row.min() for row in rows), max(row.max() for row in rows)
        self._white = 1 if rows[0].dtype == bool else white_level(most, rows[0].dtype.kind == "f")
        self._black = -self._white if least < -0.1 * self._white else 0

    def __call__(self, row: np.ndarray) -> np.ndarray:
        row = row[self._newest].reshape(self._shape)
        if row.dtype != np.uint8:
            if not np.isfinite(row).all():
                raise WorldletError(f"{self._name} has frames that hold NaN or infinity.")
            scaled = (row.astype(np.float32) - self._black) * (255 / (self._white - self._black))
            row = scaled.round().clip(0, 255).astype(np.uint8)
        row = np.moveaxis(row, 0, -1) if self._channels_first else np.atleast_3d(row)
        if row.shape[2] == 4:
            return over_black(row)
        return np.ascontiguousarray(np.broadcast_to(row, (*row.shape[:2], 3)))


def _newest_of_stack(rows: Sequence[np.ndarray]) -> tuple:
    """Its index. In a stack, each row repeats the one before but for one frame; colours do not."""
    changes = [pair for pair in itertools.pairwise(rows) if not np.array_equal(*pair)][:32]
    axes: Any = (), (...,)  # the first, and the last
    for axis, planes, forwards in itertools.product(axes, (1, 3), (True, False)):
        late, early = (*axis, slice(planes, None)), (*axis, slice(-planes))
        was, now = (late, early) if forwards else (early, late)
        if rows[0].ndim > 2 and 0 < rows[0][late].shape[-len(axis)] < 16 * planes:
            repeats = sum(np.array_equal(one[was], other[now]) for one, other in changes)
            if repeats > len(changes) / 2:
                return *axis, slice(-planes, None) if forwards else slice(planes)
    return (...,)
