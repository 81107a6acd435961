"""What every real frame has in its place: the HUD, a player in the middle, a paddle in its lane.

The networks draw these too, but one slip would last for ever. So a fixture that has come to look
like no real frame's is replaced by the likest real one.
"""

import cv2
import numpy as np

from models.motion import Lane

_SAMPLES = 512
_SMALLEST, _MOST = 6, 24  # pixels; fixtures
_SLACK = 0.02  # a mean squared misfit, in [-1, 1], that always passes
_CHANGED, _OFTEN = 40, 0.08  # a lane's player is where so large a change is so common


class Fixture:
    def __init__(self, frames_KHW3: np.ndarray, mask_HW: np.ndarray) -> None:
        self._mask = mask_HW
        spread = frames_KHW3[:: -(-len(frames_KHW3) // _SAMPLES)]
        self._looks = spread[:, mask_HW].reshape(len(spread), -1) / np.float32(127.5) - 1
        self._lengths = np.square(self._looks).sum(axis=1)
        # As far as real frames stray from each other. Neighbours in time would flatter that.
        apart = self._lengths + self._lengths[:, None] - 2 * self._looks @ self._looks.T
        numbers = np.arange(len(apart))
        apart[np.abs(numbers - numbers[:, None]) <= len(apart) // 50] = np.inf
        self._most = np.quantile(apart.min(axis=1), 0.98) + _SLACK * self._looks.shape[1]

    def mend(self, picture_HW3: np.ndarray) -> np.ndarray:
        """Paints over the picture, which is in [-1, 1], if need be. Returns where it did."""
        seen = picture_HW3[self._mask].ravel()
        # Not a matrix product, after which numpy's idle threads would spin.
        misfits = self._lengths - 2 * np.einsum("kp,p->k", self._looks, seen)
        lost = misfits.min() + np.square(seen).sum() > self._most
        if lost:
            picture_HW3[self._mask] = self._looks[misfits.argmin()].reshape(-1, 3)
        return self._mask & lost


def find_fixtures(frames_KHW3: np.ndarray, held_HW: np.ndarray, lane: Lane | None) -> list[Fixture]:
    """`held_HW` marks the pixels that stay put as the camera moves."""
    if lane:
        strip = np.zeros_like(held_HW)
        lane.strip(strip[None])[:] = True
        changed = np.abs(frames_KHW3 - np.median(frames_KHW3[::8], axis=0).astype(np.int16))
        masks = [strip & ((changed.max(axis=-1) > _CHANGED).mean(axis=0) > _OFTEN)]
    else:
        labels = cv2.connectedComponents(held_HW.astype(np.uint8))[1]
        largest = 1 + np.argsort(np.bincount(labels.ravel())[1:])[-_MOST:]
        masks = [labels == label for label in largest]
    return [Fixture(frames_KHW3, mask) for mask in masks if mask.sum() >= _SMALLEST]
