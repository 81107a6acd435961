"""What users stored with c86d3bc opens, whole, and gives what it gave. See make.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

from datasets import open_footage
from models import World
from tests.rigs.worlds import released_folder
from utils.frames import psnr

HERE = Path(__file__).parent
EXPECTED = np.load(HERE / "expected.npz")
NARROW = ["album", "lane", "wide"]
SHIPPED = ["base", "coinrun", "crafter", "freedoom", "paddles", "racer"]


def assert_gives_what_it_gave(world, name):
    """Another CPU rounds otherwise, which may tip a digit here and there."""
    context, tokens = EXPECTED[f"{name}/context"], EXPECTED[f"{name}/tokens"]
    assert (world.encode(context) == tokens).mean() > 0.995
    assert np.abs(world.decode(tokens[-1:]) - EXPECTED[f"{name}/decoded"].astype(int)).max() <= 1
    assert np.array_equal(world.infer_actions(context), EXPECTED[f"{name}/inferred"])
    frames = world.rollout(context, EXPECTED[f"{name}/actions"], seed=1)
    assert psnr(frames, EXPECTED[f"{name}/frames"]) > 50


@pytest.mark.parametrize("name", NARROW + SHIPPED)
def test_a_world_gives_the_tokens_and_frames_that_it_gave(name):
    assert_gives_what_it_gave(World.from_pretrained(released_folder(name)), name)


def test_a_zip_opens():
    assert_gives_what_it_gave(World.from_pretrained(HERE / "lane.zip"), "lane")


@pytest.mark.parametrize("name", NARROW)
def test_a_world_is_saved_again_as_it_was(name, tmp_path):
    World.from_pretrained(HERE / name).save(tmp_path)
    for file, read in (("config.json", json.loads), ("model.safetensors", bytes)):
        assert read((tmp_path / file).read_bytes()) == read((HERE / name / file).read_bytes())


def test_a_cache_opens_with_its_actions():
    footage = open_footage(HERE / "cache.h5")
    assert np.array_equal(footage[:], EXPECTED["cache/frames"])
    assert np.array_equal(footage.actions, EXPECTED["cache/actions"])
    assert (footage.cuts, footage.fps) == (EXPECTED["cache/cuts"].tolist(), 15)
    assert footage.action_names[:3] == ("none", "left", "right")


def test_a_stopped_run_is_finished_with_the_tokenizer_that_it_had_trained(cli, tmp_path):
    run = shutil.copytree(HERE / "stopped", tmp_path / "run")
    words = ["train", HERE / "cache.h5", "--from", HERE / "album", "--out", run, "--steps", 40]
    assert cli(*words, "--resume").code == 0
    saved = load_file(HERE / "stopped/checkpoints/tokenizer.safetensors")
    weights = load_file(run / "model.safetensors")
    trained = {name[6:]: value for name, value in saved.items() if name.startswith("model/")}
    assert trained and all(weights[f"tokenizer.{n}"].equal(w.half()) for n, w in trained.items())
    assert World.from_pretrained(run).rollout(EXPECTED["cache/frames"][:4], ["left"]).any()
