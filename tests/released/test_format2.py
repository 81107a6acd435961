"""What users stored with e85b4f1 opens, whole, and gives what it gave. See format2/make.py."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file

from datasets import open_footage
from datasets.catalog import BUILT_IN
from models import World
from models.autopilot import Autopilot
from tests.rigs.worlds import RELEASED, released_folder
from training.checkpoint import weights_checksum
from training.folder import _REPLACED
from utils.errors import WorldletError
from utils.frames import psnr

HERE = RELEASED / "format2"
EXPECTED = np.load(HERE / "expected.npz")
SHIPPED = ["base-2", "bricks", "coinrun", "freedoom-2", "paddles", "racer"]
NARROW = ["camera", "painter", "finished"]
COMMANDS = {
    "in-tokenizer": ["scored.h5"],
    "in-actions": ["scrolling.h5"],
    "in-dynamics": ["scrolling.h5"],
    "without-keys": ["scored.h5", "--no-labels"],
    "finished": ["scored.h5"],
}


def assert_gives_what_it_gave(world, name):
    """Another CPU rounds otherwise, which may tip a digit here and there."""
    was = {key.partition("/")[2]: EXPECTED[key] for key in EXPECTED if key.startswith(f"{name}/")}
    assert world.format_version == 2
    assert (world.encode(was["context"]) == was["tokens"]).mean() > 0.99
    assert np.abs(world.decode(was["tokens"][-1:]) - was["decoded"].astype(int)).max() <= 1
    assert np.array_equal(world.infer_actions(was["context"]), was["inferred"])
    dream = world.start(was["context"], seed=1)
    steps = [(dream.step(a), dream.reward, dream.ended, dream.sources()) for a in was["actions"]]
    frames, rewards, ends, sources = map(np.array, zip(*steps, strict=True))
    assert psnr(frames, was["frames"]) > 50 and (sources == was["sources"]).mean() > 0.995
    assert np.array_equal(rewards, was["rewards"]) and np.array_equal(ends, was["ends"])


@pytest.fixture
def resume(cli, tmp_path, narrow):
    def run(name, steps=40):
        folder, (footage, *more) = shutil.copytree(HERE / name, tmp_path / name), COMMANDS[name]
        words = "--out", folder, "--steps", steps, "--batch", 2, "--resume"
        said = cli("train", HERE / footage, *more, *words)
        assert said.code == 0, said.err
        return World.from_pretrained(folder), said

    return run


@pytest.mark.parametrize("name", SHIPPED + NARROW)
def test_a_world_gives_the_tokens_and_frames_that_it_gave(name):
    assert_gives_what_it_gave(World.from_pretrained(released_folder(name, 2)), name)


@pytest.mark.parametrize("name", NARROW)
def test_a_world_is_saved_again_as_it_was(name, tmp_path):
    World.from_pretrained(HERE / name).save(tmp_path)
    for file, read in (("config.json", json.loads), ("model.safetensors", bytes)):
        assert read((tmp_path / file).read_bytes()) == read((HERE / name / file).read_bytes())


def test_a_key_that_a_user_added_is_harmless_and_a_misspelt_one_is_named(tmp_path):
    file = shutil.copytree(HERE / "camera", tmp_path / "mine") / "config.json"
    file.write_text(file.read_text().replace('"fps"', '"note": "mine", "fps"'))
    assert_gives_what_it_gave(World.from_pretrained(file.parent), "camera")
    file.write_text(file.read_text().replace("temperature", "temprature"))
    with pytest.raises(WorldletError, match=r"'temprature'.*temperature"):
        World.from_pretrained(file.parent)


def test_an_agent_plays_as_it_played():
    agent = Autopilot.from_folder(HERE / "agent", ["none", "up", "down"], seed=1)
    played = [agent(frame) for frame in open_footage("paddles")[9000:9200]]
    assert played == EXPECTED["agent/actions"].tolist()
    assert np.allclose(agent._memory.numpy(), EXPECTED["agent/hidden"], atol=1e-4)


@pytest.mark.parametrize("name", ["in-dynamics", "without-keys"])
def test_a_run_that_was_stopped_in_its_dynamics_becomes_the_world_that_it_was(resume, name):
    assert_gives_what_it_gave(resume(name)[0], name)


def test_a_run_that_was_stopped_before_its_dynamics_keeps_its_camera_and_its_inverse_model(resume):
    world, saved = (
        resume("in-actions")[0],
        load_file(HERE / "in-actions/checkpoints/actions.safetensors"),
    )
    for number, part in enumerate((world.networks.dynamics.camera, world.networks.key_reader)):
        for name, weight in part.state_dict().items():
            assert weight.half().equal(saved[f"model/{number}.{name}"].half())


def test_a_run_that_was_stopped_in_its_tokenizer_goes_on_from_that(resume):
    world, context = resume("in-tokenizer")[0], EXPECTED["in-tokenizer/context"]
    saved = load_file(HERE / "in-tokenizer/checkpoints/tokenizer.safetensors")
    moved = world.networks.tokenizer.decoder[0].weight - saved["model/decoder.0.weight"]
    assert (world.format_version, world.bits_per_token) == (3, 16) and 0 < moved.abs().max() < 0.03
    before = psnr(EXPECTED["in-tokenizer/decoded"], context[-1:])
    assert psnr(world.decode(world.encode(context[-1:])), context[-1:]) > before


def test_a_finished_run_is_left_as_it_is(resume):
    assert_gives_what_it_gave(resume("finished")[0], "finished")


def test_from_keeps_the_tokenizer_and_the_actions_and_says_so(cli, tmp_path, narrow):
    words = "--from", HERE / "finished", "--stage", "dynamics", "--steps", 3, "--out", tmp_path
    said = cli("train", HERE / "scored.h5", *words)
    old, new = map(World.from_pretrained, (HERE / "finished", tmp_path))
    assert "only its tokenizer and its actions are kept" in said.err
    assert (new.format_version, new.actions) == (3, old.actions)
    assert np.array_equal(*(w.encode_digits(EXPECTED["finished/context"]) for w in (old, new)))


@pytest.fixture
def resume_from(cli, tmp_path):
    """The run that was stopped in its tokenizer, as if it had started from the world `then`."""

    def run(then, now, checkpoints=True, stage=None):
        left_out = [] if checkpoints else ["checkpoints"]
        folder = shutil.copytree(
            HERE / "in-tokenizer", tmp_path / "run", ignore=lambda *_: left_out
        )
        state = json.loads((folder / "run.json").read_text())
        checksum = weights_checksum(World.from_pretrained(then).networks)
        state["asked"] |= {"start": checksum, "stage": stage}
        (folder / "run.json").write_text(json.dumps(state))
        words = "--out", folder, "--steps", 40, "--batch", 2, "--resume", "--from", now
        return cli("train", HERE / "scored.h5", *words, *(("--stage", stage) if stage else ()))

    return run


@pytest.mark.parametrize(("name", "bits"), [("base-2", 52), ("paddles", 16)])
def test_a_run_from_a_shipped_world_goes_on_though_that_was_replaced(
    resume_from, tmp_path, name, bits
):
    said = resume_from(released_folder(name, 2), name, checkpoints=name == "paddles")
    assert said.code == 0 and World.from_pretrained(tmp_path / "run").bits_per_token == bits


@pytest.mark.parametrize(
    ("then", "now", "stage", "cause"),
    [
        ("camera", "base-2", None, "another --from"),
        ("base-2", "miner", None, "another --from"),
        ("paddles", "paddles", "dynamics", "tokens of an earlier paddles"),
    ],
)
def test_but_not_from_a_world_whose_tokens_would_be_others(resume_from, then, now, stage, cause):
    assert cause in resume_from(HERE / then, now, stage=stage).refusal


def test_every_world_that_was_replaced_is_known_as_a_start():
    worlds = [World.from_pretrained(each) for each in HERE.iterdir() if each.name in BUILT_IN]
    assert worlds and all(_REPLACED[weights_checksum(w.networks)] == w.name for w in worlds)
