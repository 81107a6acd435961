"""Finds actions without labels: clusters the motions, and names each by where it goes.

It first looks for the player, which is what moves as if by a held key: by a colour of its own, or
under a still camera by its lane.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from evaluation.action_scores import entropy
from models.actions import Code, as_codes, code_space
from models.marker import Marker, follow, hues
from models.motion import QUARTERS, Lane, middle

_RAREST = 0.015  # of all steps; a rarer motion cannot be learned, and would only confuse
_ROUNDS = 10
_SECTORS = ("right", "down-right", "down", "down-left", "left", "up-left", "up", "up-right")
_LANES = [Lane(up, n / 16, (n + 2) / 16) for up in (True, False) for n in range(15)]
_MOST_SCROLLING = 0.12  # of all steps, for the camera to count as still
_LEAST_KEYLIKE = 0.12
_LEAST_BUSY = 0.25  # a player who roams the whole screen is seldom in any one lane
_MOSTLY = 0.8  # of the steps must show a marker as one sprite
_RESTING = 0.1  # and so many at rest, as a ball never is
_CLEAR_LEAD, _NOISE = 4, 0.005


def learn_codes(motions: np.ndarray) -> dict[str, Code]:
    """`none`, then a code for each common direction, and a `-fast` one where speeds differ widely.

    This is k-medians in which a cluster may not leave its direction, so its name stays true.
    """
    moves = as_codes(motions[motions[:, :2].any(axis=1)])
    sectors = np.round(np.arctan2(moves[:, 1], moves[:, 0]) / (np.pi / 4)).astype(int) % 8
    # The commoner mover, camera or sprite, gets the plain arrow keys.
    mostly_camera = 2 * moves[:, 2].sum() >= len(moves)
    other = "step-" if mostly_camera else "scroll-"
    kinds = ["" if bool(camera) == mostly_camera else other for camera in moves[:, 2]]
    names = np.array([kind + _SECTORS[n] for kind, n in zip(kinds, sectors, strict=True)], str)
    codes: dict[str, Code] = {"none": (0, 0, 0)}
    for name, count in sorted(Counter(names.tolist()).items()):
        # The four plain arrows are what a player tries first, so they need less evidence.
        if count >= _RAREST * len(motions) / (3 if "-" not in name else 1):
            speeds = _by_speed(moves[names == name], least=2 * _RAREST * len(motions))
            codes |= dict(zip((name, f"{name}-fast"), speeds, strict=False))
    return codes


def _by_speed(moves: np.ndarray, least: float) -> list[Code]:
    """One code, or two if each has `least` members and one is over twice as fast."""
    speeds, places = np.hypot(moves[:, 0], moves[:, 1]), code_space(moves)
    fast = speeds > np.median(speeds)
    for _ in range(_ROUNDS):
        if min(fast.sum(), (~fast).sum()) < max(least, 1):
            return [_centre(moves)]
        slow_gap, fast_gap = (
            np.square(places - np.median(places[g], axis=0)).sum(1) for g in (~fast, fast)
        )
        groups, fast = (~fast, fast), fast_gap < slow_gap
    if np.median(speeds[groups[1]]) < 2 * np.median(speeds[groups[0]]):
        return [_centre(moves)]
    return [_centre(moves[group]) for group in groups]


def _centre(moves: np.ndarray) -> Code:
    x, y, camera = np.median(moves, axis=0).tolist()
    return x, y, camera


def camera_moves(shots: Sequence[np.ndarray], motions: Sequence[np.ndarray]) -> bool:
    """`motions` are the shots' dominant ones."""
    scrolls = np.concatenate([_scrolls(*each) for each in zip(shots, motions, strict=True)])
    return bool(scrolls.mean() > _MOST_SCROLLING)


def find_marker(shots: Sequence[np.ndarray]) -> Marker | None:
    """The hue whose motion is most like held keys', along both axes."""
    clips = [hues(shot) for shot in shots]
    shown = np.flatnonzero(np.bincount(np.concatenate(clips).ravel()) >= sum(map(len, clips)) / 2)
    steps, followed = map(np.concatenate, zip(*(follow(c, shown) for c in clips), strict=True))
    scores: dict[Marker | None, float] = {None: _LEAST_KEYLIKE}
    for n in np.flatnonzero(followed.mean(axis=0) > _MOSTLY):
        least = max(0.4 * float(np.quantile(np.hypot(*steps[:, n].T), 0.8)), 0.2)
        ways = np.sign(steps[:, n]).astype(int) * (np.abs(steps[:, n]) > least)
        if (followed[:, n] & ~ways.any(axis=1)).mean() > _RESTING:
            scores[Marker(int(shown[n]), least)] = 2 * min(map(_keylike, ways.T))
    return max(scores, key=scores.__getitem__)


def find_lane(shots: Sequence[np.ndarray]) -> Lane | None:
    """The likeliest of the busy lanes; or else one that is far ahead of all elsewhere; or None."""
    scores, busy = {}, []
    for lane in _LANES:
        shifts, evidence = map(np.concatenate, zip(*map(lane.weigh, shots), strict=True))
        lane = lane._replace(threshold=max(0.35 * float(np.quantile(evidence, 0.85)), 0.1))
        ways = np.sign(shifts).astype(int) * (evidence > lane.threshold)
        scores[lane] = _keylike(ways)
        if np.abs(ways).mean() > _LEAST_BUSY and scores[lane] > _LEAST_KEYLIKE:
            busy.append(lane)
    best = max(busy or scores, key=scores.__getitem__)
    elsewhere = max(
        score
        for lane, score in scores.items()
        if lane.upright != best.upright or abs(lane.start - best.start) > best.stop - best.start
    )
    return best if busy or scores[best] > _CLEAR_LEAD * max(elsewhere, _NOISE) else None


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
