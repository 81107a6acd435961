"""Measures of long dreams. These have left the real footage's path, so none needs a true frame."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from models.embedding import shipped_embedding
from models.world import Dream
from utils.edges import edges
from utils.progress import Report, silent

LONG_DREAM = 256
SETTLED = 128  # the step from which a dream counts as long
LATE_STEPS = (32, 64, 128)
CHANGED = 16  # grey levels; a pixel that differs by more has moved
_STILL = 0.001  # of the pixels
_EVERY = 4  # steps between the frames that are embedded


Begin = Callable[[np.ndarray], Dream]  # starts the dreams of these rows


def dream_on(begin: Begin, actions: np.ndarray) -> Iterator[tuple[Dream, np.ndarray]]:
    """The batch and its frames, after each of `actions` [N, T]. A game that is over begins anew."""
    dream = begin(np.arange(len(actions)))
    for each in actions.T:
        yield dream, dream.step(each)
        if len(over := np.flatnonzero(dream.ended)):
            dream.replace(over, begin(over))


class LongDreams:
    """Plays a batch of dreams under `actions` [N, LONG_DREAM], and keeps what the measures need."""

    def __init__(self, begin: Begin, actions: np.ndarray, report: Report = silent) -> None:
        self.at: dict[int, np.ndarray] = {}  # the frames at LATE_STEPS and at the end
        still, sample, before = [], [], None
        for step, (_, frames) in enumerate(dream_on(begin, actions), 1):
            report("Dreaming on", step / LONG_DREAM)
            if step in (*LATE_STEPS, LONG_DREAM):
                self.at[step] = frames
            if step >= SETTLED and before is not None:
                still.append(is_still(before, frames))
                if step % _EVERY == 0:
                    sample.append(frames)
            before = frames
        self.stillness, self.sample = float(np.mean(still)), np.concatenate(sample)

    def edge_ratio(self, real: np.ndarray) -> dict[str, Any] | None:
        if not (real_share := float(edges(real).mean())):
            return None
        last = self.at[LONG_DREAM]
        share = float(edges(last).mean())
        return {
            "ratio": share / real_share,
            "dream": share,
            "real": real_share,
            "dreams": len(last),
        }


def moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """bool [..., H, W]"""
    return (np.maximum(before, after) - np.minimum(before, after) > CHANGED).any(axis=-1)


def is_still(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return moved(before, after).mean(axis=(-2, -1)) < _STILL


def frechet_distance(
    frames: np.ndarray, real: np.ndarray, embed: Callable[[np.ndarray], np.ndarray] | None = None
) -> float:
    """Between Gaussians fitted to the two sets' embeddings."""
    embed = embed or shipped_embedding().embed
    sets = [embed(each).astype(np.float64) for each in (frames, real)]
    one, other = ((v - v.mean(axis=0)) / np.sqrt(max(1, len(v) - 1)) for v in sets)
    # The trace of the root of the covariances' product, with no root of a matrix to take.
    shared = np.linalg.norm(one @ other.T, "nuc")
    means = np.square(sets[0].mean(axis=0) - sets[1].mean(axis=0)).sum()
    return max(0.0, float(means + np.square(one).sum() + np.square(other).sum() - 2 * shared))
