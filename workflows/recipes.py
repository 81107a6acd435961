"""How each shipped model is made, from recording to model card. A recipe is a row."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from datasets.opening import open_footage
from datasets.simulators import OUR_GAMES, SIMULATORS
from evaluation.evaluate import IN_FULL
from models.storage import GENERAL_START, GENERAL_WORLD, WEIGHTS
from training.settings import Settings
from training.watch import Say
from utils.errors import WorldletError, quoted
from utils.names import BUILT_IN_PREFIX
from utils.progress import Report, silent
from workflows.record import record
from workflows.small_models import train_autopilot, train_embedding
from workflows.train import train


class Recording(NamedTuple):
    game: str
    frames: int
    seed: int  # the shipped footage is recorded with 0, and no world trains on any of it
    ratio: float = 1
    driver: str = "random"
    episode_frames: int | None = None


class Recipe(NamedTuple):
    recordings: list[Recording]
    minutes: float  # of one thread
    model: str | None = None  # a size, from random weights; or else from the general world


RECIPES = {
    "paddles": Recipe(
        # Short episodes, as a fresh start has the ball and the paddles where play seldom does.
        [
            Recording("paddles", 100_000, 3, 2, "scripted", 30),
            Recording("paddles", 60_000, 2, 1, "scripted"),
        ],
        82,
        "small",
    ),
    "bricks": Recipe(
        [
            Recording("bricks", 40_000, 1, 1, "scripted"),
            Recording("bricks-midgame", 120_000, 2, 3, "scripted"),
            Recording("bricks-midgame", 40_000, 3),  # random keys lose more lives
        ],
        115,
        "small",
    ),
    "racer": Recipe([Recording("racer", 60_000, 1, 1, "scripted")], 60),
    "coinrun": Recipe(
        [Recording("coinrun", 30_000, 1), Recording("coinrun", 30_000, 2, 1, "scripted")], 50
    ),
    "crafter": Recipe(
        [Recording("crafter", 40_000, 1), Recording("crafter", 30_000, 2, 1, "scripted")], 60
    ),
    "freedoom": Recipe([Recording("freedoom", 50_000, 1)], 45, "small"),
    "bigfish": Recipe([Recording("bigfish", 100_000, 1)], 30, "small"),
    "miner": Recipe([Recording("miner", 100_000, 1)], 30, "small"),
    GENERAL_WORLD: Recipe(
        [
            Recording("arcade", 20_000, 3, ratio=12),
            Recording("arcade-scroller", 12_000, 1, ratio=8),
            Recording("arcade-rooms", 16_000, 1, ratio=7),
            Recording("arcade-flat", 12_000, 1, ratio=5),
        ]
        + [Recording(game, 1000, 2) for game in SIMULATORS if game.startswith("scenic-")]
        + [Recording(game, 2000, 5) for game in (*OUR_GAMES, "crafter", "freedoom")],
        55,
        "small",
    ),
}
RECIPES |= {"freedoom-2": RECIPES["freedoom"], "base-2": RECIPES["base"]}

UNSEEN_GAME = Recording("jumper", 4500, 0)  # what `base` is scored on
AUTOPILOT_STEPS = {"paddles-autopilot": 4000, "bricks-autopilot": 4000, "racer-autopilot": 1200}
EMBEDDING_STEPS = 13_000
EMBEDDING_FOOTAGE = [
    Recording("paddles", 40_000, 1, ratio=1.5),  # the more alike its moments, the higher the ratio
    Recording("racer", 30_000, 1, ratio=3),
    Recording("coinrun", 50_000, 1, ratio=2),
    Recording("crafter", 60_000, 1),
    Recording("freedoom", 50_000, 1),
    Recording("coinrun", 150_000, 4, ratio=6),  # a level lasts only 120 frames or so
    Recording("arcade", 48_000, 1, ratio=1.5),
]


def retrain(
    name: str, out: Path, report: Report = silent, say: Say | None = None
) -> dict[str, Any] | None:
    """Records into `out`/footage/`name` and trains into `out`/`name`. Run again, it goes on."""
    footage = out / "footage" / name  # two recipes may want different recordings of one seed
    if name in AUTOPILOT_STEPS:
        game = name.removesuffix("-autopilot")
        file = out / name / f"{game}.safetensors"
        return train_autopilot(game, AUTOPILOT_STEPS[name], file, report)
    if name == "embedding":
        footages = [open_footage(path) for path in _recorded(EMBEDDING_FOOTAGE, footage, report)]
        ratios = tuple(each.ratio for each in EMBEDDING_FOOTAGE)
        return train_embedding(footages, ratios, EMBEDDING_STEPS, out / name / WEIGHTS, report)
    if name not in RECIPES:
        known = ", ".join([*RECIPES, "embedding", *AUTOPILOT_STEPS])
        raise WorldletError(f"There is no recipe for {quoted(name)}, only for {known}.")
    (recordings, minutes, model), game = RECIPES[name], name.removesuffix("-2")
    general, ratios = game == GENERAL_WORLD, tuple(each.ratio for each in recordings)
    settings = Settings(minutes, ratios=ratios, general=general, scored=False, model=model)
    unseen: str | Path = BUILT_IN_PREFIX + game
    if general:  # to draw any game takes a wider tokenizer, so it keeps the shipped one
        start = BUILT_IN_PREFIX + GENERAL_START
        settings = dataclasses.replace(settings, start=start, stage="dynamics")
        (unseen,) = _recorded([UNSEEN_GAME], footage, report)
    return train(
        _recorded(recordings, footage, report),
        out / name,
        settings,
        resume=True,
        command=f"python cli.py retrain {name} --out runs",
        score_on=unseen,
        effort=IN_FULL,
        say=say,
        report=report,
    )


def _recorded(recordings: list[Recording], folder: Path, report: Report) -> list[Path]:
    paths = [folder / f"{each.game}-{each.seed}.h5" for each in recordings]
    for path, each in zip(paths, recordings, strict=True):
        if not path.exists():
            record(
                each.game,
                path,
                frames=each.frames,
                seed=each.seed,
                driver=each.driver,
                episode_frames=each.episode_frames,
                report=report,
            )
    return paths
