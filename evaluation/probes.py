"""Rule probes: whether a dream keeps the rules of one of our own games, read from its pixels alone.

A scripted player plays, and sees only the frames. Each probe is a share of events that come out
right, and stands beside the same probe on the real game.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from datasets.simulators import SIMULATORS, paddles, racer
from models.world import World
from utils.progress import Report, silent

SEEDS = range(1000, 1032)  # no recipe records with these
IN_STEP_LIMIT = 200
_NEAR = 1.5  # pixels
_SLOPPINESS = 0.45  # how often the player presses a key at random
_TINT = 40  # how far off a thing's colour may be, in each channel

Events = dict[str, np.ndarray]  # for each probe, whether each event came out right
Advance = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # actions to frames and rewards


class Probes(NamedTuple):
    look: Callable[[np.ndarray], Sequence[float]]  # what a frame shows; NaN for what is missing
    choose: Callable[[np.ndarray], int]  # the best action, given that
    judge: Callable[[np.ndarray, np.ndarray, np.ndarray], Events]  # sights, actions, rewards
    has_ball: bool = False  # the sight begins with its place, and nothing is left to chance


def can_probe(world: World, game: str) -> bool:
    if game not in PROBES or world.config.codes is not None or world.fps != SIMULATORS[game].fps:
        return False
    real = SIMULATORS[game].make(0)
    return (
        tuple(world.actions) == real.actions and real.reset().shape[:2] in world.config.frame_shapes
    )


def probe_rules(
    world: World, game: str, steps: int, seeds: Sequence[int] = SEEDS, report: Report = silent
) -> dict[str, dict[str, Any]]:
    """A dream from each seed, played for `steps`. A probe with no event has a `share` of None."""
    dreamed, real = (
        _events(PROBES[game], _Match(world, game, seeds), dreaming, steps, report)
        for dreaming in (True, False)
    )
    return {
        name: {"share": _share(events), "events": len(events), "baseline": _share(real[name])}
        for name, events in dreamed.items()
    }


def in_step(world: World, game: str, seeds: Sequence[int] = SEEDS) -> np.ndarray:
    """For each seed, the steps for which the dreamed ball stays with the real one, under the keys
    of a player who watches the real game.
    """
    match, probes = _Match(world, game, seeds), PROBES[game]
    real = np.array([probes.look(frame) for frame in match.frames])
    together, steps = np.ones(len(seeds), bool), np.zeros(len(seeds), int)
    while together.any() and steps.max() < IN_STEP_LIMIT:
        actions = match.choose(real)
        real, dreamed = (
            np.array([probes.look(frame) for frame in advance(actions)[0]])
            for advance in (match.step_game, match.step_dream)
        )
        both_gone = np.isnan(real[:, 0]) & np.isnan(dreamed[:, 0])
        together &= both_gone | (np.hypot(*(real - dreamed)[:, :2].T) <= _NEAR)
        steps += together
    return steps


class _Match:
    """Real games, and dreams that go on from their first frames."""

    def __init__(self, world: World, game: str, seeds: Sequence[int]) -> None:
        self._games = [SIMULATORS[game].make(seed) for seed in seeds]
        self._rngs = [np.random.default_rng([seed, 7]) for seed in seeds]
        self._probes, past = PROBES[game], np.zeros((world.context_length - 1, len(seeds)), int)
        context = [np.stack([each.reset() for each in self._games])]
        context += [self.step_game(actions)[0] for actions in past]
        self.frames = context[-1]
        self._dream = world.start(np.stack(context, axis=1), past_actions=past.T, seed=seeds[0])

    def choose(self, sights: np.ndarray) -> np.ndarray:
        count = len(self._games[0].actions)
        return np.array(
            [
                rng.integers(count) if rng.random() < _SLOPPINESS else self._probes.choose(sight)
                for sight, rng in zip(sights, self._rngs, strict=True)
            ]
        )

    def step_game(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = [game.step(action) for game, action in zip(self._games, actions, strict=True)]
        return np.stack([step.frame for step in steps]), np.array([step.reward for step in steps])

    def step_dream(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._dream.step(actions), self._dream.reward


def _events(probes: Probes, match: _Match, dreaming: bool, steps: int, report: Report) -> Events:
    advance: Advance = match.step_dream if dreaming else match.step_game
    sights, actions, rewards = [np.array([probes.look(frame) for frame in match.frames])], [], []
    for step in range(steps):
        report("Probing the rules", (step / steps + (not dreaming)) / 2)
        actions.append(match.choose(sights[-1]))
        frames, reward = advance(actions[-1])
        sights.append(np.array([probes.look(frame) for frame in frames]))
        rewards.append(reward)
    plays = zip(*(np.stack(each, axis=1) for each in (sights, actions, rewards)), strict=True)
    judged = [probes.judge(*play) for play in plays]
    return {name: np.concatenate([events[name] for events in judged]) for name in judged[0]}


def _share(events: np.ndarray) -> float | None:
    return float(events.mean()) if len(events) else None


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
    "racer": Probes(_look_at_racer, _steer, _judge_racer),
}
