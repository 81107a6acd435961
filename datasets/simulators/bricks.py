"""A paddle, a ball and a wall of bricks. Clear the wall before the three lives are gone.

Everything that decides the next frame can be seen in the last three, so a world can learn it whole.
"""

from typing import Any

import numpy as np

from utils.environment import Step

SIDE = 64
LEFT, RIGHT, TOP = 4, 60, 12  # of the court, which is open below
ROWS, COLUMNS, WALL_TOP = 3, 7, 20
BRICK_WIDTH, BRICK_HEIGHT = 8, 4
PADDLE_ROW, PADDLE_WIDTH, PADDLE_SPEED = 58, 14, 2
BALL, BALL_SPEED = 2, 2
LIVES = 3
SERVE_PAUSE = 2  # frames with no ball
SCORE_AT, LIVES_AT = ((2, 4), (2, 8)), ((3, 40), (3, 48), (3, 56))  # row and column of each
WHITE, CYAN, AMBER, PINK = (255, 255, 255), (70, 225, 255), (255, 205, 70), (255, 95, 150)
BRICK_COLOURS = ((240, 80, 70), (250, 160, 50), (90, 205, 100))
_NIGHT, _FRAME, _DEBRIS = (16, 18, 44), (96, 92, 170), (140, 110, 150)


def _glyphs(*rows: str) -> np.ndarray:
    """[glyphs, height, width] from rows of text, in which spaces part the glyphs."""
    return np.array([[list(part) for part in row.split()] for row in rows]).swapaxes(0, 1) == "#"


DIGITS = _glyphs(
    "### .#. ### ### #.# ### ### ### ### ###",
    "#.# ##. ..# ..# #.# #.. #.. ..# #.# #.#",
    "#.# .#. ### .## ### ### ### ..# ### ###",
    "#.# .#. #.. ..# ..# ..# #.# .#. #.# ..#",
    "### ### ### ### ..# ### ### .#. ### ###",
)
(HEART,) = _glyphs("#..#", "####", "####", ".##.")


