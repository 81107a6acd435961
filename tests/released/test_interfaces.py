"""Calls each interface released with c86d3bc as a user's program would. Only ever add to this.

The endpoints and the /play routes need a server: see tests/ui/test_released.py.
"""

import argparse
import importlib
from pathlib import Path

import numpy as np
import pytest
import torch

import cli as command_line
from tests.released.test_stored import HERE

CACHE, WORLD = HERE / "cache.h5", HERE / "album"
FLAGS = {
    "serve": "",
    "import": "--size --fit --crop --every --fps --start --end",
    "info": "",
    "reconstruct": "--world --frames --fps --seed --out",
    "rollout": "--world --frames --fps --seed --out --actions",
    "train": "--out --minutes --steps --from --resume --no-labels --size --fps --ratios --seed",
    "retrain": "--out",
    "eval": "--world",
    "record": "--frames --seed --driver",
    "push": "--folder --private --dry-run",
    "deploy": "--hardware --private --dry-run",
}
NAMES = {
    "datasets": "open_footage import_footage Footage",
    "datasets.cache": "Facts CacheWriter write_cache FORMAT_VERSION",
    "datasets.clips": "Clips",
    "datasets.data_utils": "load_data_and_data_loaders visualize_reconstruction readable_timestamp",
    "datasets.pairs": "FramePairs",
    "datasets.sampler": "BucketSampler",
    "datasets.shipped": "pack unpack",
    "datasets.simulators.paddles": "Paddles",
    "datasets.simulators.racer": "Racer",
    "datasets.tokens": "Shot TokenFolder write_shot",
    "datasets.windows": "Windows SideBySide collate",
    "models": "World Dream",
    "models.environment": "DreamEnvironment",
    "models.storage": "read_config",
    "utils.axes": "remove_dim split_dim expand_new_dim",
    "utils.edges": "edges outside_edges edge_change",
    "utils.environment": "Step Environment Driver episodes held_keys",
    "utils.errors": "WorldletError quoted cause whole_number",
}


@pytest.mark.parametrize("module", NAMES)
def test_each_name_can_be_imported(module):
    assert set(NAMES[module].split()) <= set(dir(importlib.import_module(module)))


def test_each_command_has_its_flags():
    actions = command_line.build_parser()._actions
    commands = next(a for a in actions if isinstance(a, argparse._SubParsersAction)).choices
    for command, flags in FLAGS.items():
        assert {"--json", *flags.split()} <= commands[command]._option_string_actions.keys()


def test_the_commands_answer_with_the_fields_that_they_had(cli, tmp_path):
    def fields(*words):
        return cli(*words, "--json").json.keys()

    recorded, world = tmp_path / "paddles.h5", tmp_path / "world"
    played = fields("record", "paddles", recorded, "--frames", 120, "--driver", "autopilot")
    assert played >= {"game", "out", "frames", "episodes", "score"}
    small = tmp_path / "small.h5"
    assert fields("import", recorded, small, "--size", 16) >= {"out", "width", "height", "frozen"}
    trained = fields("train", small, "--out", world, "--steps", 3, "--seed", 1)
    assert trained >= {"actions", "steps", "hardware", "waiting_for_data", "scores", "out"}
    assert fields("info", world) >= {"name", "actions", "fps", "bits_per_token", "parameters"}
    both = {"psnr", "baseline_psnr", "stride", "fps", "world", "device", "notes", "held_out"}
    assert fields("reconstruct", small, "--world", world, "--out", tmp_path / "a.png") >= both
    assert fields("rollout", small, "--world", world, "--out", tmp_path / "a.gif") >= both
    scores = {"reconstruction", "prediction", "control", "edge_ratio", "drift", "inferred_actions"}
    assert fields("eval", small, "--world", world) >= scores
    assert fields("push", world, "me/worlds", "--dry-run") >= {"url", "files", "dry_run"}


