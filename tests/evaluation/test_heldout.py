"""A score says truly what it was measured on."""

import numpy as np
import pytest

from datasets import import_footage, open_footage
from datasets.catalog import BUILT_IN
from evaluation.heldout import is_held_out, trained_on
from models import World
from tests.rigs.footage import write_video
from tests.rigs.worlds import RELEASED, released_folder
from training.data import gather
from training.init import first_world
from training.settings import Settings
from workflows.record import record

pytestmark = pytest.mark.usefixtures("narrow")


def trained_with(*footages):
    """As if: what a world trains on is noted before its first step."""
    return first_world(gather(footages, Settings(steps=3), None), Settings(), None, "mine")


@pytest.fixture(scope="module", params=["paddles", "racer", "coinrun"])
def known(request, tmp_path_factory, narrow):
    """5,000 frames of a game, and a world of those that has been through its folder."""
    folder = tmp_path_factory.mktemp("known")
    footage = import_footage(request.param, folder / "play.h5", end=5000)
    trained_with(footage).save(folder / "world")
    return request.param, footage, World.from_pretrained(folder / "world")


@pytest.mark.parametrize(
    "options", [{"end": "50%"}, {"start": 1001, "end": 1400, "size": 32}, {"every": 2, "end": 2000}]
)
def test_a_trimmed_and_renamed_copy_is_known(known, tmp_path, options):
    _, footage, world = known
    assert not is_held_out(world, import_footage(footage.path, tmp_path / "half.h5", **options))


def test_a_piece_that_went_through_a_video_editor_is_known(known, tmp_path):
    _, footage, world = known
    video = write_video(tmp_path / "edit.mp4", footage[700:1000].repeat(2, 1).repeat(2, 2), fps=15)
    assert not is_held_out(world, open_footage(video, crop="none"))


def test_the_last_tenth_is_held_out_in_any_copy_and_so_is_other_play(known, tmp_path):
    game, footage, world = known
    copy = import_footage(footage.path, tmp_path / "copy.h5", start=2000, size=32)
    assert is_held_out(world, footage) and is_held_out(world, copy) and trained_on(world, copy)
    other = import_footage(game, tmp_path / "play.h5", start=5000, end=9000)
    assert is_held_out(world, other) and not trained_on(world, other)


def test_a_tenth_that_another_of_its_footages_holds_is_not_held_out(known, tmp_path):
    _, footage, _ = known
    half = import_footage(footage.path, tmp_path / "half.h5", end="50%")
    world = trained_with(footage, half)
    assert is_held_out(world, footage) and not is_held_out(world, half)


def test_a_world_of_an_earlier_format_is_sure_only_of_its_very_footage(cli, tmp_path):
    footage, world = RELEASED / "format2/scored.h5", RELEASED / "format2/finished"
    half = import_footage(footage, tmp_path / "half.h5", end="50%").path
    words = "--world", world, "--frames", 1, "--out", tmp_path / "a.npz", "--json"
    assert [cli("reconstruct", f, *words).json["held_out"] for f in (footage, half)] == [
        True,
        False,
    ]


def test_a_score_is_of_finished_episodes_only(cli, tmp_path):
    said = record("paddles", tmp_path / "a.h5", frames=250, episode_frames=100)
    rewards = open_footage(tmp_path / "a.h5").rewards
    assert rewards[200:].any() and said["episodes"] == 2
    assert said["score"] == pytest.approx(np.sum(rewards[:200]) / 2)
    words = "record", "paddles", tmp_path / "a.h5", "--frames", 100
    assert "No episode finished" in cli(*words).out and cli(*words, "--json").json["score"] is None


def test_enlarging_a_cache_is_noted(tmp_path):
    assert "record it again with --size 128" in open_footage("paddles", size=128, end=9).facts.note


def test_a_general_world_claims_no_rewards():
    world = World.from_pretrained(released_folder("base-2", 2))
    world.networks.dynamics.outcome[-1].bias.data[2] = 100
    (dream := world.start(world.starts[0])).step(0)
    assert world.config.dynamics.rewards[1] and not world.rewards and dream.reward == 0


def test_a_world_that_an_earlier_release_shipped_never_saw_the_shipped_footage():
    folders = [each for each in RELEASED.glob("**/config.json") if each.parent.name in BUILT_IN]
    worlds = [World.from_pretrained(each.parent) for each in folders]
    assert worlds and all(is_held_out(world, open_footage(world.name)) for world in worlds)
