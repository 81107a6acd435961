"""How each shipped world is made, from recording to model card. A recipe is a row."""

from pathlib import Path
from typing import Any, NamedTuple

from datasets.simulators import SIMULATORS
from training.settings import Settings, Steps
from utils.errors import WorldletError, quoted
from utils.progress import Report, silent
from workflows.record import record
from workflows.train import train


class Recording(NamedTuple):
    game: str
    frames: int
    seed: int  # the shipped footage is recorded with 0, and no world trains on any of it
    ratio: float = 1


class Recipe(NamedTuple):
    recordings: list[Recording]
    steps: Steps
    dreaming: dict[str, float]  # chosen by eye and by score
    general: bool = False


RECIPES = {
    "coinrun": Recipe(
        [Recording("coinrun", 100_000, 1)],
        Steps(8000, 3000, 7000),
        {"temperature": 0.7, "copy_bias": -1.0},
    ),
    "base": Recipe(
        [Recording("arcade", 48_000, 1, ratio=45)]
        + [Recording(game, 1000, 2) for game in SIMULATORS if game.startswith("procgen-")],
        Steps(10_000, 3000, 4000),
        {"temperature": 0.3, "copy_bias": 0.3},
        general=True,
    ),
}


def retrain(name: str, out: Path, report: Report = silent) -> dict[str, Any] | None:
    """Records into `out`/footage and trains into `out`/`name`. Run again, it goes on."""
    if name not in RECIPES:
        raise WorldletError(
            f"There is no recipe for {quoted(name)}, only for {', '.join(RECIPES)}."
        )
    recipe = RECIPES[name]
    paths = [out / "footage" / f"{each.game}-{each.seed}.h5" for each in recipe.recordings]
    for path, each in zip(paths, recipe.recordings, strict=True):
        if not path.exists():
            record(each.game, path, frames=each.frames, seed=each.seed, report=report)
    ratios = tuple(each.ratio for each in recipe.recordings)
    settings = Settings(
        steps=recipe.steps, ratios=ratios, general=recipe.general, dreaming=recipe.dreaming
    )
    command = f"python cli.py retrain {name} --out runs"
    return train(paths, out / name, settings, resume=True, command=command, report=report)
