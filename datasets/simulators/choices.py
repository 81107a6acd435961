"""A Gymnasium action space as a list of named choices, which is what a world takes."""

import itertools
import math
import string
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from datasets.cache import MAX_ACTIONS
from utils.errors import WorldletError, quoted

# What the parts of an action are named after, in this order, so that each gets that key.
_KEYS = ("left", "right", "up", "down", "space", *reversed(string.ascii_lowercase))


class Choices(NamedTuple):
    names: tuple[str, ...]
    actions: list[Any]  # as the environment takes them
    note: str = ""


def choices_of(name: str, env: Any) -> Choices:
    space, game = env.action_space, env.unwrapped
    if isinstance(space, spaces.Discrete) and space.n <= MAX_ACTIONS:
        numbers = [int(space.start) + n for n in range(space.n)]
        names = game.get_action_meanings() if hasattr(game, "get_action_meanings") else ()
        names = names if len(set(names)) == space.n else range(space.n)
        return Choices(tuple(map(str, names)), numbers)
    axes = _axes(space)
    if not axes or sum(len(values) - 1 for values in axes) > len(_KEYS):
        raise WorldletError(
            f"{name} has the actions {quoted(space)}. A world takes a Discrete of at most "
            f"{MAX_ACTIONS}, or a MultiBinary, MultiDiscrete or Box of at most {len(_KEYS)} keys."
        )
    words = iter(getattr(game, "buttons", ()))  # Stable-Retro names them
    keys = [
        (str(next(words, None) or key).lower(), axis, value)
        for key, (axis, value) in zip(
            _KEYS, ((n, v) for n, values in enumerate(axes) for v in values[1:]), strict=False
        )
    ]
    chords: list[tuple[Any, ...]] = []
    for at_once in range(len(axes) + 1):
        more = list(itertools.islice(_chords(keys, at_once), MAX_ACTIONS))
        if len(chords + more) > MAX_ACTIONS:
            break
        chords += more
    actions = np.tile(np.array([values[0] for values in axes], space.dtype), (len(chords), 1))
    for action, chord in zip(actions, chords, strict=True):
        for _, axis, value in chord:
            action[axis] = value
    note = f"{space} is played as {len(chords)} choices"
    if len(chords) < math.prod(map(len, axes)):
        note += f", which hold at most {len(chords[-1])} of its keys at once"
    note += ": " + ", ".join(f"{key} sets [{axis}] to {value:g}" for key, axis, value in keys) + "."
    names = tuple("-".join(key for key, *_ in chord) or "none" for chord in chords)
    return Choices(names, list(actions.reshape(-1, *space.shape)), note)


def _axes(space: Any) -> list[list[float]]:
    """For each number of an action, the values that it takes. The first is the one at rest."""
    if isinstance(space, spaces.MultiBinary):
        return [[0, 1]] * math.prod(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        ranges = zip(space.start.ravel(), space.nvec.ravel().clip(max=MAX_ACTIONS), strict=True)
        return [sorted(range(start, start + count), key=abs) for start, count in ranges]
    if isinstance(space, spaces.Box):
        rests = np.clip(0, space.low, space.high).ravel()
        lows, highs = (
            np.where(np.isfinite(bound), bound, rests + side)
            for bound, side in ((space.low.ravel(), -1), (space.high.ravel(), 1))
        )
        return [list(dict.fromkeys(each)) for each in zip(rests, lows, highs, strict=True)]
    return []


def _chords(keys: list[tuple[str, int, float]], at_once: int) -> Iterator[tuple[Any, ...]]:
    """No two of a chord's keys set the same number."""
    axes = [list(group) for _, group in itertools.groupby(keys, lambda key: key[1])]
    for some in itertools.combinations(axes, at_once):
        yield from itertools.product(*some)
