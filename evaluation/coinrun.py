"""The rules of CoinRun, and whether its scenery stays where it was, read from pixels alone."""

from collections.abc import Callable

import numpy as np

from evaluation.rules import Events
from models.motion import QUARTERS, camera_shifts, measure_motion
from utils.frames import squared_error

WALK = 24  # steps
AWAY = 16  # pixels; a walk that is stopped sooner shows nothing
_PAUSE, _SEARCH = 16, 110  # steps
_PATIENCE = 2  # steps without moving, before a player jumps
_TOP, _FLOOR, _LEFT, _RIGHT = 29, 35, 29, 34  # the player's first row; what lies just beside it

Play = Callable[[list[str]], tuple[np.ndarray, np.ndarray]]  # keys to frames, and which games ended


def judge(frames: np.ndarray) -> Events:
    """Of one episode. A meeting lasts for as long as the player touches the ground, or a wall. It
    goes wrong if the player is ever inside: with rock on both sides, or over its head.
    """
    red, _, blue = np.moveaxis(frames.astype(int), -1, 0)
    rock, skin = (red > 130) & (blue > red + 4), (blue > 140) & (red >= blue + 4)
    left, right = (rock[:, _TOP:_FLOOR, side] for side in (_LEFT, _RIGHT))
    inside = (left & right).any(axis=1) | rock[:, _TOP - 1, _LEFT + 2 : _RIGHT - 1].all(axis=1)
    touching = (
        rock[:, _FLOOR : _FLOOR + 2, _LEFT + 1 : _RIGHT].any(axis=(1, 2)),
        (left | right).any(axis=1),
    )
    meetings = [
        not inside[run].any()
        for touches in touching
        for run in np.split(np.arange(len(frames)), np.flatnonzero(np.diff(touches)) + 1)
        if touches[run[0]]
    ]
    return {
        "the player is there": skin[:, _TOP:_FLOOR, _LEFT + 1 : _RIGHT].sum(axis=(1, 2)) >= 6,
        "the ground and the walls hold": np.array(meetings, bool),
        "frames outside the rock": ~inside,
    }


def return_errors(play: Play, count: int) -> np.ndarray:
    """Each player stands, walks right for WALK steps, comes back, and then paces up and down. For
    each that got AWAY and lived, the least squared error against the frame that it had left.
    """
    frames, over = play(["none"] * count)
    for _ in range(_PAUSE):
        frames, ended = play(["none"] * count)
        over = over | ended
    home, places, stuck = frames, np.zeros(count), np.zeros(count, int)
    errors = np.full(count, np.inf)
    for step in range(WALK + _SEARCH):
        goal = np.inf if step < WALK else 4 * np.sin(step / 6)
        ways = np.select([goal > places + 1, goal < places - 1], ["right", "left"], "none")
        keys = [
            way + "-jump" * (way != "none" and steps >= _PATIENCE)
            for way, steps in zip(ways, stuck.tolist(), strict=True)
        ]
        before, (frames, ended) = frames, play(keys)
        motions = np.concatenate(
            [measure_motion(np.stack(pair)) for pair in zip(before, frames, strict=True)]
        )
        shifts = camera_shifts(motions)
        places -= shifts[:, 0] / QUARTERS
        over, stuck = over | ended, (stuck + 1) * (~shifts.any(axis=1) & (ways != "none"))
        if step == WALK - 1:
            over |= places < AWAY
        elif step >= WALK:
            errors = np.where(over, errors, np.minimum(errors, squared_error(frames, home)))
        if step < WALK + _SEARCH // 2:  # by then it is back
            errors[over] = np.inf
    return errors[np.isfinite(errors)]
