"""Learns actions without labels: clusters the motions, and names each by where it goes."""

from collections import Counter

import numpy as np

from models.actions import Code, as_codes, code_space

_RAREST = 0.015  # of all steps; a rarer motion cannot be learned, and would only confuse
_ROUNDS = 10
_SECTORS = ("right", "down-right", "down", "down-left", "left", "up-left", "up", "up-right")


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
