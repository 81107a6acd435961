"""The best match for a plain wall is more of it, so a search for scenery would never leave one."""

import numpy as np

_NEW = 0.012  # the mean squared change of colour from which scenery counts as new
_PATIENCE = 32  # pixels of scrolling with nothing new, after which something new is sought
_URGE = 0.02  # the misfit that is forgiven in new scenery, for each further such stretch


class Boredom:
    """Watches what scrolls in at one side of the picture."""

    def __init__(self) -> None:
        self._colour, self._scrolled = np.zeros(3, np.float32), 0

    def see(self, border_HW3: np.ndarray, pixels: int) -> None:
        colour = border_HW3.mean(axis=(0, 1))
        if not self._scrolled or self._novelty(colour) >= 1:
            self._colour, self._scrolled = colour, 0
        self._scrolled += pixels

    def welcome(self, colours_K3: np.ndarray) -> np.ndarray:
        """How much misfit is forgiven in scenery of each colour."""
        return _URGE * max(self._scrolled / _PATIENCE - 1, 0) * self._novelty(colours_K3)

    def _novelty(self, colours: np.ndarray) -> np.ndarray:
        return np.minimum(np.square(colours - self._colour).mean(axis=-1) / _NEW, 1)
