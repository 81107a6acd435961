"""A minute of training on the CPU, on a short and a long clip of a game that is new to it."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.report import Options, Row
from datasets import Footage, open_footage
from evaluation.evaluate import AFTER_TRAINING, evaluate
from models import World
from models.storage import GENERAL_START
from workflows.adapt import Adaptation
from workflows.record import record

SECONDS, FPS = 60, 15
LENGTHS = (20, 300)  # seconds of footage
FIGURES = {"reconstruction": "psnr", "step 4": "step_psnr", "what moves": "moving_gain"}
SEEDS = (0, 1, 2)  # a held-out tenth has only a few levels, and they differ in how hard they are


def recording(game: str, options: Options, seed: int = 0, length: int = LENGTHS[-1]) -> Footage:
    path = options.out / f"{game}-{seed}-{length}.h5"
    if not path.exists():
        record(game, path, frames=length * FPS, seed=seed)
    return open_footage(path)


def adapt(footage: Footage, start: World, out: Path, seconds: float) -> dict[str, Any]:
    """As Your game does on a CPU."""
    return Adaptation(footage, start, out, seconds=seconds).run_apart()


def rows(start: World, options: Options) -> Iterator[Row]:
    for length, seed in itertools.product(LENGTHS, SEEDS):
        footage = recording("jumper", options, seed, length)
        with tempfile.TemporaryDirectory() as folder:
            summary = adapt(footage, start, Path(folder) / "world", SECONDS)
        kept = "" if summary["improved"] else f". {summary['notes'][-1]}"
        for figure, key in FIGURES.items():
            before, after = summary["before"][key], summary["after"][key]
            yield Row(
                f"{length} s of jumper, seed {seed}: {figure}",
                f"{after:.1f} dB, {after - before:+.2f}{kept}",
                f"{before:.1f} dB `{start.name}`",
            )


def late_rows(start: World, options: Options) -> Iterator[Row]:
    footage = recording("jumper", options)
    with tempfile.TemporaryDirectory() as folder:
        job = Adaptation(footage, start, Path(folder), seconds=5 * SECONDS)
        job.run_apart()
        late = evaluate(World.from_pretrained(job.out), footage, AFTER_TRAINING)["late"]
    for name in ("motion", "detail"):
        yield Row(f"after five minutes: {name}", f"{late[name]['ratio']:.2f}", "1 the real game")


def measure(options: Options) -> Iterator[Row]:
    start = World.from_pretrained(GENERAL_START)
    yield from rows(start, options)
    yield from late_rows(start, options)
