"""The scenery behind the HUD and the player, which comes out again as the camera moves on."""

import cv2
import numpy as np
import torch
from torch import Tensor

from models.readers.format1.album import HELD
from models.readers.format1.canvas import shift

_OFTEN = 0.15


class Cover:
    """The pixels that hide scenery: those that stay put, their neighbours that often do, as the
    end of a gauge does, and a rim around them.
    """

    def __init__(self, held_HW: np.ndarray) -> None:
        mask = _grown(_grown(held_HW > HELD, 5) & (held_HW > _OFTEN), 1)
        self.mask = mask & ~mask.all()
        _, nearest = cv2.distanceTransformWithLabels(
            self.mask.astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        self._origins = np.argwhere(~self.mask)[nearest[self.mask] - 1].T

    def lifted(self, pictures_NHW3: np.ndarray) -> np.ndarray:
        """A guess at what it hides: the nearest pixel that it does not."""
        bare = pictures_NHW3.copy()
        bare[:, self.mask] = pictures_NHW3[:, self._origins[0], self._origins[1]]
        return bare


class Backdrop:
    """For one batch of dreams."""

    def __init__(self, cover: Cover, pictures_NHW3: np.ndarray) -> None:
        self._mask, self._scenery = cover.mask, cover.lifted(pictures_NHW3)

    def move(self, pictures_NHW3: np.ndarray, motion_N3: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The scenery alone, moved; and a mask of where the cover is or would have gone along.

        What the caller paints into that scenery is remembered.
        """
        mask = np.broadcast_to(self._mask[..., None], (*pictures_NHW3.shape[:3], 1))
        scenery = np.where(mask, self._scenery, pictures_NHW3)
        both = torch.from_numpy(np.concatenate([scenery, mask], axis=-1, dtype=np.float32))
        moved = shift(both.movedim(-1, 1), motion_N3.cpu()).movedim(1, -1).numpy()
        self._scenery = moved[..., :3].copy()
        return self._scenery, mask | (moved[..., 3:] > 0.2)


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).astype(bool)
