"""A run starts from the general world, which has seen many games, and becomes a world of one."""

import dataclasses
import json

import numpy as np
import pytest
import torch

from datasets import import_footage, open_footage, write_footage
from evaluation.heldout import trained_on
from models import World
from tests.rigs.footage import scrolling
from training.data import TrainingSet, gather
from training.distributed import Distributed
from training.folder import RunFolder
from training.settings import Settings
from utils import trace
from workflows import agent, train
from workflows.site import world_files


@pytest.fixture(scope="module")
def lookalike(tmp_path_factory):
    """Somebody's own game, with the keys, the rate and the size of `paddles`."""
    folder, steps = tmp_path_factory.mktemp("lookalike"), np.arange(199)
    keys = {"actions": steps % 3, "action_names": ["none", "up", "down"], "rewards": steps % 2}
    write_footage(folder / "a.h5", np.stack(list(scrolling(200))), fps=15, **keys)
    effort = train.Effort(2, 0, last_step=1)
    train.train([folder / "a.h5"], folder / "mine", Settings(steps=3), effort=effort)
    return World.from_pretrained(folder / "mine")


def test_a_run_starts_from_the_general_world_and_its_card_says_so(lookalike):
    general = World.from_pretrained("base-2")
    ours, theirs = (w.networks.dynamics.guess.weight for w in (lookalike, general))
    assert torch.allclose(ours, theirs, atol=0.01) and theirs.abs().max() > 0.1
    assert (lookalike.config.general, lookalike.config.temperature) == (False, 1)
    assert "It started from base-2." in (lookalike.place / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("asked", "state", "start"),
    [
        ({"batch": 4}, {}, "builtin:base-2"),
        ({"start": "miner"}, {}, "miner"),
        ({"model": "small"}, {}, None),
        ({"trunk": "unet"}, {}, None),
        ({"context": 3}, {}, None),
        ({}, {"asked": {"start": None}}, None),  # it was stopped under an earlier release
    ],
)
def test_it_does_not_if_it_was_asked_or_began_otherwise(coinrun, tmp_path, asked, state, start):
    ranks, data = Distributed(torch.device("cpu")), TrainingSet([coinrun], [1], [1])
    (folder := RunFolder(tmp_path, ranks, resume=False)).state = state
    assert train._filled_in(Settings(**asked), data, folder, ranks, None).start == start


def test_its_site_is_not_of_a_game_that_only_its_start_saw(lookalike):
    assert "paddles" in [source.game for source in lookalike.config.trained_on]
    assert "game" not in json.loads(world_files(lookalike, "mine")["world.json"])


def test_nor_do_its_agents_dream_in_one(lookalike, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(agent, "starts_in", lambda _, footages: opened.append(footages))
    monkeypatch.setattr(agent, "why_idle", lambda *_: "This is far enough.")
    for world in (lookalike.place, "paddles"):
        with pytest.raises(agent.NothingToLearn):
            agent.train_agent(world, tmp_path / "agent")
    assert [[each.name for each in footages] for footages in opened] == [[], ["paddles"]]


def test_nor_does_it_hand_its_actions_on_to_one(lookalike, tmp_path):
    config = dataclasses.replace(lookalike.config, codes=((0, 0, 0), (9, 9, 1), (-9, 9, 1)))
    start, settings = World(config), Settings(steps=3, labels=False)
    own = open_footage(lookalike.place.with_name("a.h5"))
    other = import_footage("racer", tmp_path / "b.h5", end=300)
    assert other.facts.game == "racer"
    kept = [(9, 9, 1) in gather([f], settings, start).codes.values() for f in (own, other)]
    assert kept == [True, False]


def test_a_frame_is_read_once_for_all_the_footages_that_a_world_saw(tmp_path, monkeypatch):
    footage, read, trace_of = (
        import_footage("miner", tmp_path / "a.h5", end=900),
        [],
        trace.trace_of,
    )
    monkeypatch.setattr(trace, "trace_of", lambda f: read.append(len(f)) or trace_of(f))
    assert not trained_on(World.from_pretrained("base-2"), footage)
    assert 450 < sum(read) <= 900
