import json
import shutil
import zipfile

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from models import World
from tests.rigs.footage import episode, scrolling
from tests.rigs.worlds import released_folder
from utils.errors import WorldletError

KEYS = ["right", "right-jump", "left", "none"]


@pytest.fixture
def clip(coinrun):
    return coinrun[coinrun.clip_starts(coinrun.held_out, 8)[40] + np.arange(8)]


def test_the_promised_attributes_are_there(coinrun_world, base_world, coinrun):
    world = coinrun_world
    assert (world.fps, world.frame_size, world.patch_size, world.bits_per_token) == (15, 64, 4, 16)
    assert world.playable and world.actions == list(coinrun.action_names)
    assert (base_world.fps, base_world.bits_per_token) == (None, 48)
    assert len(coinrun.actions) == len(coinrun) - 1


@pytest.mark.parametrize("name", ["coinrun", "base"])
def test_any_multiple_of_the_patch_works_with_or_without_a_batch(name):
    world, frames = World.from_pretrained(name), np.stack(list(scrolling(5, 20, 36)))
    tokens = world.encode(frames)
    assert (tokens.shape, tokens.dtype) == ((5, 5, 9), np.int64)
    assert world.decode(np.stack([tokens] * 2)).shape == (2, *frames.shape)
    assert world.infer_actions(frames).shape == (4,) and world.infer_actions(frames[:1]).shape == (
        0,
    )
    assert world.infer_actions(np.stack([frames] * 2)).shape == (2, 4)
    assert world.rollout(np.stack([frames] * 2), [[0, 1, 2], [2, 1, 0]]).shape == (2, 3, 20, 36, 3)


def test_a_rollout_is_a_loop_over_steps_and_each_dream_owns_its_randomness(coinrun_world, clip):
    whole = coinrun_world.rollout(clip, KEYS, seed=3)
    dream, other = coinrun_world.start(clip, seed=3), coinrun_world.start(clip, seed=4)
    steps = [(dream.step(coinrun_world.actions.index(key)), other.step(key)) for key in KEYS]
    assert np.array_equal(whole, [mine for mine, _ in steps])
    assert not np.array_equal(whole, [theirs for _, theirs in steps])


def test_a_short_context_is_filled_up_and_of_a_long_one_the_end_is_used(coinrun_world, clip):
    def dreamed(context, **options):
        return coinrun_world.rollout(context, KEYS[:2], **options)

    assert np.array_equal(dreamed(clip[:2]), dreamed(clip[[0, 0, 0, 1]]))
    assert np.array_equal(dreamed(clip[0]), dreamed(clip[:1], past_actions=[]))
    assert np.array_equal(
        dreamed(clip, past_actions=[0] * 4 + KEYS[:3]), dreamed(clip[4:], past_actions=KEYS[:3])
    )
    assert np.array_equal(
        dreamed(clip[4:]), dreamed(clip[4:], past_actions=coinrun_world.infer_actions(clip[4:]))
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda world, clip: world.encode(clip / 255), "uint8"),
        (lambda world, clip: world.encode(clip[:, :30]), "64×30"),
        (lambda world, clip: world.decode(np.full((1, 4, 4), 2**16)), "0 to 65535"),
        (lambda world, clip: world.start(clip[:0]), r"\[0, 64, 64, 3\]"),
        (lambda world, clip: world.start(clip, past_actions=[0]), "7 past actions"),
        (lambda world, clip: world.start(clip).step("fly"), "'fly'.*left, right"),
        (lambda world, clip: world.start(clip).step(-1), "-1"),
        (lambda world, clip: world.start(clip).step(0, temperature=-1), "temperature"),
        (lambda world, clip: world.rollout(clip, []), "at least one"),
    ],
)
def test_a_wrong_argument_is_named(coinrun_world, clip, call, cause):
    with pytest.raises(WorldletError, match=cause):
        call(coinrun_world, clip)


def test_a_world_opens_from_a_folder_a_zip_and_the_hub(base_world, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base_world.save("coinrun")
    shutil.make_archive("mine", "zip", base_dir="coinrun")
    hub.files |= {("me/world", file.name): file for file in (tmp_path / "coinrun").iterdir()}
    frames = episode(1)[:4]
    for source in ("./coinrun", tmp_path / "coinrun", "mine.zip", "me/world"):
        assert np.array_equal(
            World.from_pretrained(source).rollout(frames, [2]), base_world.rollout(frames, [2])
        )
    assert World.from_pretrained("builtin:coinrun").bits_per_token == 16
    with pytest.raises(WorldletError, match=r"\./coinrun for yours, or builtin:coinrun"):
        World.from_pretrained("coinrun")
    with pytest.raises(WorldletError, match="Unknown world 'nowhere'"):
        World.from_pretrained("nowhere")


def _config(**changes):
    def change(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return change


def _weights(edit):
    def change(folder):
        weights = {
            name: value.clone() for name, value in load_file(folder / "model.safetensors").items()
        }
        edit(weights)
        save_file(weights, folder / "model.safetensors")

    return change


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "no model.safetensors"),
        (
            lambda folder: (folder / "model.safetensors").write_bytes(b"\x80\4pickle"),
            "damaged model",
        ),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged config"),
        (lambda folder: (folder / "config.json").write_text("[]"), "malformed"),
        (_config(format_version=99), "format version 99"),
        (_config(dynamics={"width": 10**9}), "width must be"),
        (_config(dynamics={"width": 1024, "fine_blocks": 64}), "do not fit"),
        (_config(tokenizer={"digits": 40, "levels": 8}), "53 bits"),
        (_config(frame_shapes=[[64, 10**6]]), "side"),
        (_weights(lambda weights: weights.pop("dynamics.stem.bias")), "dynamics.stem.bias"),
        (_weights(lambda weights: weights["dynamics.stem.bias"].fill_(float("nan"))), "NaN"),
    ],
)
def test_a_spoilt_world_is_refused_by_name(tmp_path, spoil, cause):
    spoil(shutil.copytree(released_folder("coinrun"), tmp_path / "mine"))
    with pytest.raises(WorldletError, match=f"mine.*{cause}"):
        World.from_pretrained(tmp_path / "mine")


def test_a_zip_that_unpacks_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", b" " * 2**21)
    with pytest.raises(WorldletError, match="over the limit"):
        World.from_pretrained(tmp_path / "bomb.zip")


def test_a_source_that_was_edited_by_hand_keeps_its_name(format_1_world, tmp_path):
    format_1_world.save(tmp_path)
    _config(trained_on=[{"name": "play.mp4", "game": None, "note": "mine"}])(tmp_path)
    (source,) = World.from_pretrained(tmp_path).config.trained_on
    assert (source.name, source.game) == ("play.mp4", "")
