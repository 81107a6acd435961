"""New scenery for a world with no album: the picture's own border, reflected.

That gives a half-seen pipe or cloud its other half, where repeating it would make a fence. A row
is reflected only as far as the thing that the border cuts; what lies behind that then goes on.
"""

import cv2
import numpy as np

from models.readers.format1.scenery import Recall, open_gaps, turned

DEPTH = 20  # columns that are reflected
_OPEN, _PLAIN = 3, 0.04  # so many columns in a row that differ by less are open ground


class Mirror:
    def __init__(self) -> None:
        self._recalls: dict[int, Recall] = {}  # by axis

    def fill(self, moved_HW3: np.ndarray, motion: np.ndarray) -> np.ndarray:
        """As `Scenery.fill`."""
        painted = np.zeros((*moved_HW3.shape[:2], 1), bool)
        if not motion[2] or min(moved_HW3.shape[:2]) < 2 * DEPTH:
            return painted
        for axis, side, gap in open_gaps(motion, self._recalls.values()):
            picture, recall = turned(moved_HW3, side), self._recalls.get(axis)
            if not (recall and recall.side == side and 0 <= recall.depth <= DEPTH):
                page = _reflected(picture[:, gap - 1 : gap - 1 + DEPTH])
                recall = self._recalls[axis] = Recall(side, page, DEPTH - gap + 1, 0)
            view = recall.view(gap)
            usable = view[..., 3:] > 0.5
            np.copyto(picture[:, :gap], view[..., :3], where=usable)
            turned(painted, side)[:, :gap] |= usable
        return painted


def _reflected(border: np.ndarray) -> np.ndarray:
    """The reflection, then the border itself. A fourth channel marks the rows that have one."""
    rough = np.abs(np.diff(border, axis=1)).mean(axis=-1)
    rough = cv2.dilate(rough, np.ones((3, _OPEN), np.uint8), anchor=(0, 1))[:, :-_OPEN]
    is_open = rough < _PLAIN
    first_open = is_open.argmax(axis=1)[:, None]
    columns = np.minimum(np.arange(DEPTH), first_open + 1)[:, ::-1]
    page = np.concatenate([np.take_along_axis(border, columns[..., None], axis=1), border], axis=1)
    usable = np.broadcast_to(is_open.max(axis=1)[:, None, None], (*page.shape[:2], 1))
    return np.concatenate([page, usable], axis=-1, dtype=np.float32)
