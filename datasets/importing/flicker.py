"""Old consoles let their sprites take turns to be drawn. Thinning would lose some for good."""

from collections.abc import Sequence

import cv2
import numpy as np

PERIODS = (2, 3, 4)  # frames
WINDOW = 2 * max(PERIODS)
_SAME, _OTHER = 16, 40  # of 255
_FEWEST_PIXELS, _MOST_SHARE = 3, 0.1  # more than that is a pattern that scrolls
_NEAR = np.ones((5, 5), np.uint8)


def period_of(frames: Sequence[np.ndarray]) -> int:
    """In which something in WINDOW frames goes and comes back, twice over. 0 if nothing does."""
    changing, found = _apart(frames[0], frames[1]) > _OTHER, {0: 0.0}
    for period in PERIODS:
        again = [_apart(frames[n], frames[n + period]) < _SAME for n in range(period)]
        count = np.count_nonzero(changing & np.all(again, axis=0))
        if max(_FEWEST_PIXELS, changing.sum() / 8) <= count <= _MOST_SHARE * changing.size:
            found[period] = count * 0.9**period  # what repeats in two frames does in four too
    return max(found, key=found.__getitem__)


def with_flickering(frames: Sequence[np.ndarray], period: int) -> np.ndarray:
    """The first of WINDOW frames, with the sprites that only the others of its period show."""
    merged = first = frames[0]
    ground = cv2.medianBlur(first, 2 * (len(first) // 8) + 1)
    for other, later in zip(frames[1:period], frames[period + 1 :], strict=False):
        only = (_apart(first, other) > _SAME) & (_apart(first, frames[period]) < _SAME)
        again = cv2.dilate((only & (_apart(other, later) < _SAME)).view(np.uint8), _NEAR).view(bool)
        shows = only & again & (_apart(other, ground) > _apart(merged, ground))
        merged = np.where(shows[..., None], other, merged)
    return merged


def _apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return cv2.absdiff(one, other).max(axis=-1)
