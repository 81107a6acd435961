"""`base` on games that it never saw: the real clips of --clips."""

from collections.abc import Iterator

from benchmarks.report import Options, Row
from benchmarks.sheets import contact_sheet
from datasets import open_footage
from evaluation.card import score_rows
from evaluation.evaluate import Effort, evaluate
from models import World


def measure(options: Options) -> Iterator[Row]:
    world = World.from_pretrained("base")
    for footage in map(open_footage, options.real_clips()):
        for figure, measured, baseline in score_rows(
            evaluate(world, footage, Effort(long_dreams=0))
        ):
            if figure.startswith(("reconstruction", "step", "control")):
                yield Row(f"{footage.name}: {figure}", measured, baseline)
        contact_sheet(world, footage, (1, 4, 8, 16), (), options.out / f"base-{footage.name}.png")
