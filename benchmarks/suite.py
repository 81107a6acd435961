"""Five Procgen games that nobody here wrote: half an hour on one thread for each, with no flag.

Each is scored on a recording of another seed, since the recipe was chosen on the held-out tenths.
The footage and the worlds are kept in --out, and are only scored if they are there already. The
sheets have real episodes above their dreams; look at them too.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.report import Options, Row
from datasets import Footage, open_footage
from evaluation.endurance import moved
from evaluation.liveliness import Late, Span, dreamed_rewards, late_dreams, replay, spread
from models import World
from training.settings import Settings
from utils.figures import grid, save_png
from workflows.record import record
from workflows.train import train

GAMES = ("bigfish", "starpilot", "miner", "chaser", "coinrun")
FRAMES, UNSEEN_FRAMES, UNSEEN_SEED = 40_000, 4000, 11
WINDOWS, LATE_DREAMS = 256, 48
SHOWN = [1, 4, 8, 16, 24, 32, 48, 64, 96]  # steps
_PATCH, _PATCHES = 8, 4000


def gain(truth: np.ndarray, last: np.ndarray, guess: np.ndarray, worse: np.ndarray) -> float:
    """dB by which `guess` beats `worse`, on the pixels that moved in any of the three."""
    mask = moved(last, truth) | moved(last, guess) | moved(last, worse)
    errors = (np.square(truth[mask].astype(float) - each[mask]).mean() for each in (worse, guess))
    return float(10 * np.log10(next(errors) / next(errors)))


def follows_and_obeys(world: World, span: Span) -> tuple[float, float]:
    """Over copy-last at step 8; and over a dream with another window's keys, at step 4."""
    at = spread(span.starts(world.context_length, 8), WINDOWS)
    dream, actions, real, _ = replay(world, span, at, 8)
    misled, others = dream.fork(), np.random.default_rng(0).permutation(actions)
    frames, last = [dream.step(each) for each in actions.T], real[:, 0]
    wrong = [misled.step(each) for each in others.T[:4]][-1]
    return gain(real[:, 8], last, frames[7], last), gain(real[:, 4], last, frames[3], wrong)


def unlike(late: Late, footage: Footage) -> float:
    """How far the dream's patches are from the training part's, or those from the dream's, over
    the same for real episodes. Patches are drawn by their contrast.
    """
    rng = np.random.default_rng(0)

    def patches(frames: np.ndarray) -> torch.Tensor:
        windows = np.lib.stride_tricks.sliding_window_view(frames, (_PATCH, _PATCH), (1, 2))
        drawn = windows[tuple(rng.integers(windows.shape[:3], size=(10 * _PATCHES, 3)).T)]
        odds = drawn.std(axis=(2, 3)).sum(axis=1) + 0.1
        chosen = drawn[rng.choice(len(drawn), _PATCHES, p=odds / odds.sum())]
        return torch.from_numpy(chosen).flatten(1).float()

    known = patches(footage[rng.choice(footage.training, 1500)])
    dreamed, real = (torch.cdist(patches(each[late.compared]), known) for each in late[:2])
    return max(float(dreamed.amin(axis).mean() / real.amin(axis).mean()) for axis in (0, 1))


def players(frame: np.ndarray, game: str) -> int:
    """Counts the blots of the player's own colour."""
    red, green, blue = np.moveaxis(frame.astype(int), -1, 0)
    own, least = {
        "bigfish": ((green > 90) & (green > red + 50) & (green > blue + 20), 4),
        "starpilot": ((blue > 110) & (blue > red + 50), 1),
        "miner": ((green > 150) & (green > red + 25) & (green > blue + 10), 3),
        "chaser": ((blue > 110) & (blue > green + 70), 4),
        "coinrun": ((red > 215) & (green > 190) & (blue > 140) & (red >= blue + 4), 3),
    }[game]
    count, blots = cv2.connectedComponents(cv2.dilate(own.astype(np.uint8), np.ones((3, 3))))
    return int((np.bincount(blots[own], minlength=count)[1:] >= least).sum())


def recordings(game: str, options: Options) -> tuple[Path, Span]:
    """To train on, and to score on."""
    cache, unseen = options.out / f"{game}.h5", options.out / f"{game}-unseen.h5"
    for path, frames, seed in ((cache, FRAMES, 0), (unseen, UNSEEN_FRAMES, UNSEEN_SEED)):
        if not path.exists():
            record(f"procgen-{game}", path, frames=frames, seed=seed)
    return cache, Span(open_footage(unseen), range(UNSEEN_FRAMES), 1)


def trained(cache: Path, folder: Path, settings: Settings) -> World:
    if not (folder / "config.json").exists():
        train([cache], folder, settings, resume=True)
    return World.from_pretrained(folder)


def rows(game: str, world: World, footage: Footage, span: Span, options: Options) -> Iterator[Row]:
    context = world.context_length
    for name, decibels in zip(("follows", "obeys"), follows_and_obeys(world, span), strict=True):
        yield Row(f"{game}: {name}", f"{decibels:.1f} dB", "0 dB")
    late = late_dreams(world, span, LATE_DREAMS, context)
    assert late
    for name in ("motion", "detail"):
        yield Row(f"{game}: {name}", f"{late.scores[name]['ratio']:.2f}", "1 the real game")
    yield Row(f"{game}: unlike", f"{unlike(late, footage):.2f}", "1 the real game")
    if rewards := dreamed_rewards(world, span, WINDOWS, context):
        yield Row(f"{game}: rewards, F1", f"{rewards['f1']:.2f}", "1 the real game")
    dreamed, real = (
        np.array([players(frame, game) == 1 for frame in frames])
        for frames in (late.dreamed[~late.ended, -1], late.real[:, -1])
    )
    measured = f"{dreamed.sum()} of the {len(dreamed)} dreams that go on"
    yield Row(f"{game}: one player at step 96", measured, f"{real.mean():.0%} of real frames")
    pairs = np.stack([each[::12, SHOWN] for each in (late.real, late.dreamed)], axis=1)
    save_png(options.out / f"{game}.png", grid(pairs.reshape(-1, *pairs.shape[2:]), 2))


def measure(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    for game in GAMES:
        cache, span = recordings(game, options)
        world = trained(cache, options.out / game, Settings(minutes=30))
        yield from rows(game, world, open_footage(cache), span, options)
