"""A minute of training on the CPU, on five minutes of a game that `base` never saw."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.report import Options, Row
from datasets import Footage, open_footage
from evaluation.evaluate import evaluate
from models import World
from training.settings import Settings
from ui.make.adapt import EFFORT, Adaptation, headline
from ui.make.training import train_apart
from workflows.record import record
from workflows.train import train

FRAMES, SECONDS = 5 * 60 * 15, 60
SEEDS = (0, 1, 2)  # a held-out tenth has only a few levels, and they differ in how hard they are


def recording(game: str, options: Options, seed: int = 0) -> Footage:
    path = options.out / f"{game}-{seed}.h5"
    if not path.exists():
        record(game, path, frames=FRAMES, seed=seed)
    return open_footage(path)


def adapt(footage: Footage, start: World, out: Path, seconds: float) -> dict[str, Any]:
    """As Your game does on a CPU."""
    return Adaptation(footage, start, out, seconds=seconds).finish(lambda t, _: train_apart(t))


def measure(options: Options) -> Iterator[Row]:
    base = World.from_pretrained("base")
    for seed in SEEDS:
        footage = recording("jumper", options, seed)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            summary = adapt(footage, base, folder / "a", SECONDS)
            train([footage.path], folder / "b", Settings(SECONDS / 60, labels=False, scored=False))
            fresh = headline(evaluate(World.from_pretrained(folder / "b"), footage, EFFORT))
        for figure, key in (("reconstruction", "psnr"), ("step 4", "step_psnr")):
            before, after = summary["before"][key], summary["after"][key]
            yield Row(
                f"jumper, seed {seed}, {SECONDS} s: {figure}",
                f"{after:.1f} dB, {after - before:+.2f}",
                f"{before:.1f} dB `base`, {fresh[key]:.1f} dB from nothing",
            )
