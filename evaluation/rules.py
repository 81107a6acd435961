"""The rules of our own games, as they can be read from pixels: what to look for in a frame, how to
play from that, and which events came out right.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from datasets.simulators import bricks, paddles, racer

_TINT = 40  # how far off a thing's colour may be, in each channel

Events = dict[str, np.ndarray]  # for each probe, whether each event came out right


class Probes(NamedTuple):
    look: Callable[[np.ndarray], Sequence[float]]  # what a frame shows; NaN for what is missing
    choose: Callable[[np.ndarray], int]  # the best action, given that
    # From one episode's sights, actions and rewards.
    judge: Callable[[np.ndarray, np.ndarray, np.ndarray], Events]
    has_ball: bool = False  # the sight begins with its place, and nothing is left to chance


def _blobs(frame: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    """[blobs, 5], the largest first: the middle's x and y, the top row, width and height."""
    mask = cv2.inRange(frame, np.subtract(colour, _TINT), np.add(colour, _TINT))
    _, _, boxes, middles = cv2.connectedComponentsWithStats(mask)
    return np.c_[middles, boxes[:, 1:4]][1:][np.argsort(-boxes[1:, 4])]


def _largest(blobs: np.ndarray) -> np.ndarray:
    return blobs[0] if len(blobs) else np.full(5, np.nan)


# paddles


def _look_at_paddles(frame: np.ndarray) -> Sequence[float]:
    balls, player = _blobs(frame, paddles.GOLD), _largest(_blobs(frame, paddles.CYAN))
    x, y, *_ = _largest(balls)
    return x, y, len(balls), player[1]


def _chase(sight: np.ndarray) -> int:
    gap = sight[1] - sight[3]
    return 2 if gap > 1 else 1 if gap < -1 else 0


