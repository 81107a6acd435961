"""The frame embedding: finding a frame's own clip, and telling spoiled frames from real ones."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Options, Row
from datasets import Footage, open_footage
from datasets.catalog import BUILT_IN
from evaluation.drift import search_for
from models import World
from models.embedding import shipped_embedding
from training.augment import SPOILS, spoil

CLIP, APART, NEAREST = 32, 4, 5
DREAMS, DREAM_STEPS = 16, 8


def found_own_clip(vectors_NC: np.ndarray, clips_N: np.ndarray) -> float:
    """The share of frames whose nearest, among those at least APART steps away, show their clip."""
    numbers = np.arange(len(clips_N))
    allowed = np.abs(numbers[:, None] - numbers) >= APART
    distances = np.square(vectors_NC).sum(axis=1) - 2 * vectors_NC @ vectors_NC.T
    nearest = np.where(allowed, distances, np.inf).argsort(axis=1, kind="stable")[:, :NEAREST]
    has_any = (allowed & (clips_N[:, None] == clips_N)).any(axis=1)
    return float((clips_N[nearest] == clips_N[:, None]).any(axis=1)[has_any].mean())


def retrieval(footage: Footage, part: range) -> tuple[float, float]:
    """With the embedding and with raw pixels. Each shot is cut into clips of CLIP frames."""
    firsts = [first for shot in footage.shots(part) for first in shot[::CLIP]]
    clips, frames = np.searchsorted(firsts, part, "right"), footage[part.start : part.stop]
    pixels = frames.reshape(len(frames), -1).astype(np.float32) / 255
    ours = found_own_clip(shipped_embedding().embed(frames), clips)
    return ours, found_own_clip(pixels - pixels.mean(axis=0), clips)


def drifts(game: str) -> dict[str, float]:
    world, footage, rng = World.from_pretrained(game), open_footage(game), np.random.default_rng(0)
    assert footage.actions is not None
    starts = footage.clip_starts(footage.held_out, world.context_length + DREAM_STEPS)
    indices = rng.choice(starts, DREAMS)[:, None] + np.arange(world.context_length + DREAM_STEPS)
    keys = footage.actions[indices[:, world.context_length - 1 : -1]]
    dreamed = world.rollout(footage[indices[:, : world.context_length]], keys)[:, -1]
    real = starts[:: max(1, len(starts) // 200)]
    kinds = {"real start": footage[real], "real end": footage[real + DREAM_STEPS], "dream": dreamed}
    kinds |= {how: np.stack([spoil(frame, how, 0.7, rng) for frame in dreamed]) for how in SPOILS}
    return {k: float(search_for(footage).nearest(f).distances.mean()) for k, f in kinds.items()}


def measure(options: Options) -> Iterator[Row]:
    for source in [*BUILT_IN, *map(str, options.real_clips())]:
        footage = open_footage(source)
        part = footage.held_out if source in BUILT_IN else range(len(footage))
        ours, pixels = retrieval(footage, part)
        figure = f"{footage.name}: own clip among the 5 nearest of {len(part):,}"
        yield Row(figure, f"{ours:.1%}", f"{pixels:.1%} raw pixels")
    for game in BUILT_IN:
        found = drifts(game)
        spoiled = ", ".join(f"{found[how]:.2f} {how}" for how in SPOILS)
        real = f"real frames {found['real start']:.2f}, later {found['real end']:.2f}"
        yield Row(
            f"{game}: drift of spoiled dreams", spoiled, f"{found['dream']:.2f} unspoiled; {real}"
        )
