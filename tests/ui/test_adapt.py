import json
import os
import shutil
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from datasets import catalog, open_footage
from datasets.catalog import TINYWORLDS, Game
from models import World
from models.config import WorldConfig
from models.storage import WORLD_FILES, read_files
from tests.rigs.worlds import released_folder
from training.checkpoint import Progress
from ui import files, gpu, kept, markup, uploads, worlds
from ui.make import making
from ui.make.making import Order, begin
from utils.errors import WorldletError
from workflows import adapt, train


@pytest.fixture(scope="module")
def footage():
    return open_footage("paddles", end=700)


@pytest.fixture(scope="module", autouse=True)
def few_windows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adapt, "EFFORT", adapt.EFFORT._replace(windows=6, late_dreams=0))
        yield


class Outcome(NamedTuple):
    folder: Path
    summary: dict

    @property
    def world(self):
        return World.from_pretrained(self.folder)


def handing_over(patch, name):
    """Any training gives this world."""
    finished = {"dynamics": Progress(history=[{"step": 0, "loss": 1}])}
    patch.setattr(train, "take_over", lambda *_: (World.from_pretrained(name), finished))


@pytest.fixture(scope="module")
def outcomes(footage, base_world, tmp_path_factory):
    folder, results = tmp_path_factory.mktemp("adapted"), {}
    for name, world in (("better", "paddles"), ("worse", "racer")):
        with pytest.MonkeyPatch.context() as patch:
            handing_over(patch, world)
            job = adapt.Adaptation(footage, base_world, folder / name, seconds=5)
            results[name] = Outcome(job.out, job.run())
    return results


def test_a_better_result_is_kept_and_a_worse_one_gives_the_start_back(outcomes, base_world):
    better, worse = outcomes["better"], outcomes["worse"]
    assert better.summary["improved"] and better.world.actions == ["none", "up", "down"]
    assert not worse.summary["improved"] and worse.summary["after"] == worse.summary["before"]
    assert any("the start is kept" in note for note in worse.summary["notes"])
    stored = World.from_pretrained(worse.world.place)
    assert all(map(torch.equal, stored.networks.parameters(), base_world.networks.parameters()))
    assert tuple(read_files(worse.folder)) == WORLD_FILES


def test_a_hub_games_best_world_becomes_its_default_and_a_worse_one_does_not(
    outcomes, empty_cache, monkeypatch
):
    monkeypatch.setenv("WORLDLET_SHARE_ADAPTED", "1")
    pong, (worse, better) = (
        TINYWORLDS["pong"],
        (outcomes[n].world.place for n in ("worse", "better")),
    )
    assert worlds.default_world(pong) == "base"
    assert [kept.offer_as_best(pong, folder) for folder in (worse, better, worse)] == [
        True,
        True,
        False,
    ]
    assert worlds.find_world(worlds.default_world(pong)).actions == ["none", "up", "down"]
    assert worlds.default_world(TINYWORLDS["sonic"]) == "base"
    monkeypatch.delenv("WORLDLET_SHARE_ADAPTED")
    assert worlds.default_world(pong) == "base" and "pong-adapted" not in worlds.public_names()


def test_training_starts_from_base_2_unless_the_owner_has_a_base(
    monkeypatch, base_world, coinrun_world
):
    monkeypatch.setitem(worlds.loaded, "base", base_world)
    assert worlds.default_start(None) == "base-2"
    monkeypatch.setitem(worlds.loaded, "base", coinrun_world)
    assert worlds.default_start(None) == "base"


def test_a_failed_training_leaves_only_its_message_and_frees_its_visitor(
    empty_cache, monkeypatch, base_world
):
    monkeypatch.setitem(worlds.loaded, "base", base_world)
    for _ in range(2):
        (begun := begin(Order(5, "tetris"))).advance()
        assert "Unknown game 'tetris'" in kept.facts(begun.name)["failure"]
        assert [path.name for path in kept.folder_for(begun.name).iterdir()] == ["made.json"]


