"""A game of two paddles and a ball. The player is on the left.

Everything that decides the next frame can be seen in the last three, so a world can learn it whole.
"""

import numpy as np

from utils.environment import Step

SIDE = 64
TOP, BOTTOM = 4, 60  # of the court
PADDLE_HEIGHT, PADDLE_WIDTH, BALL = 14, 3, 4
PLAYER_X, RIVAL_X = 3, SIDE - 3 - PADDLE_WIDTH
PLAYER_SPEED, RIVAL_SPEED, BALL_SPEED = 2, 1, 2
SERVE_PAUSE = 3  # frames with no ball
CYAN, CORAL, GOLD = (70, 225, 255), (255, 105, 120), (255, 235, 130)


class Paddles:
    """The reward is 1 for a point won, −1 for a point lost, and 0.25 for a return."""

    actions = ("none", "up", "down")

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.court = _court()

    def reset(self) -> np.ndarray:
        rng = self._rng
        places = np.arange(TOP, BOTTOM - PADDLE_HEIGHT + 1, PLAYER_SPEED)
        self._player, self._rival = (int(place) for place in rng.choice(places, 2))
        self._x, self._y = 2 * int(rng.integers(8, 23)), int(rng.integers(TOP, BOTTOM - BALL))
        self._dx, self._dy = BALL_SPEED * int(rng.choice([-1, 1])), int(rng.choice([-2, -1, 1, 2]))
        self._pause = 0
        return self._draw()

    def step(self, action: int) -> Step:
        self._player = _on_court(self._player + PLAYER_SPEED * (0, -1, 1)[action])
        if self._pause:
            self._pause -= 1
            if not self._pause:
                self._serve()
            return Step(self._draw())
        gap = _off_centre(self._y, self._rival)
        if self._dx > 0 and abs(gap) > 2:
            self._rival = _on_court(self._rival + RIVAL_SPEED * int(np.sign(gap)))
        reward = self._move_ball()
        return Step(self._draw(), reward)

    @property
    def state(self) -> dict[str, int]:
        """All that decides the rest of the episode, but for the keys."""
        names = ("player", "rival", "x", "y", "dx", "dy", "pause")
        return {name: getattr(self, f"_{name}") for name in names}

    def chase(self) -> int:
        """The action that takes the player's paddle towards the ball."""
        gap = _off_centre(self._y, self._player)
        return 0 if abs(gap) <= 1 else 2 if gap > 0 else 1

    def _serve(self) -> None:
        self._x = self._y = (SIDE - BALL) // 2
        self._dx, self._dy = -BALL_SPEED, 1 if _off_centre(self._y, self._player) > 0 else -1

    def _move_ball(self) -> float:
        coming = self._dx < 0
        at_paddle = self._x == (PLAYER_X + PADDLE_WIDTH if coming else RIVAL_X - BALL)
        gap = _off_centre(self._y, self._player if coming else self._rival)
        returned = at_paddle and abs(gap) < (PADDLE_HEIGHT + BALL) / 2
        if returned:  # the paddle's ends send the ball off steeply
            self._dx, self._dy = -self._dx, (1 if gap > 0 else -1) * (2 if abs(gap) > 3 else 1)
        if not TOP <= self._y + self._dy <= BOTTOM - BALL:
            self._dy = -self._dy
        self._x, self._y = self._x + self._dx, self._y + self._dy
        if not -BALL < self._x < SIDE:
            self._pause = SERVE_PAUSE
            return -1 if coming else 1
        return 0.25 if returned and coming else 0

    def _draw(self) -> np.ndarray:
        frame = self.court.copy()
        if not self._pause:
            _block(frame, self._x - self._dx, self._y - self._dy, BALL, BALL, (150, 105, 70))
            _block(frame, self._x, self._y, BALL, BALL, GOLD)
        _block(frame, PLAYER_X, self._player, PADDLE_WIDTH, PADDLE_HEIGHT, CYAN)
        _block(frame, RIVAL_X, self._rival, PADDLE_WIDTH, PADDLE_HEIGHT, CORAL)
        return frame


def _on_court(paddle: int) -> int:
    return min(max(paddle, TOP), BOTTOM - PADDLE_HEIGHT)


def _off_centre(ball: int, paddle: int) -> int:
    return ball + BALL // 2 - paddle - PADDLE_HEIGHT // 2


def _court() -> np.ndarray:
    y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
    left, right = np.array([14, 30, 62]), np.array([48, 20, 58])
    court = left + (right - left) * (x / SIDE + 0.5)[..., None]
    ring = (1 - np.abs(np.hypot(x, y) - 10)).clip(0)
    net = (np.abs(x) < 1) & (np.abs(y) % 6 < 3) & (np.abs(y) > 11)
    court += (np.maximum(ring, net) * 38)[..., None]
    court[:TOP] = court[BOTTOM:] = (8, 8, 20)
    court[TOP - 1] = court[BOTTOM] = (130, 120, 220)
    return court.round().astype(np.uint8)


def _block(
    frame: np.ndarray, x: int, y: int, width: int, height: int, colour: tuple[int, int, int]
) -> None:
    """A rectangle with soft corners, clipped at the frame's sides."""
    cover = np.ones((height, width, 1))
    cover[:: height - 1, :: width - 1] = 0.4
    under = frame[y : y + height, max(x, 0) : max(x + width, 0)]
    cover = cover[:, max(-x, 0) :][:, : under.shape[1]]
    under[:] = under * (1 - cover) + cover * colour
