"""An endless supply of made-up console games: each episode has new art, a new camera and HUD.

No rules and no score. It exists to show the `base` world how game pictures look and move.
"""

from collections.abc import Callable

import cv2
import numpy as np

from datasets.simulators.pixel_art import paste
from datasets.simulators.scenes import START, Scene, eight_bit
from utils.environment import Step

EPISODE_FRAMES = 32
HEADINGS = {
    "none": (0, 0),
    "left": (-1, 0),
    "right": (1, 0),
    "up": (0, -1),
    "down": (0, 1),
    "up-left": (-1, -1),
    "up-right": (1, -1),
    "down-left": (-1, 1),
    "down-right": (1, 1),
}


class Arcade:
    actions = tuple(HEADINGS)

    def __init__(
        self, seed: int, *, size: int = 64, kind: Callable[[np.random.Generator], Scene] = eight_bit
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self._size, self._kind = size, kind

    def reset(self) -> np.ndarray:
        rng = self._rng
        self._age = 0
        # Along an axis that the camera does not follow, the player crosses the screen instead.
        scene = self._scene = self._kind(rng)
        self._follows, self._screen = scene.follows, np.array(scene.hud.shape[1::-1])
        self._camera = np.full(2, float(START))
        self._top_speed = np.exp(rng.uniform(np.log(2), np.log(36 if self._follows.any() else 12)))
        self._grip = rng.choice([0.15, 0.4, 1])
        self._velocity = rng.choice([-1, 0, 1]) * self._top_speed * np.array([1.0, 0])
        count = 1 + int(rng.integers(6))  # the player comes first
        self._sprites = [scene.figure() for _ in range(count)]
        self._places = self._camera + rng.uniform(0, self._screen, (count, 2))
        self._places[0] = self._camera + rng.uniform(70, self._screen - 76)
        self._drifts = rng.normal(0, 2, (count, 2)) * (rng.random((count, 2)) < 0.5)
        return self._draw()

    def step(self, action: int) -> Step:
        self._age += 1
        if self._age == EPISODE_FRAMES:
            return Step(self.reset(), cut=True)
        wanted = self._top_speed * np.array(HEADINGS[self.actions[action]])
        self._velocity += self._grip * (wanted - self._velocity)
        self._drifts[0] = np.where(self._follows, self._velocity, self._velocity.clip(-10, 10))
        self._places += self._drifts
        self._camera += self._velocity * self._follows
        self._places[0] = self._places[0].clip(self._camera + 8, self._camera + self._screen - 40)
        return Step(self._draw())

    def _draw(self) -> np.ndarray:
        screen, *nearer = (
            _view(layer, START + (self._camera - START) * speed, self._screen)
            for layer, speed in self._scene.layers
        )
        for layer in nearer:
            paste(screen, layer, 0, 0)
        for picture, place, drift in zip(self._sprites, self._places, self._drifts, strict=True):
            walking = np.abs(drift).max() > 1 and self._age % 4 < 2
            pose = np.ascontiguousarray(picture[:, ::-1]) if walking else picture
            paste(screen, pose, *(place - self._camera))
        paste(screen, self._scene.hud, 0, 0)
        small = cv2.resize(screen, (self._size, self._size), interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(small[..., :3])


def _view(layer: np.ndarray, camera: np.ndarray, screen: np.ndarray) -> np.ndarray:
    """What the camera sees of a layer that repeats for ever."""
    columns, rows = (np.arange(n) + round(corner) for corner, n in zip(camera, screen, strict=True))
    return layer.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")
