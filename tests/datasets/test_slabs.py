"""Hub games, through the real Hub client."""

import shutil

import h5py
import numpy as np
import pytest

from datasets import import_footage, open_footage
from datasets.catalog import BUILT_IN, TINYWORLDS, TINYWORLDS_REPO, games
from datasets.opening import open_for_scoring
from tests.rigs.footage import numbered, write_tinyworlds
from tests.rigs.loopback import free_port
from utils.errors import WorldletError

pytestmark = pytest.mark.usefixtures("published", "empty_cache")


def assert_is_held_out_end(slab, path, skip=0):
    with h5py.File(path) as file:
        frames, first = file["frames"], slab.facts.first_frame
        assert first >= skip + 0.9 * (len(frames) - skip) and len(slab.held_out) == len(slab) >= 256
        assert np.array_equal(slab[:], frames[first:])


def test_the_first_look_at_zelda_transfers_under_5_percent_with_progress(hub, published):
    shares = []
    slab = open_for_scoring(
        "zelda", lambda doing, share: doing.startswith("Down") and shares.append(share)
    )
    assert_is_held_out_end(slab, published["zelda"], skip=1000)
    assert hub.sent["zelda_frames.h5"] < 0.05 * published["zelda"].stat().st_size
    assert len(shares) > 5 and shares == sorted(shares) and shares[-1] > 0.8
    hub.reset()
    assert len(open_for_scoring("Zelda")) == len(slab) and not hub.sent


def test_a_slab_longer_than_the_held_out_tenth_is_cut_to_it(published):
    slab = open_for_scoring("pole_position")
    assert_is_held_out_end(slab, published["pole_position"])
    assert len(slab) == 538


def test_without_ranges_the_file_is_downloaded_once(hub, published):
    hub.faults["sonic_frames.h5"] = "no-ranges"
    assert_is_held_out_end(open_for_scoring("sonic"), published["sonic"], skip=100)
    assert 1 <= hub.sent["sonic_frames.h5"] / published["sonic"].stat().st_size < 2


def test_training_gets_the_whole_file_and_skips_its_first_frames():
    footage = open_footage("sonic")
    assert (len(footage), footage.training.start, footage.fps, footage.actions) == (
        5155,
        100,
        60,
        None,
    )


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("gated", "is gated"),
        ("broken", "status 500"),
        ("cut", "broke off"),
        ("stall", "too slow"),
        ("down", "cannot be reached"),
        ("lacking", "lacks the file"),
        ("full", "Cannot write"),
    ],
)
def test_a_fault_names_the_game_and_nothing_half_done_is_kept(
    hub, published, empty_cache, monkeypatch, full_disk, fault, cause
):
    with monkeypatch.context() as patch, full_disk(2**20 if fault == "full" else 2**40):
        hub.faults["sonic_frames.h5"] = fault
        if fault == "stall":
            patch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
        if fault == "down":
            patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
        if fault == "lacking":
            patch.delitem(hub.files, (TINYWORLDS_REPO, "sonic_frames.h5"))
        with pytest.raises(WorldletError, match=f"sonic.*{cause}"):
            open_for_scoring("sonic")
    assert not [*empty_cache.rglob("*.h5"), *empty_cache.rglob("*.partial")]
    hub.reset()
    assert_is_held_out_end(open_for_scoring("sonic"), published["sonic"], skip=100)


def test_an_owners_repo_replaces_the_hub_games_and_keeps_keys(hub, coinrun, tmp_path, monkeypatch):
    hub.files["me/games", "caches/My Game.h5"] = import_footage(
        "coinrun", tmp_path / "a.h5", end=4000
    ).path
    hub.files["me/games", "README.md"] = tmp_path / "a.h5"
    monkeypatch.setenv("WORLDLET_DATA_REPO", "me/games")
    assert list(games()) == [*BUILT_IN, "my_game"]
    slab = open_for_scoring("my_game")
    assert (slab.fps, slab.facts.first_frame) == (15, 3600)
    assert np.array_equal(slab.actions, coinrun.actions[3600:3999])
    assert slab.cuts == [cut - 3600 for cut in coinrun.cuts if 3600 < cut < 4000]


def test_an_owners_folder_gives_games_too(published, tmp_path, monkeypatch):
    shutil.copy(published["sonic"], tmp_path)
    write_tinyworlds(tmp_path / "coinrun.h5", numbered(50))
    monkeypatch.setenv("WORLDLET_DATA_REPO", str(tmp_path))
    assert list(games()) == [*BUILT_IN, "my_coinrun", "sonic"]
    assert games()["sonic"].skip == TINYWORLDS["sonic"].skip
    assert_is_held_out_end(open_for_scoring("sonic"), published["sonic"], skip=100)


@pytest.mark.parametrize(
    ("repo", "cause"), [("no/body", "no repo no/body"), ("/no/such/folder", "no folder")]
)
def test_a_wrong_data_repo_is_named_and_the_built_in_games_still_open(monkeypatch, repo, cause):
    monkeypatch.setenv("WORLDLET_DATA_REPO", repo)
    with pytest.raises(WorldletError, match=cause):
        games()
    assert len(open_footage("coinrun")) == 10_000


def test_a_busy_hub_and_a_dropped_connection_are_tried_again(hub, published):
    hub.faults["sonic_frames.h5"] = "flaky"
    slab = open_for_scoring("sonic")
    with h5py.File(published["sonic"]) as whole:
        assert np.array_equal(slab[:], whole["frames"][slab.facts.first_frame :])
