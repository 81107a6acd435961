"""Finds the real frames nearest to any frame. A dream's distance from them is its drift.

Unlike PSNR it needs no true next frame, so it still tells after a dream has gone its own way.
"""

import threading
from typing import NamedTuple

import cachetools
import numpy as np

from datasets.footage import Footage
from models.embedding import shipped_embedding

MOST_FRAMES = 2000
_OWN_MOMENT = 20  # steps around a real frame that are not searched, as they show the same thing
_READ_AT_ONCE = 250


class Found(NamedTuple):
    indices: np.ndarray  # in the footage
    distances: np.ndarray  # between unit vectors, so from 0 to 2


class FrameSearch:
    """Searches evenly spread frames of the training part; of everything, if there is none."""

    def __init__(self, footage: Footage) -> None:
        part = (
            footage.training if len(footage.training) >= MOST_FRAMES // 4 else range(len(footage))
        )
        count = min(MOST_FRAMES, len(part))
        self.indices = np.linspace(part.start, part.stop - 1, count).round().astype(int)
        pieces = np.array_split(self.indices, -(-count // _READ_AT_ONCE))
        self._vectors = np.concatenate([shipped_embedding().embed(footage[p]) for p in pieces])

    def nearest(self, frames: np.ndarray, own: np.ndarray | None = None, stride: int = 1) -> Found:
        """For frames [..., H, W, 3]. `own` says where in the footage each belongs, to skip that."""
        likeness = shipped_embedding().embed(frames) @ self._vectors.T
        if own is not None:
            reach = min(_OWN_MOMENT * stride, np.ptp(self.indices) // 4)
            likeness = np.where(np.abs(own[..., None] - self.indices) <= reach, -1, likeness)
        distances = np.sqrt((2 - 2 * likeness.max(axis=-1)).clip(0))
        return Found(self.indices[likeness.argmax(axis=-1)], distances)


@cachetools.cached(
    cachetools.LRUCache(16),
    lambda footage: (footage.prepare().facts.fingerprint, footage.shape, footage.training),
    threading.Lock(),
)
def search_for(footage: Footage) -> FrameSearch:
    return FrameSearch(footage)
