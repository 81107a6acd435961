"""Half an hour on the CPU, which stands in for a minute on a GPU. No keys are used.

The worlds are kept in --out, and are only scored if they are there already.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.adapting import adapt, recording
from benchmarks.report import Options, Row
from benchmarks.sheets import contact_sheet
from datasets import Footage
from evaluation.card import score_rows
from evaluation.evaluate import Effort, evaluate
from models import World

SECONDS = {"jumper": 1800, "paddles": 300}  # the plainer game needs no more
STARTS, HELD_STEPS = 20, 5


def adapted(game: str, options: Options) -> tuple[World, Footage]:
    footage, folder = recording(game, options), options.out / f"{game}-adapted"
    if not (folder / "config.json").exists():
        adapt(footage, World.from_pretrained("base"), folder, SECONDS[game])
    return World.from_pretrained(folder), footage


def paddle_height(frames: np.ndarray) -> np.ndarray:
    """The mean row of the cyan at the left of each frame."""
    left = frames[..., :8, :].astype(int)
    cyan = ((left[..., 1] > 150) & (left[..., 0] < 130)).sum(axis=-1)
    return (cyan * np.arange(cyan.shape[-1])).sum(axis=-1) / cyan.sum(axis=-1).clip(1)


def obeyed(world: World, footage: Footage) -> int:
    """From starts with room both ways: how often each key moves the paddle its way by 4 pixels."""
    starts = footage.clip_starts(footage.held_out, world.context_length)
    clips = footage[starts[:, None] + np.arange(world.context_length)]
    clips = clips[np.abs(paddle_height(clips[:, -1]) - 31.5) < 12]
    clips = clips[np.linspace(0, len(clips) - 1, STARTS).astype(int)]
    up, down = (
        paddle_height(world.rollout(clips, [key] * HELD_STEPS)[:, -1]) - paddle_height(clips[:, -1])
        for key in ("up", "down")
    )
    return int(((up <= -4) & (down >= 4)).sum())


def measure(options: Options) -> Iterator[Row]:
    for game, keys in (("jumper", ("left", "right")), ("paddles", ("up", "down"))):
        world, footage = adapted(game, options)
        for figure, measured, baseline in score_rows(
            evaluate(world, footage, Effort(long_dreams=0))
        ):
            if figure.startswith(("reconstruction", "step", "control")):
                yield Row(f"{game}, {SECONDS[game] // 60} minutes: {figure}", measured, baseline)
        steps = (1, 4, 8, 16, 24, 32, 48, 64)
        contact_sheet(world, footage, steps, keys, options.out / f"{game}-adapted.png")
    before = f"{obeyed(World.from_pretrained('base'), footage)} with `base`"
    yield Row(
        "paddles: both keys move the paddle", f"{obeyed(world, footage)} of {STARTS} starts", before
    )
