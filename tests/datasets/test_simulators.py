import sys

import numpy as np
import pytest

from datasets import open_footage
from datasets.catalog import BUILT_IN
from datasets.simulators import SIMULATORS
from utils.files import ASSETS
from utils.frames import psnr

PACKAGES = {"coinrun": "procgen", "crafter": "crafter", "freedoom": "vizdoom"}
PACKAGES |= dict.fromkeys(("bigfish", "miner"), "procgen")


@pytest.mark.parametrize("game", BUILT_IN)
def test_each_game_ships_ten_thousand_frames_with_keys_and_a_notice(game):
    footage = open_footage(game)
    assert footage.shape == (10_000, 64, 64, 3) and footage.fps == BUILT_IN[game].fps
    assert set(footage.actions) == set(range(len(footage.action_names)))
    assert any(game in notice.read_text("utf-8") for notice in (ASSETS / "licences").iterdir())


@pytest.mark.parametrize("game", ["paddles", "bricks", "racer", "freedoom", "bigfish", "miner"])
def test_the_shipped_footage_is_what_seed_0_records(cli, game, tmp_path, monkeypatch):
    if game in PACKAGES:
        pytest.importorskip(PACKAGES[game])
    monkeypatch.chdir(tmp_path)
    driver, count = ("scripted", 1020) if game == "bricks" else ("random", 520)
    assert cli("record", game, "a.h5", "--frames", count, "--driver", driver).code == 0
    fresh, shipped = open_footage("a.h5"), open_footage(game)
    assert np.array_equal(fresh.actions, shipped.actions[: count - 1])
    assert fresh.cuts == [cut for cut in shipped.cuts if cut < count] != []
    if game in ("bigfish", "miner"):
        assert shipped.rewards.any() and np.array_equal(fresh.rewards, shipped.rewards[: count - 1])
        assert np.array_equal(fresh.ends, shipped.ends[: count - 1])
    assert psnr(fresh[:], shipped[:count]) > 43
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_crafter_walks_a_tile_a_step():
    pytest.importorskip("crafter")
    game = SIMULATORS["crafter"].make(0)
    before, after = game.reset(), game.step(game.actions.index("right")).frame
    moved, unmoved = ((before[:21, x : x + 56] == after[:21, :56]).mean() for x in (7, 0))
    assert moved > 0.9 and moved > unmoved


@pytest.mark.parametrize(("game", "package"), PACKAGES.items())
def test_record_without_the_games_package_says_what_to_install(
    cli, game, package, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, package, None)
    refusal = cli("record", game, tmp_path / "a.h5").refusal
    assert "pip install" in refusal and package in refusal and not list(tmp_path.iterdir())
