"""Made the files beside it. It runs only with the release that it records, e85b4f1:

    git worktree add ../released e85b4f1
    cd ../released && PYTHONPATH=. python ../main/tests/released/format2/make.py

Those files are never made again: they stand for what users have stored.
"""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import torch

import cli
from datasets import import_footage, open_footage
from models import World
from models.policy import Autopilot
from tests.rigs.worlds import narrow_small_models, random_world
from training import train
from training.loop import fit
from workflows.record import record

HERE, SCRATCH = Path(__file__).parent.resolve(), Path(tempfile.mkdtemp())
SHIPPED = {"base-2": "coinrun", "freedoom-2": "freedoom"}
SHIPPED |= {name: name for name in ("bricks", "coinrun", "paddles", "racer")}
# A run's name, the stage in which it is stopped, and its command.
RUNS = {
    "in-tokenizer": ("tokenizer", "scored.h5"),
    "in-actions": ("actions", "scrolling.h5"),
    "in-dynamics": ("dynamics", "scrolling.h5 --painter"),
    "without-keys": ("dynamics", "scored.h5 --no-labels --texture --futures 1"),
    "finished": (None, "scored.h5"),
}


def run(name, stop_in, words):
    """As Ctrl-C leaves it. Returns the world as it then was."""
    worlds, trains = [], train.Run.train

    def noted(self, world, data):
        worlds.append(world)
        return trains(self, world, data)

    def interrupted(stage, *arguments, report, **options):
        def stopping(doing, share):
            if stage.name == stop_in and share >= 0.5:
                signal.raise_signal(signal.SIGINT)

        return fit(stage, *arguments, report=stopping, **options)

    train.fit, train.Run.train = interrupted, noted
    code = cli.main(["train", *words.split(), "--out", name, "--steps", "40", "--batch", "2"])
    train.Run.train = trains
    assert code == (130 if stop_in else 0)
    for picture in ("sample.png", "reconstruction.png", "rollout.gif", "losses.svg"):
        (HERE / name / picture).unlink(missing_ok=True)
    worlds[0].networks.half().float()
    return worlds[0]


def golden(name, world, context):
    actions = np.array([1, 1, 2, 2, 0, 1]) % len(world.actions)
    dream = world.start(context, seed=1)
    steps = [(dream.step(action), dream.reward, dream.ended, dream.sources()) for action in actions]
    arrays = dict(zip(("frames", "rewards", "ends", "sources"), map(np.array, zip(*steps))))
    arrays |= {
        "context": context,
        "tokens": world.encode(context),
        "decoded": world.decode(world.encode(context[-1:])),
        "inferred": world.infer_actions(context),
        "actions": actions,
    }
    return {f"{name}/{key}": array for key, array in arrays.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.chdir(HERE)
    narrow_small_models()
    expected = {}
    for name, game in SHIPPED.items():
        expected |= golden(name, World.from_pretrained(name), open_footage(game)[9100:9104])
    small = import_footage("coinrun", SCRATCH / "small.h5", size=32, start=9100, end=9104)[:]
    for kind in ("camera", "painter"):  # parts as no shipped world has them
        random_world(kind).save(HERE / kind)
        expected |= golden(kind, World.from_pretrained(HERE / kind), small)
    import_footage("coinrun", "scrolling.h5", size=32, start=9000, end=9120)
    record("paddles", Path("scored.h5"), frames=200, size=16, seed=1)
    for name, (stop_in, words) in RUNS.items():
        context = open_footage(words.split()[0])[-4:]
        expected |= golden(name, run(name, stop_in, words), context)
    assert cli.main(["agent", "paddles", "--out", "agent", "--minutes", "0.2"]) == 0
    frames = open_footage("paddles")[9000:9200]
    agent = Autopilot.from_folder(HERE / "agent", ["none", "up", "down"], seed=1)
    expected["agent/actions"] = np.array([agent(frame) for frame in frames])
    expected["agent/hidden"] = agent._hidden.numpy()
    np.savez_compressed(HERE / "expected.npz", **expected)
    shutil.rmtree(SCRATCH)
