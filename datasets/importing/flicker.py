"""Old consoles show some sprites in every other frame. Thinning would lose them for good."""

from collections.abc import Sequence

import cv2
import numpy as np

_SAME, _OTHER = 16, 40  # of 255
_FEWEST_PIXELS, _MOST_SHARE = 3, 0.1  # more than that is a pattern that scrolls
_NEAR = np.ones((5, 5), np.uint8)


def flickers(frames: Sequence[np.ndarray]) -> bool:
    """Whether something in four frames in a row goes, comes back and goes again."""
    a, b, c, d = frames
    mask = (_apart(a, b) > _OTHER) & (_apart(a, c) < _SAME) & (_apart(b, d) < _SAME)
    changing = np.count_nonzero(_apart(a, b) > _OTHER)
    return bool(max(_FEWEST_PIXELS, changing / 8) <= mask.sum() <= _MOST_SHARE * mask.size)


def with_flickering(frames: Sequence[np.ndarray]) -> np.ndarray:
    """The first of four frames in a row, with the sprites that only the second and fourth show."""
    a, b, c, d = frames
    only_b = (_apart(a, b) > _SAME) & (_apart(a, c) < _SAME)
    again = cv2.dilate((only_b & (_apart(b, d) < _SAME)).view(np.uint8), _NEAR).view(bool)
    ground = cv2.medianBlur(a, 2 * (len(a) // 8) + 1)
    return np.where((only_b & again & (_apart(b, ground) > _apart(a, ground)))[..., None], b, a)


def _apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return cv2.absdiff(one, other).max(axis=-1)
