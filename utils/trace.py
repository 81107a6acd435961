"""Knows frames again by their content, also in a copy that was trimmed, resized or encoded anew.

A *trace* is a few numbers for each of some evenly spread frames. One frame says little, as a game
shows the like of it again and again; a stretch of them in the same order is the same footage.
"""

from collections.abc import Iterable

import cv2
import numpy as np

WIDTH = 8
MOST_FRAMES = 4096
# A stretch lasts so long, and has so many entries at least. Shorter footage is compared whole.
STRETCH_SECONDS, STRETCH_ENTRIES, SHORTEST = 6, 12, 8
_ALIKE = 0.02  # the most squared difference, as a share of the stretch's own variance
_SIDE = 8
# The slowest waves across a picture. Compression and resizing leave those alone.
_WAVES = np.cos(np.pi * np.outer(np.arange(3), np.arange(_SIDE) + 0.5) / _SIDE) / _SIDE


def trace_of(frames: Iterable[np.ndarray]) -> np.ndarray:
    """float32 [frames, WIDTH]"""
    small = (cv2.resize(f.astype("f"), (_SIDE,) * 2, interpolation=cv2.INTER_AREA) for f in frames)
    grey = np.array([*small]).reshape(-1, _SIDE, _SIDE, 3).mean(axis=3)
    return (_WAVES @ grey @ _WAVES.T).reshape(-1, WIDTH + 1)[:, 1:].astype(np.float32)


def any_in(stretches_NLW: np.ndarray, trace_FW: np.ndarray) -> bool:
    """Whether any of these stretches is one of the trace. A still one is like too many to count."""
    known = np.lib.stride_tricks.sliding_window_view(trace_FW, stretches_NLW.shape[1], axis=0)
    ours, theirs = (
        (each - each.mean(axis=1, keepdims=True)).reshape(len(each), -1).astype(float)
        for each in (stretches_NLW, known.swapaxes(1, 2))
    )
    variance = np.square(ours).sum(axis=1, keepdims=True)
    apart = variance + np.square(theirs).sum(axis=1) - 2 * ours @ theirs.T
    return bool(((apart < _ALIKE * variance) & (variance > 1e-3)).any())