def _judge_paddles(sights: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> Events:
    (x, y, balls, player), (next_x, next_y, next_balls, next_player) = sights[:-1].T, sights[1:].T
    coming = np.r_[False, np.diff(x) < 0]
    # A ball that vanishes or turns anywhere else is an event too, and no reward is right for it.
    vanished, turned = (balls > 0) & (next_balls == 0), coming & (next_x > x)
    face = paddles.PLAYER_X + paddles.PADDLE_WIDTH + (paddles.BALL - 1) / 2
    arriving = coming & (np.abs(x - face) < 1)
    due = np.select(
        [
            vanished & (x < 3),
            vanished & (x > paddles.SIDE - 4),
            turned & arriving,
            vanished | turned,
        ],
        [-1, 1, 0.25, np.nan],
    )
    reaches = np.abs(y - next_player) < (paddles.PADDLE_HEIGHT + paddles.BALL) / 2
    half = (paddles.PADDLE_HEIGHT - 1) / 2
    wanted = player + paddles.PLAYER_SPEED * np.array([0, -1, 1])[actions]
    wanted = wanted.clip(paddles.TOP + half, paddles.BOTTOM - 1 - half)
    return {
        "one moving ball": (next_balls == 1) & ((next_x != x) | (next_y != y)),
        "the paddle obeys the key": np.abs(next_player - wanted) < 1,
        "a hit returns and a miss passes": (turned == reaches)[arriving],
        "the reward is right": (rewards == due)[(due != 0) | (rewards != 0)],
    }


# bricks

_WALL = list(np.ndindex(bricks.ROWS, bricks.COLUMNS))
_SURFACE = bricks.PADDLE_ROW - bricks.BALL  # the ball's row when it meets the paddle
_FALL = (bricks.SIDE - _SURFACE) // bricks.BALL_SPEED  # steps from there until the life is lost


def _matches(pixels: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    return np.asarray(np.abs(pixels.astype(int) - colour).max(axis=-1) <= _TINT)


def _look_at_bricks(frame: np.ndarray) -> Sequence[float]:
    """The ball's corner, the balls, the paddle's left end, the lives, the score, and each brick."""
    balls, paddle = _blobs(frame, bricks.WHITE), _largest(_blobs(frame, bricks.CYAN))[0]
    x, y = _largest(balls)[:2] - (bricks.BALL - 1) / 2
    hearts = (bricks.under(frame, bricks.HEART, place)[bricks.HEART] for place in bricks.LIVES_AT)
    lives = sum(_matches(heart, bricks.PINK).mean() > 0.5 for heart in hearts)
    score = 0.0
    for place in bricks.SCORE_AT:  # a digit with one wrong pixel is no digit
        lit = _matches(bricks.under(frame, bricks.DIGITS[0], place), bricks.AMBER)
        same = np.equal(bricks.DIGITS, lit).all(axis=(1, 2))
        score = 10 * score + (same.argmax() if same.any() else np.nan)
    wall = [
        _matches(frame[bricks.brick_box(*brick)], bricks.BRICK_COLOURS[brick[0]]).mean() > 0.5
        for brick in _WALL
    ]
    return x, y, len(balls), paddle - (bricks.PADDLE_WIDTH - 1) / 2, lives, score, *wall


def _follow(sight: np.ndarray) -> int:
    gap = sight[0] - sight[3] - (bricks.PADDLE_WIDTH - bricks.BALL) / 2
    return 2 if gap > 1 else 1 if gap < -1 else 0


def _judge_bricks(sights: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> Events:
    (x, y, balls, paddle, lives, score), wall = sights.T[:6], sights[:, 6:] > 0
    steps, went = np.arange(len(actions)), wall[:-1] & ~wall[1:]
    # Where the ball is due next, from where it came. A brick that has just gone has turned it.
    dx, dy = (np.r_[np.nan, np.diff(axis)][:-1] for axis in (x, y))
    dy = np.where(np.r_[False, went.any(axis=1)][:-1], -dy, dy)
    dx = np.where((x[:-1] + dx < bricks.LEFT) | (x[:-1] + dx > bricks.RIGHT - bricks.BALL), -dx, dx)
    row = (y[:-1] + dy - bricks.WALL_TOP) // bricks.BRICK_HEIGHT
    column = (x[:-1] + dx + (dx > 0) - bricks.LEFT) // bricks.BRICK_WIDTH
    hit = wall[:-1] & (np.c_[row, column][:, None] == _WALL).all(axis=2)
    hits = steps[hit.any(axis=1) & (steps + 2 < len(sights))]

    arriving = (y[:-1] == _SURFACE) & (dy > 0)
    gap = x[:-1] - paddle[1:] - (bricks.PADDLE_WIDTH - bricks.BALL) / 2
    reaches = np.abs(gap) < (bricks.PADDLE_WIDTH + bricks.BALL) / 2
    missed = np.isin(steps, steps[arriving & ~reaches] + _FALL - 1)
    wanted = paddle[:-1] + bricks.PADDLE_SPEED * np.array([0, -1, 1])[actions]
    wanted = wanted.clip(bricks.LEFT, bricks.RIGHT - bricks.PADDLE_WIDTH)
    due = hit.any(axis=1) * 1.0 - missed
    # Steps on which nothing happens are no events, as they would drown the others.
    return {
        "one moving ball": (balls[1:] == 1) & ((np.diff(x) != 0) | (np.diff(y) != 0)),
        "the paddle obeys the key": np.abs(paddle[1:] - wanted) < 1,
        "a brick that is hit goes": went[hit],
        "only a hit changes a brick": hit[(wall[:-1] != wall[1:]) & (steps > 0)[:, None]],
        "the paddle returns the ball": (y[1:] < y[:-1])[arriving & reaches],
        "a miss costs a life": (np.diff(lives) == -1.0 * missed)[missed | (np.diff(lives) != 0)],
        "the score is right after a hit": score[hits + 2] == (~wall[hits + 1]).sum(axis=1),
        "the reward is right": (rewards == due)[((due != 0) | (rewards != 0)) & (steps > 0)],
    }


# racer

_COIN_IN_SIGHT, _COIN_ARRIVED = 34, 44  # rows of its top


def _look_at_racer(frame: np.ndarray) -> Sequence[float]:
    x, _, top, *_ = _largest(_blobs(frame[racer.HORIZON :], racer.COIN))
    middle = (racer.SIDE - 1) / 2
    car = _largest(_blobs(frame[racer.CAR_ROW :], racer.TYRES))[0] - middle
    return x - middle, top + racer.HORIZON, car


def _steer(sight: np.ndarray) -> int:
    gap = sight[0] - sight[2]
    return 2 if gap > 2 else 1 if gap < -2 else 0


def _judge_racer(sights: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> Events:
    (x, top, car), (_, next_top, next_car) = sights[:-1].T, sights[1:].T
    passed = (top >= _COIN_ARRIVED) & ~(next_top >= _COIN_ARRIVED)
    appeared = np.flatnonzero(
        (~(top >= _COIN_IN_SIGHT) & (next_top >= _COIN_IN_SIGHT))[: -racer.LAP]
    )
    collected = np.abs(next_car - racer.LANE * np.round(x / racer.LANE)) < 8.5
    wanted = (car + racer.STEERING * np.array([0, -1, 1])[actions]).clip(
        -racer.CAR_LIMIT, racer.CAR_LIMIT
    )
    return {
        "the car obeys the key": np.abs(next_car - wanted) < 1.9,  # a bend pushes it by one
        "a coin arrives": np.array([passed[at : at + racer.LAP].any() for at in appeared], bool),
        "the reward is right": ((rewards > 0.5) == (passed & collected))[passed | (rewards > 0.5)],
    }


PROBES = {
    "paddles": Probes(_look_at_paddles, _chase, _judge_paddles, has_ball=True),
    "bricks": Probes(_look_at_bricks, _follow, _judge_bricks, has_ball=True),
    "racer": Probes(_look_at_racer, _steer, _judge_racer),
}
