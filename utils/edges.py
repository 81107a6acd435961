"""Edges of frames, uint8 [..., H, W, 3]. Each frame is treated alone, whatever batch it is in."""

import cv2
import numpy as np

EDGE_THRESHOLD = 10
_GREY = np.array([299, 587, 114], np.int32)  # in thousandths, so that the threshold is exact


def edges(frames: np.ndarray) -> np.ndarray:
    """Bool [..., H, W]: where the grey of a pixel's two neighbours differs, along either axis."""
    grey = np.pad(frames @ _GREY, [(0, 0)] * (frames.ndim - 3) + [(1, 1)] * 2, mode="reflect")
    across = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2]
    down = grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    return np.maximum(np.abs(across), np.abs(down)) > EDGE_THRESHOLD * 1000


def outside_edges(edge_mask: np.ndarray, k: int | None = None) -> np.ndarray:
    """What lies outside the edges dilated by a k×k square: 1% of the side, but 3 at the least."""
    k = k or max(3, round(max(edge_mask.shape[-2:]) / 100) | 1)
    outside = np.empty(edge_mask.shape, bool)
    for index in np.ndindex(edge_mask.shape[:-2]):
        outside[index] = cv2.dilate(edge_mask[index].astype(np.uint8), np.ones((k, k))) == 0
    return outside


def edge_change(before: np.ndarray, after: np.ndarray, k: int | None = None) -> np.ndarray:
    """The share of one frame's edges outside the other's dilated edges, whichever is larger."""
    masks = np.stack([edges(before), edges(after)])
    strays = (masks & outside_edges(masks, k)[::-1]).sum(axis=(-2, -1))
    return (strays / masks.sum(axis=(-2, -1)).clip(1)).max(axis=0)