@pytest.mark.parametrize(
    ("source", "bits", "levels"), [(WORLD, 16, 4), ("paddles", 52, 6)], ids=["stored", "shipped"]
)
def test_a_world_and_its_dreams(source, bits, levels, tmp_path):
    from datasets import open_footage
    from models import Dream, World
    from models.environment import DreamEnvironment
    from models.storage import read_config
    from utils.errors import WorldletError

    world = World.from_pretrained(source, device="cpu")
    context, side = world.fit(open_footage(CACHE)[:4]), world.frame_size
    assert (world.context_length, world.patch_size, world.fps, world.playable) == (4, 4, 15, True)
    assert world.keys.keys() == set(world.actions) and world.bits_per_token == bits
    assert world.starts.shape[1:] == context.shape == (4, side, side, 3)
    tokens = world.encode(context)
    assert (tokens.dtype, tokens.shape) == (np.int64, (4, side // 4, side // 4))
    assert world.decode(tokens).shape == context.shape
    past = world.infer_actions(context)
    dream = world.start(context, past_actions=past, seed=2)
    assert isinstance(world, World) and isinstance(dream, Dream)
    frames = world.rollout(context, [world.actions[1], 0], seed=2, temperature=0.5)
    assert np.array_equal(frames, [dream.step(1, temperature=0.5), dream.step(0, temperature=0.5)])
    assert world.rollout(np.stack([context] * 2), [0]).shape == (2, 1, side, side, 3)
    assert world.rollout(context[:1, :20, :36], [0]).shape == (1, 20, 36, 3)
    with pytest.raises(WorldletError) as refusal:
        dream.step("no such action")
    assert isinstance(refusal.value, ValueError)

    environment = DreamEnvironment(world, context, past, seed=2)
    environment.temperature = 0.5
    assert np.array_equal(environment.reset(), context[-1])
    frame, _reward, cut = environment.step(1)
    assert np.array_equal(frame, frames[0]) and not cut

    world.save(tmp_path)
    config = read_config(Path(tmp_path))
    assert (list(config.actions), config.fps, config.codes) == (world.actions, 15, None)
    assert config.frame_shapes == ((side, side),) and config.trained_on[0].game
    assert 0 <= config.temperature <= 2 and config.tokenizer.levels == levels


def test_footage_and_its_loaders(tmp_path):
    from datasets import Footage, import_footage, open_footage
    from datasets.cache import Facts, write_cache
    from datasets.clips import Clips
    from datasets.pairs import FramePairs
    from datasets.shipped import pack, unpack

    footage = open_footage(CACHE)
    assert isinstance(footage, Footage) and (len(footage), footage.fps) == (200, 15)
    assert len(import_footage(CACHE, tmp_path / "half.h5", every=2, size=32)) == 100
    assert open_footage(CACHE, size=32, start=10, end=50)[:].shape == (40, 32, 32, 3)
    assert Clips(footage, num_frames=4)[0][0].shape == (4, 3, 16, 16)
    earlier, later = FramePairs(footage, pairs=2, gap=(1, 4), size=16, area=(0.5, 1), flip=0.5)[0]
    assert earlier.shape == later.shape == (2, 3, 16, 16)

    facts = Facts(10, [5], [], np.zeros(9, int), ("none",), "mine")
    with write_cache(tmp_path / "mine.h5", facts) as cache:
        for frame in footage[:10]:
            cache.add(frame)
    pack(open_footage(tmp_path / "mine.h5"), tmp_path / "mine.mp4", crf=7, parts=2)
    unpack(tmp_path / "mine.mp4", tmp_path / "again.h5")
    again = open_footage(tmp_path / "again.h5")
    assert (len(again), again.fps, again.cuts, again.action_names) == (10, 10, [5], ("none",))


def test_the_token_cache_of_a_stopped_run_gives_batches():
    from datasets.sampler import BucketSampler
    from datasets.tokens import TokenFolder
    from datasets.windows import SideBySide, Windows, collate

    folder = TokenFolder(next(HERE.glob("stopped/tokens/*/0")))
    windows = Windows([folder], length=3, history=(2, 1), anchor=True, second=True, seed=1)
    streams = SideBySide({"one": windows, "other": Windows([folder], length=2, pad=False)})
    sampler = BucketSampler(streams.shapes, streams.sources, 4, rank=1, world_size=2)
    batch = collate([streams[key] for key in next(iter(sampler))])
    assert batch["one"]["history_0"]["digits"].shape == (4, 2, 8, 4, 4)
    assert batch["other"]["target"]["digits"].dtype == torch.uint8


@pytest.mark.parametrize(
    ("game", "checksum"), [("paddles", (10972723378, -5.75)), ("racer", (24338635484, 0.25))]
)
def test_the_games_have_the_rules_and_pictures_that_they_had(game, checksum):
    from datasets.simulators.paddles import Paddles
    from datasets.simulators.racer import Racer
    from utils.environment import episodes, held_keys

    play, keys = (
        episodes({"paddles": Paddles, "racer": Racer}[game](3), 80),
        held_keys((1, 1, 1), 3),
    )
    steps = [next(play), *(play.send(next(keys)) for _ in range(200))]
    pixels = sum(int(step.frame.sum()) * (n + 1) for n, step in enumerate(steps))
    assert (pixels, round(sum(step.reward for step in steps), 2)) == checksum
