"""Danijar Hafner's Crafter, behind the environment protocol."""

import numpy as np

from utils.environment import Step
from utils.errors import WorldletError

INSTALL = "pip install crafter==1.8.3"


class Crafter:
    """It is always noon: Crafter draws its nights as random noise, which nothing can predict."""

    actions = ("none", "left", "right", "up", "down", "use")  # Crafter's own first six

    def __init__(self, seed: int) -> None:
        try:
            import crafter
        except ImportError:
            raise WorldletError(f"Recording crafter needs Crafter. Run: {INSTALL}") from None

        class AtNoon(crafter.Env):
            def _update_time(self) -> None:
                self._world.daylight = 1.0

        self._game = AtNoon(seed=seed)

    def reset(self) -> np.ndarray:
        return np.ascontiguousarray(self._game.reset())

    def step(self, action: int) -> Step:
        frame, reward, done, _ = self._game.step(action)
        return Step(
            self.reset() if done else np.ascontiguousarray(frame), float(reward), bool(done)
        )
