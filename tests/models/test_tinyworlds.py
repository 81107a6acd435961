import os

import numpy as np
import pytest
import torch

from models import World
from models.readers.tinyworlds.parts import unpack
from models.tokenizer import FSQ
from tests.rigs.devices import OneDevice
from tests.rigs.tinyworlds import write_checkpoints
from ui.play.session import Play
from utils.errors import WorldletError
from utils.pixels import to_floats

FRAMES = np.random.default_rng(0).integers(0, 256, (11, 16, 16, 3), np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoints(tmp_path_factory.mktemp("tinyworlds"))


@pytest.mark.parametrize("layout", ["files", "folders"])
@torch.inference_mode()
def test_every_array_that_tinyworlds_computed_is_matched(tinyworlds_samples, layout):
    expected = dict(np.load(tinyworlds_samples / "expected.npz"))
    world, frames = World.from_pretrained(tinyworlds_samples / layout), expected.pop("frames")
    parts, pixels, tokens = world.parts, to_floats(frames[None]), world.encode(frames)
    values = unpack(world.fsq, torch.from_numpy(tokens[None]))
    actions = torch.from_numpy(expected.pop("dynamics_actions"))[None]
    past, masked = parts.dynamics.remember(values[:, :5], actions), parts.dynamics.mask_token
    found = {
        "encoder_output": parts.tokenizer.latents(pixels),
        "tokens": tokens,
        "reconstruction": parts.tokenizer.decode(values),
        "action_encoder_output": parts.actions.latents(pixels),
        "action_ids": world.infer_actions(frames),
        "dynamics_logits": parts.dynamics.output_mlp(
            parts.dynamics.features(past, masked.expand_as(values[:, :1]), actions)
        ),
    }
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert np.abs(np.asarray(found[name]).reshape(array.shape) - array).max() <= 1e-4, name


@pytest.mark.parametrize("clip", [2, 4])
@torch.inference_mode()
def test_keeping_the_contexts_work_changes_no_logit_and_no_frame(tmp_path, clip):
    world = World.from_pretrained(write_checkpoints(tmp_path, clip=clip))
    dynamics, values = world.parts.dynamics, torch.randn(2, clip, 4, 4, 3)
    context, frame, actions = values[:, :-1], values[:, -1:], torch.randint(4, (2, clip - 1))
    kept = dynamics.features(dynamics.remember(context, actions), frame, actions)
    plain = dynamics.plain_features(context, frame, actions)
    assert torch.allclose(*map(dynamics.output_mlp, (kept, plain)), atol=1e-4)
    quick, plain = world.start(FRAMES), world.start(FRAMES)
    plain.plain = True
    assert all(np.array_equal(quick.step(action), plain.step(action)) for action in (1, "code3"))


def test_both_layouts_give_the_same_world_and_the_highest_step_is_taken(folder, tmp_path):
    for step in (9, 10):
        write_checkpoints(tmp_path / "runs" / str(step), layout="folders", step=step)
    dreams = [World.from_pretrained(place).rollout(FRAMES, [0, 1]) for place in (folder, tmp_path)]
    assert np.array_equal(*dreams)


def test_long_footage_goes_through_in_clips_and_may_be_batched(folder):
    world = World.from_pretrained(folder)
    tokens = world.encode(FRAMES)
    assert np.array_equal(tokens[4:8], world.encode(FRAMES[4:8]))
    assert np.array_equal(world.encode(np.stack([FRAMES, FRAMES]))[1], tokens)
    assert np.array_equal(world.encode(FRAMES[0]), tokens[0])
    assert world.decode(tokens).shape == FRAMES.shape
    assert np.array_equal(world.infer_actions(FRAMES)[3:6], world.infer_actions(FRAMES[3:7]))
    assert world.infer_actions(FRAMES).shape == (10,)


def test_no_tensor_is_left_on_the_cpu(folder):
    world = World.from_pretrained(folder, device="meta")
    with OneDevice():
        assert world.rollout(FRAMES, [0]).shape == (1, 16, 16, 3)


def test_it_is_scored_with_a_warning_and_neither_played_nor_trained(cli, folder, tmp_path):
    said = cli("eval", "paddles", "--world", folder)
    assert said.code == 0 and "may have trained on these frames" in said.out
    assert cli("info", folder, "--json").json["bits_per_token"] == 6
    refusal = cli("train", "paddles", "--from", folder, "--out", tmp_path / "out").refusal
    assert f"{folder.name} is a TinyWorlds world" in refusal
    with pytest.raises(WorldletError, match="not be played"):
        Play(World.from_pretrained(folder))


def test_a_tokenizer_alone_reconstructs_and_says_what_a_rollout_lacks(cli, folder, tmp_path):
    (alone,) = folder.glob("*video_tokenizer*")
    assert cli("reconstruct", "paddles", "--world", alone, "--out", tmp_path / "a.png").code == 0
    refusal = cli("rollout", "paddles", "--world", alone, "--out", tmp_path / "a.gif").refusal
    assert "no latent_actions and no dynamics" in refusal
    with pytest.raises(WorldletError, match="no video_tokenizer"):
        World.from_pretrained(next(folder.glob("*dynamics*")))


@pytest.mark.parametrize("layout", ["files", "folders"])
def test_a_checkpoint_that_would_run_code_is_refused_and_runs_none(tmp_path, layout):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    write_checkpoints(tmp_path, layout=layout, change=lambda _, __, config: config.update(x=Trap()))
    with pytest.raises(WorldletError, match=r"would run code \(\w+.mkdir\)"):
        World.from_pretrained(tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("weights", "config", "cause"),
    [
        ({"transformer.blocks.0.ffn.router.weight": torch.ones(1)}, {}, "mixture of experts"),
        ({"output_mlp.bias": torch.ones(7)}, {}, "output_mlp.bias.*wrong shape"),
        ({"latent_embed.weight": torch.ones(7)}, {}, "wrong shape"),
        ({}, {"frame_size": 32}, "frame size is 16 and 32"),
        ({}, {"num_heads": 5}, "24 channels among 5 heads"),
        ({}, {"context_length": 10**9}, "context_length"),
    ],
)
def test_a_spoiled_part_is_refused_with_the_cause(tmp_path, weights, config, cause):
    def change(part, its_weights, its_config):
        if part == "dynamics":
            its_weights.update(weights), its_config.update(config)

    with pytest.raises(WorldletError, match=cause):
        World.from_pretrained(write_checkpoints(tmp_path, change=change))


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"fsq": FSQ(3, 5)}, "levels"), ({"action_digits": 3}, "number of actions")],
)
def test_parts_of_different_worlds_are_refused(tmp_path, other, cause):
    write_checkpoints(tmp_path)
    (dynamics,) = write_checkpoints(tmp_path / "other", step=5, **other).glob("*dynamics*")
    dynamics.rename(tmp_path / "dynamics_step_99.pth")
    with pytest.raises(WorldletError, match=f"do not fit each other: the {cause}"):
        World.from_pretrained(tmp_path)
    (tmp_path / "dynamics_step_99.pth").write_bytes(b"PK\3\4 and no more")
    with pytest.raises(WorldletError, match=r"dynamics_step_99\.pth cannot be read"):
        World.from_pretrained(tmp_path)
