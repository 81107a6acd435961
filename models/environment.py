"""A dream behind the environment protocol, so that whatever drives a real game can drive it."""

import numpy as np

from models.world import World
from utils.environment import Step


class DreamEnvironment:
    """Each `reset` dreams anew from the same context, and so does the end of an episode."""

    def __init__(
        self,
        world: World,
        context: np.ndarray,
        past_actions: np.ndarray | None = None,
        *,
        seed: int = 0,
    ) -> None:
        self.actions = tuple(world.actions)
        self.temperature: float | None = None
        self._world, self._context, self._past, self._seed = world, context, past_actions, seed

    def reset(self) -> np.ndarray:
        self._dream = self._world.start(self._context, past_actions=self._past, seed=self._seed)
        self._seed += 1
        return self._context[-1]

    def step(self, action: int) -> Step:
        dream = self._dream
        frame = dream.step(action, temperature=self.temperature)
        return Step(self.reset() if dream.ended else frame, dream.reward, dream.ended)
