"""Made the files beside it. It runs only with the release that it records, c86d3bc:

    git worktree add ../released c86d3bc
    cd ../released && PYTHONPATH=. python ../main/tests/released/make.py

Those files are never made again: they stand for what users have stored.
"""

import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import torch

import cli
from datasets import import_footage, open_footage
from models import World
from models.config import WorldConfig
from models.dynamics import Dynamics, DynamicsConfig
from models.tokenizer import TokenizerConfig
from ui.make.adapt import write_zip

HERE, SCRATCH = Path(__file__).parent, Path(tempfile.mkdtemp())
SHIPPED = ("base", "coinrun", "crafter", "freedoom", "paddles", "racer")


def narrow_world(name, game, digits, levels, *words):
    tokenizer, dynamics = TokenizerConfig(digits, levels, 12, 1, 1), DynamicsConfig(12, 1, 1, 1)
    World(WorldConfig(("none",), tokenizer=tokenizer, dynamics=dynamics)).save(SCRATCH / "start")
    footage = import_footage(game, SCRATCH / f"{game}.h5", size=48, end=400).path
    start, out = str(SCRATCH / "start"), SCRATCH / name
    words = ["train", str(footage), "--from", start, "--out", str(out), "--steps", "240", *words]
    assert cli.main(words) == 0
    World.from_pretrained(out).save(HERE / name)
    return HERE / name, open_footage(footage)[380:384]


def stopped_run():
    """As Ctrl-C leaves it during the last stage."""
    loss, calls = Dynamics.loss, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return loss(*arguments)

    Dynamics.loss = interrupted
    words = ["train", HERE / "cache.h5", "--from", HERE / "album", "--out", HERE / "stopped"]
    assert cli.main([*map(str, words), "--steps", "40"]) == 130


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cases = {
        "album": narrow_world("album", "coinrun", 8, 4),
        "lane": narrow_world("lane", "paddles", 8, 4, "--no-labels"),
        "wide": narrow_world("wide", "coinrun", 16, 8, "--no-labels"),
    }
    for name in SHIPPED:
        cases[name] = name, open_footage("coinrun" if name == "base" else name)[9100:9104]
    expected = {}
    for name, (source, context) in cases.items():
        world = World.from_pretrained(source)
        actions = np.array([1, 1, 2, 2, 0, 1]) % len(world.actions)
        expected |= {
            f"{name}/context": context,
            f"{name}/tokens": world.encode(context),
            f"{name}/decoded": world.decode(world.encode(context[-1:])),
            f"{name}/inferred": world.infer_actions(context),
            f"{name}/actions": actions,
            f"{name}/frames": world.rollout(context, actions, seed=1),
        }
    write_zip(HERE / "lane", HERE / "lane.zip")
    cache = import_footage("coinrun", HERE / "cache.h5", size=16, end=200)
    expected |= {"cache/frames": cache[:], "cache/actions": cache.actions, "cache/cuts": cache.cuts}
    np.savez_compressed(HERE / "expected.npz", **expected)
    stopped_run()
    shutil.rmtree(SCRATCH)
