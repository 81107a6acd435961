"""Breakout and Pong: 30,000 steps of random keys, and half an hour on one thread.

The footage and the worlds are kept in --out, and are only scored if they are there already.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.report import Options, Row
from benchmarks.suite import trained
from datasets import open_footage
from datasets.simulators.gym import GymGame
from evaluation.evaluate import Effort, evaluate
from models import World
from training.settings import Settings
from utils.figures import grid, save_png
from workflows.record import record

DREAMS, STEPS, LAST = 50, 64, 8
FIRE, RIGHT, LEFT = 1, 2, 3


class Court(NamedTuple):
    """Where to look, in a frame of 64×64."""

    field: tuple[slice, slice]  # of the ball
    lane: tuple[slice, slice]  # of the player
    axis: int  # along which the player moves: 0 down, 1 across
    right: int  # the way that RIGHT moves it


COURTS = {
    "Breakout": Court((slice(29, 57), slice(4, 60)), (slice(57, 59), slice(4, 60)), 1, 1),
    "Pong": Court((slice(11, 59), slice(9, 55)), (slice(11, 59), slice(56, 58)), 0, -1),
}


def place(frame: np.ndarray, part: tuple[slice, slice]) -> np.ndarray:
    """The middle of what stands out from the background there, or NaN."""
    pixels = frame[part].astype(int)
    marked = np.argwhere(np.abs(pixels - np.median(pixels, axis=(0, 1))).max(axis=-1) > 24)
    return (
        marked.mean(axis=0) + [side.start for side in part] if len(marked) else np.full(2, np.nan)
    )


def chase(frame: np.ndarray, court: Court) -> int:
    gap = (place(frame, court.field) - place(frame, court.lane))[court.axis] * court.right
    return FIRE if not abs(gap) > 3 else RIGHT if gap > 0 else LEFT


def played(step: Callable[[list[int]], np.ndarray], frames: np.ndarray, court: Court) -> np.ndarray:
    return np.stack(
        [frames := step([chase(f, court) for f in frames]) for _ in range(STEPS)], axis=1
    )


def ball_lives(clips: np.ndarray, court: Court) -> str:
    """In two places or more in the last few steps, as even a real ball is gone after a miss."""
    places = [[place(frame, court.field).round() for frame in clip[-LAST:]] for clip in clips]
    counts = [len({tuple(p) for p in each if not np.isnan(p[0])}) for each in places]
    return f"{np.mean(np.greater(counts, 1)):.0%}"


def probe(name: str, world: World, options: Options) -> Iterator[Row]:
    court, games = COURTS[name], [GymGame(f"ALE/{name}-v5", 1000 + n, 64) for n in range(DREAMS)]
    contexts = []
    for number, game in enumerate(games):
        game.reset()
        contexts.append(
            [game.step(FIRE).frame for _ in range(20 + number)][-world.context_length :]
        )
    starts, past = np.array(contexts), [FIRE] * (world.context_length - 1)
    dreams = played(world.start(starts, past_actions=past).step, starts[:, -1], court)

    def step_games(keys: list[int]) -> np.ndarray:
        return np.stack([game.step(key).frame for game, key in zip(games, keys, strict=True)])

    real = ball_lives(played(step_games, starts[:, -1], court), court)
    yield Row(
        f"{name}: a moving ball at step {STEPS}", ball_lives(dreams, court), f"{real} the real game"
    )
    right, left = (
        np.array(
            [
                place(frame, court.lane)[court.axis]
                for frame in world.rollout(starts, [key] * 4, past_actions=past)[:, -1]
            ]
        )
        for key in (RIGHT, LEFT)
    )
    yield Row(
        f"{name}: the paddle follows the keys",
        f"{((right - left) * court.right > 4).mean():.0%}",
        "",
    )
    save_png(options.out / f"{name}.png", grid(dreams[:6, 3::4], 2))


def measure(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    for name in COURTS:
        cache, folder = options.out / f"{name}.h5", options.out / name
        if not cache.exists():
            record(f"gym:ALE/{name}-v5", cache, frames=30_000)
        world = trained(cache, folder, Settings(minutes=30))
        yield from probe(name, world, options)
        moving = evaluate(world, open_footage(cache), Effort(100, 0, 4))["moving"][-1]
        yield Row(
            f"{name}: moving at step 4",
            f"{moving['psnr']:.1f} dB",
            f"{moving['baseline']:.1f} dB copy-last",
        )
