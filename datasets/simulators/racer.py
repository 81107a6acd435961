"""A road seen from behind the car. Steer onto the coins; bends push the car outwards."""

from typing import Any

import cv2
import numpy as np

from utils.environment import Step

SIDE, ZOOM = 64, 4  # drawn at ZOOM times the size, then shrunk
HORIZON, CAR_ROW = 24, 58
ROAD, LANE = 27, 16  # half the road's width, and the gap between lanes, in pixels at the car
STEERING, CAR_LIMIT = 2, 24
SHARPEST = 12  # a bend tightens by one each step
LAP = 24  # steps from one coin to the next
_DEPTH_PER_STEP = 0.125  # the car is at depth 1
_SKYLINE = 128

Colour = tuple[int, int, int]
_GRASS = np.array([(28, 132, 84), (44, 160, 92)], np.uint8)
_KERB = np.array([(235, 70, 70), (245, 240, 235)], np.uint8)
COIN, TYRES = (255, 220, 60), (14, 12, 20)
_ASPHALT, _HAZE = (66, 64, 86), np.array([190, 140, 150])


class Racer:
    """The reward is 1 for a coin, and −0.05 for each step on the verge."""

    actions = ("none", "left", "right")

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._sky = _sky()

    def reset(self) -> np.ndarray:
        rng = self._rng
        self._car, self._lean = int(rng.integers(-LANE, LANE + 1)), 0
        self._bend, self._turning = int(rng.integers(-SHARPEST, SHARPEST)), 1
        self._travelled, self._heading = int(rng.integers(LAP)), int(rng.integers(_SKYLINE))
        self._lanes = rng.integers(-1, 2, 2).tolist()  # of the next two coins
        return self._draw()

    def step(self, action: int) -> Step:
        if abs(self._bend) == SHARPEST:
            self._turning = -self._bend // SHARPEST
        elif self._rng.random() < 0.03:
            self._turning *= -1
        self._bend += self._turning
        push = int(np.sign(self._bend)) if abs(self._bend) > 2 * SHARPEST // 3 else 0
        self._heading += push
        self._lean = (0, -1, 1)[action]
        self._car = int(np.clip(self._car + STEERING * self._lean - push, -CAR_LIMIT, CAR_LIMIT))
        reward = -0.05 * (abs(self._car) > ROAD - 6)
        self._travelled = (self._travelled + 1) % LAP
        if not self._travelled:
            reward += abs(self._car - LANE * self._lanes.pop(0)) < 9
            self._lanes.append(int(self._rng.integers(-1, 2)))
        return Step(self._draw(), float(reward))

    def chase(self) -> int:
        """The action that takes the car towards the next coin's lane."""
        gap = LANE * self._lanes[0] - self._car
        return 0 if abs(gap) <= 1 else 2 if gap > 0 else 1

    @property
    def court(self) -> np.ndarray:
        """The part of the picture that the browser's copy of this game does not draw: the sky."""
        return cv2.resize(self._sky, (_SKYLINE, HORIZON), interpolation=cv2.INTER_AREA)

    @property
    def state(self) -> dict[str, Any]:
        """What that copy goes on from."""
        names = ("car", "lean", "bend", "turning", "travelled")
        numbers = {name: getattr(self, f"_{name}") for name in names}
        return numbers | {"heading": self._heading % _SKYLINE, "lanes": list(self._lanes)}

    def _draw(self) -> np.ndarray:
        sky = self._sky.take(np.arange(SIDE * ZOOM) + self._heading * ZOOM, axis=1, mode="wrap")
        picture = np.concatenate([sky, self._ground()])
        for ahead in range(2 * LAP - self._travelled, -6, -LAP // 2):
            self._trees(picture, 1 + (ahead + 3) * _DEPTH_PER_STEP)
        for number in (1, 0):
            depth = 1 + ((number + 1) * LAP - self._travelled) * _DEPTH_PER_STEP
            x, y = self._place(LANE * self._lanes[number], depth)
            for radius, colour in ((5.5, (200, 130, 20)), (4.2, COIN)):
                centre = round(x * ZOOM), round((y - 5.5 / depth) * ZOOM)
                cv2.circle(picture, centre, round(radius / depth * ZOOM), colour, -1)
        self._draw_car(picture)
        return cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)

    def _place(self, across: float, depth: float) -> tuple[float, float]:
        """Where a point of the ground is on the screen."""
        return SIDE / 2 + across / depth + self._swing(depth), HORIZON + (CAR_ROW - HORIZON) / depth

    def _swing(self, depth: np.ndarray | float) -> np.ndarray:
        return 1.6 * self._bend * np.maximum(1 - 1 / depth, 0) ** 2

    def _ground(self) -> np.ndarray:
        below = (np.arange((SIDE - HORIZON) * ZOOM)[:, None] + 0.5) / ZOOM
        depth = (CAR_ROW - HORIZON) / below
        columns = (np.arange(SIDE * ZOOM) + 0.5) / ZOOM - SIDE / 2
        across = np.abs((columns - self._swing(depth)) * depth)
        stripe = ((depth / _DEPTH_PER_STEP + self._travelled) // 4 % 2).astype(int) * (depth < 6)
        inks = np.stack(np.broadcast_arrays(_GRASS[stripe], _KERB[stripe], _ASPHALT, 215), axis=2)
        inks = inks[:, 0] + (_HAZE - inks[:, 0]) * (depth / 30).clip(max=0.6)[..., None]
        dashes = (np.abs(across - LANE / 2) < 0.7) & (stripe == 1)
        kinds = (across < ROAD + 3).astype(np.uint8) + (across < ROAD - 1) + dashes
        return inks.astype(np.uint8)[np.arange(len(inks))[:, None], kinds]

    def _trees(self, picture: np.ndarray, depth: float) -> None:
        for across in (-ROAD - 17, ROAD + 17):
            foot = np.array(self._place(across, depth))
            for outline, colour in (
                ([(-1.5, 0), (1.5, 0), (1.5, -7), (-1.5, -7)], (84, 50, 40)),
                ([(-9, -6), (9, -6), (0, -34)], (12, 78, 66)),
            ):
                _polygon(picture, foot + np.array(outline) / depth, colour)

    def _draw_car(self, picture: np.ndarray) -> None:
        parts: list[tuple[float, float, float, float, Colour]] = [
            (-7, 7, 0, 3, TYRES),  # left, right, bottom, top
            (-7, 7, 2, 6, (40, 150, 255)),
            (-5, 5, 6, 10, (120, 205, 255)),
            (-4, 4, 6, 9, (20, 40, 84)),
            (-6, -3, 3, 5, (255, 70, 70)),
            (3, 6, 3, 5, (255, 70, 70)),
        ]
        for left, right, bottom, top, colour in parts:
            corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
            points = [(x + self._lean * y / 5, -y) for x, y in corners]
            _polygon(picture, np.array(points) + (SIDE / 2 + self._car, CAR_ROW + 3), colour)


def _polygon(picture: np.ndarray, points: np.ndarray, colour: Colour) -> None:
    cv2.fillConvexPoly(picture, (points * ZOOM).round().astype(np.int32), colour)


def _sky() -> np.ndarray:
    """A dusk with two ranges of hills, which repeats sideways."""
    height = np.linspace(1, 0, HORIZON * ZOOM)[:, None]
    turn = np.linspace(0, 2 * np.pi, _SKYLINE * ZOOM, endpoint=False)
    glow = np.array([255, 170, 110]) + height[..., None] * np.array([-205, -130, 10])
    sky = glow.repeat(len(turn), axis=1)
    sky[height < 0.33 + 0.13 * np.sin(4 * turn) + 0.07 * np.sin(10 * turn + 1)] = (128, 78, 138)
    sky[height < 0.13 + 0.07 * np.sin(6 * turn + 2)] = (74, 54, 108)
    return sky.astype(np.uint8)
