"""Follows the player under a still camera, where a ball or a road would outvote it.

Such a player mostly keeps to a lane: a strip of the screen, along which it moves.
"""

from typing import NamedTuple

import numpy as np

from models.motion import QUARTERS

_SPEEDS = np.array([0.5, 1, 1.5, 2, 3, 4, 6])  # pixels per step


class Lane(NamedTuple):
    upright: bool  # the player moves up and down; or else left and right
    start: float  # where the strip lies, as shares of the frame's width, or height
    stop: float
    threshold: float = 0  # the evidence that it takes to call a step a move

    def measure(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [T, H, W, 3] to motions, int64 [T - 1, 3], as `measure_motion` gives them."""
        shifts, evidence = self.weigh(frames)
        motions = np.zeros((len(shifts), 3), np.int64)
        motions[:, int(self.upright)] = QUARTERS * shifts * (evidence > self.threshold)
        return motions

    def strip(self, frames: np.ndarray) -> np.ndarray:
        """A view of the lane in each frame, turned so that the player moves across."""
        rows = frames.swapaxes(1, 2) if self.upright else frames
        first = int(self.start * rows.shape[1])
        return rows[:, first : max(first + 1, int(self.stop * rows.shape[1]))]

    def weigh(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each step's best shift, and how much more change it explains than the opposite way."""
        planes = np.moveaxis(self.strip(frames), -1, 0).astype(np.float32, order="C")
        before, after = planes[:, :-1], planes[:, 1:]
        places = np.arange(planes.shape[-1])
        unmoved = np.abs(after - before).sum(axis=0)

        def explained(shift: float) -> np.ndarray:
            near, far = (
                before.take(places - int(whole(shift)), axis=-1, mode="clip")
                for whole in (np.floor, np.ceil)
            )
            miss = np.abs(after - (near + far) / 2).sum(axis=0)
            # A plain paddle fits any longer shift as well, so shorter ones are favoured.
            return (unmoved - 2 * miss).clip(0).mean(axis=(1, 2)) * (1 - abs(shift) / 50)

        gains = np.array([[explained(way * speed) for speed in _SPEEDS] for way in (1, -1)])
        lead = gains[0].max(axis=0) - gains[1].max(axis=0)
        forwards, backwards = _SPEEDS[gains.argmax(axis=1)]
        return np.where(lead > 0, forwards, -backwards), np.abs(lead)