class Bricks:
    """The reward is 1 for a brick, and −1 for a life. A brick crumbles for one frame, and then
    counts. An episode ends with the last brick or the last life.

    With `midgame`, episodes begin at any stage of a game, so that footage shows the late ones too.
    """

    actions = ("none", "left", "right")

    def __init__(self, seed: int, *, midgame: bool = False) -> None:
        self._rng, self._midgame = np.random.default_rng(seed), midgame

    def reset(self) -> np.ndarray:
        rng = self._rng
        self._paddle = int(rng.choice(np.arange(LEFT, RIGHT - PADDLE_WIDTH + 1, PADDLE_SPEED)))
        self._wall, self._lives = np.ones((ROWS, COLUMNS), bool), LIVES
        self._crumbling: tuple[int, int] | None = None
        self._serve()
        if self._midgame:
            order = (rng.random(self._wall.shape) - 0.2 * np.arange(ROWS)[:, None]).argsort(None)
            self._wall.flat[order[: rng.integers(self._wall.size)]] = False
            self._lives = int(rng.integers(1, LIVES + 1))
            self._dx, self._dy = (
                int(rng.choice([-2, -1, 1, 2])),
                BALL_SPEED * int(rng.choice([-1, 1])),
            )
            while True:
                self._x = int(rng.integers(LEFT, RIGHT - BALL + 1))
                self._y = int(rng.choice(np.arange(TOP, PADDLE_ROW - BALL, BALL_SPEED)))
                if not self._brick_ahead():
                    break
        return self._draw()

    def step(self, action: int) -> Step:
        if not self._lives or not (self._wall.any() or self._crumbling):
            return Step(self.reset(), cut=True)
        moved = self._paddle + PADDLE_SPEED * (0, -1, 1)[action]
        self._paddle, self._crumbling = min(max(moved, LEFT), RIGHT - PADDLE_WIDTH), None
        if self._pause:
            self._pause -= 1
            if not self._pause:
                self._serve()
            return Step(self._draw())
        reward = self._move_ball()
        return Step(self._draw(), reward)

    def chase(self) -> int:
        """The action that takes the paddle towards where the ball is about to be."""
        gap = self._off_centre() + 2 * self._dx
        return 0 if abs(gap) <= 1 else 2 if gap > 0 else 1

    @property
    def court(self) -> np.ndarray:
        return _COURT

    @property
    def state(self) -> dict[str, Any]:
        """What the browser's copy of this game goes on from. Bricks are counted row by row."""
        names = ("paddle", "x", "y", "dx", "dy", "pause", "lives")
        crumbling = self._crumbling and COLUMNS * self._crumbling[0] + self._crumbling[1]
        numbers = {name: getattr(self, f"_{name}") for name in names}
        return numbers | {"wall": self._wall.ravel().tolist(), "crumbling": crumbling}

    def _serve(self) -> None:
        self._x, self._y = self._paddle + (PADDLE_WIDTH - BALL) // 2, PADDLE_ROW - BALL
        self._dx, self._dy, self._pause = 1 if self._x < SIDE // 2 else -1, -BALL_SPEED, 0

    def _move_ball(self) -> float:
        gap = self._off_centre()
        if self._dy > 0 and self._y == PADDLE_ROW - BALL and abs(gap) < (PADDLE_WIDTH + BALL) / 2:
            # The paddle's ends send the ball off at a slant.
            self._dx, self._dy = (1 if gap > 0 else -1) * (2 if abs(gap) > 3 else 1), -BALL_SPEED
        if not LEFT <= self._x + self._dx <= RIGHT - BALL:
            self._dx = -self._dx
        if self._y + self._dy < TOP:
            self._dy = -self._dy
        self._x, self._y = self._x + self._dx, self._y + self._dy
        if self._y >= SIDE:
            self._lives, self._pause = self._lives - 1, SERVE_PAUSE
            return -1
        if brick := self._brick_ahead():
            self._wall[brick], self._crumbling, self._dy = False, brick, -self._dy
            return 1
        return 0

    def _brick_ahead(self) -> tuple[int, int] | None:
        """The row and column of one that the ball's leading edge is in."""
        row = (self._y - WALL_TOP) // BRICK_HEIGHT
        column = (self._x + (self._dx > 0) - LEFT) // BRICK_WIDTH
        return (row, column) if 0 <= row < ROWS and self._wall[row, column] else None

    def _off_centre(self) -> int:
        return self._x + BALL // 2 - self._paddle - PADDLE_WIDTH // 2

    def _draw(self) -> np.ndarray:
        frame = _COURT.copy()
        for row, column in np.argwhere(self._wall).tolist():
            frame[brick_box(row, column)] = BRICK_COLOURS[row]
        if self._crumbling:
            frame[brick_box(*self._crumbling)] = _DEBRIS
        score = int((~self._wall).sum()) - bool(self._crumbling)
        for digit, place in zip(divmod(score, 10), SCORE_AT, strict=True):
            under(frame, DIGITS[digit], place)[DIGITS[digit]] = AMBER
        for place in LIVES_AT[: self._lives]:
            under(frame, HEART, place)[HEART] = PINK
        frame[PADDLE_ROW : PADDLE_ROW + 2, self._paddle : self._paddle + PADDLE_WIDTH] = CYAN
        frame[self._y : self._y + BALL, self._x : self._x + BALL] = WHITE
        return frame


def brick_box(row: int, column: int) -> tuple[slice, slice]:
    """Its pixels, less a line of mortar."""
    top, left = WALL_TOP + row * BRICK_HEIGHT, LEFT + column * BRICK_WIDTH
    return slice(top, top + BRICK_HEIGHT - 1), slice(left, left + BRICK_WIDTH - 1)


def under(frame: np.ndarray, glyph: np.ndarray, place: tuple[int, int]) -> np.ndarray:
    """The part of the frame that a glyph covers there."""
    return frame[place[0] :, place[1] :][: glyph.shape[0], : glyph.shape[1]]


def _court() -> np.ndarray:
    court = np.full((SIDE, SIDE, 3), (6, 6, 16), np.uint8)
    court[TOP - 2 :, LEFT - 2 : RIGHT + 2] = _FRAME
    court[TOP:, LEFT:RIGHT] = _NIGHT
    return court


_COURT = _court()
