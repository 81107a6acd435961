"""Each built-in world on the held-out tenth of its shipped footage, with its contact sheet."""

from collections.abc import Iterator

from benchmarks.report import Options, Row
from benchmarks.sheets import contact_sheet
from datasets import open_footage
from datasets.catalog import BUILT_IN
from evaluation.card import score_rows
from evaluation.evaluate import evaluate
from models import World

STEPS = (1, 4, 16, 32, 64, 96, 128, 192, 256)


def measure(options: Options) -> Iterator[Row]:
    for name in (*BUILT_IN, "freedoom-2"):
        world, footage = World.from_pretrained(name), open_footage(name.removesuffix("-2"))
        for figure, measured, baseline in score_rows(evaluate(world, footage)):
            yield Row(f"{name}: {figure}", measured, baseline)
        keys = ("up", "down") if name == "paddles" else ("left", "right")
        contact_sheet(world, footage, STEPS, keys, options.out / f"{name}.png")
