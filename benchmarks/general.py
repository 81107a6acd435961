"""The general worlds on games that they never saw: the real clips of --clips."""

from collections.abc import Iterator

from benchmarks.report import Options, Row
from benchmarks.sheets import contact_sheet
from datasets import open_footage
from evaluation.card import score_rows
from evaluation.evaluate import Effort, evaluate
from models import World
from models.storage import GENERAL_START, GENERAL_WORLD


def rows(world: World, options: Options) -> Iterator[Row]:
    for footage in map(open_footage, options.real_clips()):
        scores = evaluate(world, footage, Effort(long_dreams=0))
        for figure, measured, baseline in score_rows(scores):
            if figure.startswith(("reconstruction", "step", "control")):
                yield Row(f"{world.name}, {footage.name}: {figure}", measured, baseline)
        sheet = options.out / f"{world.name}-{footage.name}.png"
        contact_sheet(world, footage, (1, 4, 8, 16), (), sheet)


def measure(options: Options) -> Iterator[Row]:
    for name in (GENERAL_WORLD, GENERAL_START):
        yield from rows(World.from_pretrained(name), options)
