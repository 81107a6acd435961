"""The measures see a dead dream. The dreams here are the real game, spoilt in known ways."""

import numpy as np
import pytest

from datasets import open_footage
from datasets.simulators import SIMULATORS
from datasets.simulators.bricks import Bricks
from datasets.simulators.paddles import Paddles
from evaluation.endurance import LongDreams, frechet_distance
from evaluation.evaluate import Effort, _moving_errors, evaluate
from evaluation.probes import _events, _Match, in_step, probe_rules
from evaluation.rules import PROBES
from models import World
from training.augment import spoil
from utils.frames import decibels

SPOILS = {
    "true": lambda frame, first, rng: frame,
    "frozen": lambda frame, first, rng: first,
    "emptied": lambda frame, first, rng: spoil(frame, "emptied", 0.9, rng),
    "noisy": lambda frame, first, rng: spoil(frame, "noisy", 0.6, rng),
}


class Pretender:
    """A world whose dreams are the real games of these seeds."""

    context_length, ended = 4, np.zeros(4, bool)

    def __init__(self, how, seeds=range(4), rewards=1):
        self.spoil, self.seeds, self.scale = SPOILS[how], seeds, rewards

    def start(self, *_, **__):
        self.games, self.rng = [Paddles(seed) for seed in self.seeds], np.random.default_rng(0)
        self.firsts = [(g.reset(), g.step(0), g.step(0), g.step(0))[-1].frame for g in self.games]
        return self

    def step(self, actions):
        steps = [game.step(action) for game, action in zip(self.games, actions, strict=True)]
        self.reward = self.scale * np.array([step.reward for step in steps])
        pairs = zip(steps, self.firsts, strict=True)
        return np.stack([self.spoil(step.frame, first, self.rng) for step, first in pairs])


@pytest.fixture(scope="module")
def long_dreams():
    keys = np.random.default_rng(0).integers(3, size=(4, 64)).repeat(4, axis=1)
    return {how: LongDreams(lambda _, how=how: Pretender(how).start(), keys) for how in SPOILS}


def test_stillness_sees_a_frozen_dream(long_dreams):
    assert long_dreams["frozen"].stillness == 1 and long_dreams["true"].stillness < 0.05


@pytest.mark.parametrize("how", ["emptied", "noisy"])
def test_the_frechet_distance_sees_a_spoilt_dream(long_dreams, how):
    real = open_footage("paddles")[9000::4]
    spoilt, true = (frechet_distance(long_dreams[each].sample, real) for each in (how, "true"))
    assert spoilt > 2 * true


def test_the_frechet_distance_of_two_gaussians_is_the_known_one():
    one, other = np.random.default_rng(0).normal(size=(2, 1500, 2))
    distance = frechet_distance(one, 3 * other + [4, 0], embed=lambda vectors: vectors)
    assert distance == pytest.approx(4**2 + 2 * (3 - 1) ** 2, rel=0.05)


def test_moving_scores_the_ball_and_not_the_court():
    last = np.zeros((1, 1, 64, 64, 3), np.uint8)
    truth, astray = last.copy(), last.copy()
    truth[..., :2, :2, :], astray[..., 9:11, :2, :] = 255, 255
    assert _moving_errors(astray, truth, last).tolist() == [[[8 * 255**2, 4 * 255**2, 8]]]
    frozen, _, pixels = _moving_errors(last, truth, last)[0, 0]
    assert decibels(frozen / pixels) == 0


@pytest.mark.parametrize(("how", "steps"), [("true", 200), ("frozen", 0)])
def test_in_step_counts_until_the_ball_is_lost(how, steps):
    assert in_step(Pretender(how), "paddles", range(4)).tolist() == [steps] * 4


def test_the_probes_see_a_frozen_ball_and_a_wrong_reward():
    def shares(*how, **more):
        found = probe_rules(Pretender(*how, **more), "paddles", 200, range(4))
        return {name: each["share"] for name, each in found.items()}

    assert shares("frozen")["one moving ball"] == 0
    assert shares("true", rewards=-1)["the reward is right"] == 0


@pytest.mark.parametrize("game", PROBES)
def test_each_real_game_passes_its_own_probes(game):
    match = _Match(Pretender("true"), game, range(4))
    for name, events in _events(PROBES[game], match, False, 500, lambda *_: None).items():
        assert len(events) > 5 and events.mean() >= (0.95 if name == "one moving ball" else 1), name


class Unbreakable(Bricks):
    def _move_ball(self):
        reward = super()._move_ball()
        self._wall[:], self._crumbling = True, None
        return reward


class Brittle(Bricks):
    def _move_ball(self):
        self._wall[0, self._rng.integers(7)] &= self._rng.random() > 0.1
        return super()._move_ball()


class Immortal(Bricks):
    def _draw(self):
        self._lives = 3
        return super()._draw()


class Hollow(Bricks):
    def _off_centre(self):
        return 99


class Smudged(Bricks):
    def _draw(self):
        frame = super()._draw()
        frame[6, 10] = 0
        return frame


@pytest.mark.parametrize(
    ("game", "probe"),
    [
        (Unbreakable, "a brick that is hit goes"),
        (Brittle, "only a hit changes a brick"),
        (Immortal, "a miss costs a life"),
        (Hollow, "the paddle returns the ball"),
        (Smudged, "the score is right after a hit"),
    ],
)
def test_each_probe_of_bricks_sees_its_rule_broken(game, probe, monkeypatch):
    monkeypatch.setitem(SIMULATORS, "bricks", SIMULATORS["bricks"]._replace(make=game))
    match = _Match(Pretender("true"), "bricks", range(4))
    assert _events(PROBES["bricks"], match, False, 150, lambda *_: None)[probe].mean() < 0.8


def test_the_shipped_bricks_keeps_its_rules():
    world = World.from_pretrained("bricks")
    assert np.median(in_step(world, "bricks", range(2000, 2005))) >= 60
    rules = probe_rules(world, "bricks", 200, range(2000, 2004))
    assert all(each["share"] >= 0.9 for each in rules.values()), rules
    # Under another game's keys it soon loses, and what follows the end must not be measured.
    scores = evaluate(world, open_footage("bricks"), Effort(8, 3))
    assert scores["edge_ratio"]["ratio"] > 0.85 and scores["inferred_actions"]["accuracy"] > 0.8


def test_in_the_shipped_racer_coins_keep_coming_and_are_rewarded():
    rules = probe_rules(World.from_pretrained("racer"), "racer", 200, range(2000, 2005))
    assert all(each["share"] >= 0.85 for each in rules.values()), rules
    assert rules["a coin arrives"]["events"] >= 30


def test_the_shipped_paddles_keeps_its_rules_and_is_called_good():
    world = World.from_pretrained("paddles")
    assert np.median(in_step(world, "paddles", range(2000, 2005))) >= 100
    rules = probe_rules(world, "paddles", 300, range(2000, 2003))
    assert all(each["share"] >= 0.94 for each in rules.values()), rules
    scores = evaluate(world, open_footage("paddles"), Effort(8, 1, late_dreams=4))
    assert scores["verdict"]["grade"] == "good" and scores["stillness"]["share"] < 0.05
    assert all(each["psnr"] > each["baseline"] + 10 for each in scores["moving"][:2])
    assert scores["frechet"].keys() == {"distance", "baseline"}