def test_a_training_whose_page_went_between_two_steps_is_let_go(empty_cache, monkeypatch):
    name = begin(Order(5, "paddles")).name
    making.leave()
    monkeypatch.setattr(making, "_DESERTED", 0)
    assert making.under_way([name]) is None and not any(kept.folder_for(name).iterdir())


def test_advice_for_the_command_line_stays_off_the_page():
    said = markup.alert("'--x' has no rate, so 7.5 is assumed. --source-fps sets it. Go on.")
    assert "--x&#x27; has no rate, so 7.5 is assumed. Go on.<" in said


def test_an_uploaded_world_keeps_its_card_is_no_video_and_is_deleted_in_time(
    outcomes, tmp_path, empty_cache, monkeypatch
):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    zipped = Path(shutil.make_archive(tmp_path / "world", "zip", outcomes["better"].folder))
    with pytest.raises(WorldletError, match="is a world, and no video"):
        uploads.open_upload(zipped)
    name = kept.keep_upload(zipped)
    assert read_files(kept.zipped(name)) == read_files(outcomes["better"].folder)
    assert worlds.find_world(name).name == name
    os.utime(kept.private_folder(name), (time.time() - 60 * files.kept_minutes() - 1,) * 2)
    files.sweep()
    with pytest.raises(WorldletError, match="That world is gone"):
        worlds.find_world(name)


@pytest.mark.parametrize(
    ("entry", "megabytes", "cause"),
    [
        ("notes.txt", 0, "no config.json"),
        ("/etc/config.json", 0, "climbs out"),
        ("a\\..\\..\\x", 0, "climbs out"),
        ("padding", 201, "limit of 200 MB"),
    ],
)
def test_a_zip_that_is_no_world_is_refused(tmp_path, empty_cache, entry, megabytes, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(zipfile.ZipInfo(entry), bytes(megabytes << 20), zipfile.ZIP_DEFLATED, 1)
    with pytest.raises(WorldletError, match=cause):
        kept.keep_upload(tmp_path / "a.zip")
    assert not list(empty_cache.rglob("*.json"))


def test_a_world_too_heavy_for_a_shared_server_is_refused(tmp_path):
    World(WorldConfig(("none",), frame_shapes=((512, 512),))).save(tmp_path / "large")
    with pytest.raises(WorldletError, match="8 times as heavy"):
        kept.keep_upload(Path(shutil.make_archive(tmp_path / "large", "zip", tmp_path / "large")))


def test_before_and_after_are_scored_on_the_same_frames_of_a_short_clip(outcomes):
    before, after = (outcomes["better"].summary[name] for name in ("before", "after"))
    assert all(before[name] == after[name] for name in ("baseline_psnr", "step_baseline_psnr"))


@pytest.mark.parametrize(
    ("allowed", "ticked", "default"),
    [("", True, "base"), ("1", False, "base"), ("1", True, "mine-adapted")],
)
def test_a_visitors_world_is_everyones_only_if_the_owner_allows_it_and_the_visitor_asks(
    footage, empty_cache, monkeypatch, base_world, allowed, ticked, default
):
    monkeypatch.setenv("WORLDLET_SHARE_ADAPTED", allowed)
    monkeypatch.setitem(
        catalog._added, "mine", game := Game("mine", "Mine", "folder", footage.path)
    )
    monkeypatch.setitem(worlds.loaded, "base", base_world)
    monkeypatch.setitem(worlds.loaded, "base-2", World.from_pretrained("base-2"))
    monkeypatch.setattr(gpu, "train_anywhere", lambda job, _: (job.run(), ""))
    handing_over(monkeypatch, "paddles")
    begun = begin(Order(5, "mine", share=ticked), report=lambda *_: None)
    begun.prepare()
    assert begun.train()["improved"] and worlds.default_world(game) == default


def test_a_world_whose_frames_are_too_small_is_refused(tmp_path):
    folder = shutil.copytree(released_folder("base"), tmp_path / "tiny")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"frame_shapes": [[64, 64], [8, 8]]}))
    with pytest.raises(WorldletError, match="frames of 8 pixels a side, and the least is 16"):
        kept.keep_upload(Path(shutil.make_archive(folder, "zip", folder)))
