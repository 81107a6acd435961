"""A game that is learned in seconds: `gym:tests.rigs.lamp:Lamp-v0`."""

import gymnasium
import numpy as np


class Lamp(gymnasium.Env):
    """One of three lamps is lit, and its key is paid, with a flash. Then the next one lights."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(0, 255, (16, 16, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit = int(self.np_random.integers(3))
        return self.frame(), {}

    def step(self, action):
        reward, self.lit = float(action == self.lit), (self.lit + 1) % 3
        return self.frame(reward), reward, False, False, {}

    def frame(self, paid=0):
        frame = np.zeros((16, 16, 3), np.uint8)
        frame[6:10, 4 * self.lit :][:, :4, self.lit] = 255
        frame[:4] = 255 * paid
        return frame


gymnasium.register("Lamp-v0", Lamp, max_episode_steps=30)
