"""Finds the player's lane without labels: it is where things move as if by a held key."""

from collections.abc import Sequence

import numpy as np

from evaluation.action_scores import entropy
from models.lane import Lane
from models.motion import QUARTERS, middle

_LANES = [Lane(up, n / 16, (n + 2) / 16) for up in (True, False) for n in range(15)]
_MOST_SCROLLING = 0.12  # of all steps, for the camera to count as still
_LEAST_KEYLIKE = 0.12
_LEAST_BUSY = 0.25  # a player who roams the whole screen is seldom in any one lane


def find_lane(shots: Sequence[np.ndarray], motions: Sequence[np.ndarray]) -> Lane | None:
    """None if the camera moves, or no lane stands out. `motions` are the shots' dominant ones."""
    scrolls = np.concatenate([_scrolls(*each) for each in zip(shots, motions, strict=True)])
    if scrolls.mean() > _MOST_SCROLLING:
        return None
    best, best_score = None, _LEAST_KEYLIKE
    for lane in _LANES:
        shifts, evidence = map(np.concatenate, zip(*map(lane.weigh, shots), strict=True))
        threshold = max(0.35 * float(np.quantile(evidence, 0.85)), 0.1)
        ways = np.sign(shifts).astype(int) * (evidence > threshold)
        if np.abs(ways).mean() > _LEAST_BUSY and (score := _keylike(ways)) > best_score:
            best, best_score = lane._replace(threshold=threshold), score
    return best


def _keylike(ways: np.ndarray) -> float:
    """Keys are held, unlike noise; and they change without warning, unlike a ball or a bend.

    So this is what one step's way tells of the next, times what it leaves open.
    """
    pairs = np.bincount(3 * ways[:-1] + ways[1:] + 4, minlength=9).reshape(3, 3) / (len(ways) - 1)
    alone = entropy(pairs.sum(axis=0))
    left_open = entropy(pairs) - alone
    return (alone - left_open) * left_open


def _scrolls(frames: np.ndarray, motions: np.ndarray) -> np.ndarray:
    """For each step, whether shifting the picture explains the change in its middle."""
    scrolls = np.zeros(len(motions), bool)
    for t in np.flatnonzero(motions[:, 2]):
        before, after = frames[t].astype(np.int16), frames[t + 1]
        shift = np.sign(motions[t, 1::-1]) * np.ceil(np.abs(motions[t, 1::-1]) / QUARTERS - 0.4)
        moved = np.roll(before, shift.astype(int), axis=(0, 1))
        stay, move = (np.abs(middle(after - guess)).mean() for guess in (before, moved))
        scrolls[t] = move < 0.7 * stay and stay > 1
    return scrolls
