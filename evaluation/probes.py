"""Rule probes: whether a dream keeps the rules of one of our own games, read from its pixels alone.

A scripted player plays, and sees only the frames. Each probe is a share of events that come out
right, and stands beside the same probe on the real game.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from datasets.simulators import SIMULATORS
from evaluation.rules import PROBES, Events, Probes
from models.world import Dream, World
from utils.environment import Environment
from utils.progress import Report, silent

SEEDS = range(1000, 1032)  # no recipe records with these
IN_STEP_LIMIT = 200
_NEAR = 1.5  # pixels
_SLOPPINESS = 0.45  # how often the player presses a key at random

# From actions to the next frames, their rewards, and whether each begins a new game.
Advance = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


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
    of a player who watches the real game. The count stops when either game ends.
    """
    match, probes = _Match(world, game, seeds), PROBES[game]
    real = np.array([probes.look(frame) for frame in match.frames])
    together, steps = np.ones(len(seeds), bool), np.zeros(len(seeds), int)
    while together.any() and steps.max() < IN_STEP_LIMIT:
        actions = match.choose(real)
        frames, _, cuts = zip(match.step_game(actions), match.step_dream(actions), strict=True)
        real, dreamed = (np.array([probes.look(frame) for frame in each]) for each in frames)
        together &= ~np.any(cuts, axis=0)
        both_gone = np.isnan(real[:, 0]) & np.isnan(dreamed[:, 0])
        together &= both_gone | (np.hypot(*(real - dreamed)[:, :2].T) <= _NEAR)
        steps += together
    return steps


def begin_games(
    world: World, games: Sequence[Environment], seed: int = 0
) -> tuple[Dream, np.ndarray]:
    """Resets the games, and presses no key for a context. Gives its dreams, and its last frames."""
    past = np.zeros((len(games), world.context_length - 1), int)
    context = np.array([[g.reset(), *(g.step(0).frame for _ in past[0])] for g in games])
    return world.start(context, past_actions=past, seed=seed), context[:, -1]


class _Match:
    """Real games, and dreams that go on from their first frames."""

    def __init__(self, world: World, game: str, seeds: Sequence[int]) -> None:
        self._world, self._make, self._probes = world, SIMULATORS[game].make, PROBES[game]
        self._games = [self._make(seed) for seed in seeds]
        self._rngs = [np.random.default_rng([seed, 7]) for seed in seeds]
        self._dream, self.frames = begin_games(world, self._games, seeds[0])

    def choose(self, sights: np.ndarray) -> np.ndarray:
        count = len(self._games[0].actions)
        return np.array(
            [
                rng.integers(count) if rng.random() < _SLOPPINESS else self._probes.choose(sight)
                for sight, rng in zip(sights, self._rngs, strict=True)
            ]
        )

    def step_game(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        steps = [game.step(action) for game, action in zip(self._games, actions, strict=True)]
        frames, rewards, cuts = map(np.array, zip(*steps, strict=True))
        return frames, rewards, cuts

    def step_dream(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        frames, rewards, ended = self._dream.step(actions), self._dream.reward, self._dream.ended
        if len(rows := np.flatnonzero(ended)):
            games = [self._make(int(self._rngs[row].integers(10**6, 10**9))) for row in rows]
            fresh, frames[rows] = begin_games(self._world, games)
            self._dream.replace(rows, fresh)
        return frames, rewards, ended


def _events(probes: Probes, match: _Match, dreaming: bool, steps: int, report: Report) -> Events:
    advance: Advance = match.step_dream if dreaming else match.step_game
    sights, played = [np.array([probes.look(frame) for frame in match.frames])], []
    for step in range(steps):
        report("Probing the rules", (step / steps + (not dreaming)) / 2)
        frames, *outcome = advance(actions := match.choose(sights[-1]))
        sights.append(np.array([probes.look(frame) for frame in frames]))
        played.append((actions, *outcome))
    judged = []
    columns = (np.stack(each, axis=1) for each in (sights, *zip(*played, strict=True)))
    for seen, actions, rewards, cuts in zip(*columns, strict=True):
        for start, stop in itertools.pairwise([0, *np.flatnonzero(cuts) + 1, len(seen)]):
            if stop - start > 1:
                between = slice(start, stop - 1)
                judged.append(probes.judge(seen[start:stop], actions[between], rewards[between]))
    return {name: np.concatenate([events[name] for events in judged]) for name in judged[0]}


def _share(events: np.ndarray) -> float | None:
    return float(events.mean()) if len(events) else None
