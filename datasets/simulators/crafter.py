"""Danijar Hafner's Crafter, behind the environment protocol."""

from collections import deque

import numpy as np

from utils.environment import Step
from utils.errors import WorldletError

INSTALL = "pip install crafter==1.8.3"
_WALKABLE = ("grass", "path", "sand")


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

    def forage(self) -> int:
        """Walks to the nearest tree or cow, or to water if thirsty, and uses it."""
        player, world = self._game._player, self._game._world
        thirsty = player.inventory["drink"] < 7

        def wanted(place: tuple[int, int]) -> bool:
            material, thing = world[place]
            prey = type(thing).__name__ in ("Cow", "Zombie")
            return prey or material == ("water" if thirsty else "tree")

        if wanted(tuple(player.pos + player.facing)):
            return self.actions.index("use")
        first_moves, queue = {tuple(player.pos): 0}, deque([tuple(player.pos)])
        while queue:  # breadth first
            x, y = here = queue.popleft()
            for action, place in enumerate([(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)], 1):
                if wanted(place):
                    return first_moves[here] or action
                if place not in first_moves and world[place][0] in _WALKABLE:
                    first_moves[place] = first_moves[here] or action
                    queue.append(place)
        return 0
