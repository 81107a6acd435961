"""The verdict on dreams that are the real game, spoilt in known ways."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

from datasets import open_footage, write_footage
from evaluation.liveliness import Span, dreamed_rewards, late_dreams
from evaluation.verdict import verdict, worse_in

BACKGROUND = np.random.default_rng(0).integers(2, size=(8, 8, 1)).repeat(4, 0).repeat(4, 1) * 90


def picture(x, t, player=True):
    """A player that the keys move, and an enemy that moves by itself. The corner has x and t."""
    frame = BACKGROUND.repeat(3, 2).astype(np.uint8)
    frame[4:12, t % 28 :][:, :4] = 200
    frame[20:23, x % 28 :][:, :3] = 255 if player else frame[20:23, x % 28 :][:, :3]
    frame[0, 0] = x % 28, t % 28, 0
    return frame


class Pretender:
    """A world and its dream: true, but for what goes wrong from step 20 on."""

    context_length, actions, rewards = 4, ("none", "right"), (0, 1)
    config = SimpleNamespace(codes=None)

    def __init__(self, fault=""):
        self.fault = fault

    def fit(self, frames):
        return frames

    def start(self, clips, past_actions):
        dream = copy.copy(self)
        dream.x, dream.t = clips[:, -1, 0, 0, :2].T.astype(int)
        dream.age, dream.ended = 0, np.zeros(len(clips), bool)
        return dream

    def fork(self):
        return copy.copy(self)

    def step(self, actions, temperature=None):
        self.age += 1
        fault = self.fault * (self.age >= 20)
        self.x = self.x + actions * (fault not in ("frozen", "no player"))
        self.t = self.t + (fault != "frozen")
        self.reward = (self.t % 28 == (14 if self.fault == "pays late" else 0)) * 1.0
        frames = np.stack(
            [picture(*each, fault != "no player") for each in zip(self.x, self.t, strict=True)]
        )
        return frames * (fault != "black")


@pytest.fixture(scope="module")
def span(tmp_path_factory):
    keys, times = np.random.default_rng(0).integers(2, size=600), np.arange(600)
    frames = np.stack(list(map(picture, np.r_[0, keys.cumsum()], times)))
    path, paid = tmp_path_factory.mktemp("game") / "a.h5", (times + 1) % 28 == 0
    write_footage(
        path,
        frames,
        fps=15,
        actions=keys,
        action_names=Pretender.actions,
        rewards=paid,
        ends=0 * paid,
    )
    return Span(open_footage(path), range(600), 1)


def scores_of(gain=8, **more):
    return {
        "moving": [{"step": 4, "psnr": 10 + gain, "baseline": 10}],
        "control": {"delta_psnr": 3},
        "reconstruction": {"psnr": 40, "thumbnail": 20},
        "prediction": [{"step": 4, "psnr": 25, "copy_last": 20}],
        "actions": "recorded",
    } | more


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("", "Play it"),
        ("no player", "loses its player"),
        ("frozen", "freezes"),
        ("black", "empties"),
    ],
)
def test_only_a_dream_that_stays_alive_is_to_be_played(span, fault, words):
    late = late_dreams(Pretender(fault), span, 6, 4).scores
    said = verdict(scores_of(late=late))
    assert words in said["text"] and ("Play it" in said["text"]) == (said["grade"] == "good") == (
        not fault
    )
    if fault in ("", "no player"):  # which the share of moving pixels alone would miss
        assert late["motion"]["ratio"] == pytest.approx(1, abs=0.25 * bool(fault))


def test_rubbing_out_does_not_beat_copy_last_and_an_unwatched_dream_is_not_recommended():
    assert not verdict(scores_of(gain=3.1))["predicts"]
    assert verdict(scores_of())["grade"] == "weak" and "Play it" not in verdict(scores_of())["text"]


def test_rewards_count_only_at_the_right_time(span):
    right, late = (dreamed_rewards(Pretender(f), span, 60, 4) for f in ("", "pays late"))
    assert (right["f1"], late["f1"]) == (1, 0) and right["dream"] == pytest.approx(8 / 28, abs=0.02)
    assert "few of the rewards" in verdict(scores_of(rewards=late))["text"]


def test_a_world_is_worse_if_it_loses_in_any_way():
    def graded(**changes):
        scores = scores_of(**changes)
        return scores | {"verdict": verdict(scores)}

    assert not worse_in(graded(), graded())
    for changes, way in (
        ({"gain": 7}, "what moves (7.0 dB against 8.0)"),
        ({"gain": 9, "reconstruction": {"psnr": 39, "thumbnail": 20}}, "reconstruction"),
        ({"prediction": [{"step": 4, "psnr": 24, "copy_last": 20}]}, "prediction"),
    ):
        (found,) = worse_in(graded(**changes), graded())
        assert found.startswith(way)
