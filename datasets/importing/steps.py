"""Recorded actions, rewards and ends, from any source, and how they follow the frames kept."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from datasets.cache import MAX_ACTIONS, Facts
from utils.errors import WorldletError, quoted

# What recorders call each array or column, in lower case.
NAMES = {
    "frames": ("frames", "observations", "obs", "image", "pixels", "observation", "images"),
    "actions": ("actions", "action", "keys", "key"),
    "rewards": ("rewards", "reward"),
    "ends": ("ends", "end", "terminals", "terminal", "terminations", "terminated", "dones", "done"),
    "truncations": ("truncations", "truncated", "timeouts"),
}
# A long recording's steps stay in memory, so they are kept narrow and worked on in blocks.
_KINDS = {"actions": np.uint8, "rewards": np.float32, "ends": np.bool_, "cuts": np.bool_}
_BLOCK = 8192


@dataclass
class Steps:
    """Row i holds from frame `at[i]`, or from that second if `by_time`, until the next row."""

    count: int = 0
    at: np.ndarray | None = None  # None: from frame i
    by_time: bool = False
    actions: np.ndarray | None = None  # indices into the names
    action_names: tuple[str, ...] = ()
    rewards: np.ndarray | None = None
    ends: np.ndarray | None = None
    cuts: np.ndarray | None = None  # the next frame begins a shot. None: they are to be found

    def of_frames(self, numbers: np.ndarray, times: np.ndarray) -> "Kept":
        """A row for each frame that is kept. Rewards in between add up, and ends are kept."""
        places = times if self.by_time else numbers
        slack = 0.002 if self.by_time else 0.5  # times are often rounded to a millisecond
        after = 2.0 * places[-1] - places[-2] if len(places) > 1 else np.inf
        kept: dict[str, np.ndarray] = {
            key: np.empty(len(places), kind)
            for key, kind in _KINDS.items()
            if getattr(self, key) is not None
        }
        for start in range(0, len(places), _BLOCK):
            block = slice(start, start + _BLOCK)
            borders = np.r_[places[start : start + _BLOCK + 1], after][: len(places[block]) + 1]
            rows = self._rows_before(borders - slack)
            for key, out in kept.items():
                values = getattr(self, key)
                if key == "actions":
                    out[block] = values[(self._rows_before(borders[:-1] + slack) - 1).clip(0)]
                else:
                    running = np.r_[0, values[rows[0] : rows[-1]].cumsum(dtype=float)]
                    out[block] = np.diff(running[rows - rows[0]])
        lost = 0
        if self.actions is not None:
            pressed = self.actions[slice(*self._rows_before(np.r_[places[0], after] - slack))]
            changes = [np.count_nonzero(np.diff(each)) for each in (pressed, kept["actions"])]
            lost = max(0, int(changes[0] - changes[1]) - 1)
        return Kept(self.action_names, lost, **kept)

    def _rows_before(self, places: np.ndarray) -> np.ndarray:
        if self.at is None:
            return np.ceil(places.clip(0, self.count)).astype(int)
        return np.searchsorted(self.at, places)


class Kept(NamedTuple):
    action_names: tuple[str, ...]
    lost_changes: int  # of key, between the frames that are kept
    actions: np.ndarray | None = None
    rewards: np.ndarray | None = None
    ends: np.ndarray | None = None
    cuts: np.ndarray | None = None


def steps_of(
    name: str, count: int, arrays: dict[str, np.ndarray], action_names: Sequence[str] | None
) -> Steps:
    """From arrays under the keys of NAMES, with an entry for each of `count` frames or steps."""
    steps = Steps(count)
    for key, array in arrays.items():
        if not array.ndim or len(array) not in (count, count - 1):
            raise WorldletError(
                f"{name} has {count} frames and {array.size if not array.ndim else len(array)} "
                f"{key}. It needs {count} or {count - 1} of them."
            )
        if key == "actions":
            values, steps.action_names = _discrete(name, array, action_names)
        elif array.dtype.kind not in "biuf" or array.size != len(array):
            raise WorldletError(f"{name}: the {key} must be one number for each step.")
        elif not (finite := np.abs(values := array.ravel()) <= np.finfo(np.float32).max).all():
            first = finite.argmin()
            raise WorldletError(f"{name}: the {key} hold NaN or infinity, first at step {first}.")
        values = np.pad(values.astype(_KINDS.get(key, bool)), (0, count - len(values)))
        if key in ("ends", "truncations"):
            steps.cuts = values if steps.cuts is None else steps.cuts | values
        if key != "truncations":
            setattr(steps, key, values)
    return steps


def _discrete(
    name: str, actions: np.ndarray, names: Sequence[str] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """From names, indices, or a 0/1 column for each key."""
    actions = actions.reshape(len(actions), -1) if actions.size else np.zeros((0, 1))
    if actions.dtype.kind in "SUO" and actions.shape[1] == 1:
        words, indices = np.unique(actions[:, 0].astype(str), return_inverse=True)
        known = list(
            names or sorted(words.tolist(), key=lambda w: w.lower() not in ("none", "noop"))
        )
        if unknown := [word for word in words if word not in known]:
            raise WorldletError(f"{name} has the action {quoted(unknown[0])}, which is not named.")
        return _checked(name, np.array([known.index(w) for w in words], int)[indices], known)
    several = actions.shape[1] > 1
    if (
        actions.dtype.kind not in "biuf"
        or (actions % 1 != 0).any()
        or (several and ((actions < 0) | (actions > 1)).any())
    ):
        raise WorldletError(
            f"{name} has continuous actions, or several numbers to a step. A world needs one "
            "discrete action for each step: an index, a name, or a 0/1 column for each key."
        )
    if not several:
        count = min(MAX_ACTIONS, int(actions.max(initial=0)) + 1)
        return _checked(name, actions[:, 0], names or [str(n) for n in range(count)])
    keys = names or [str(n) for n in range(actions.shape[1])]
    if len(keys) != actions.shape[1]:
        raise WorldletError(f"{name} has {actions.shape[1]} keys, but {len(keys)} are named.")
    if (actions.sum(axis=1) == 1).all():
        return _checked(name, actions.argmax(axis=1), keys)
    chords, indices = np.unique(actions != 0, axis=0, return_inverse=True)
    if len(chords) > MAX_ACTIONS:
        raise WorldletError(f"{name} has {len(chords)} actions; the limit is {MAX_ACTIONS}.")
    words = np.array(["-".join(itertools.compress(keys, chord)) or "none" for chord in chords])
    of_chords, names = _discrete(name, words, None)
    return of_chords[indices.ravel()], names


def _checked(
    name: str, indices: np.ndarray, names: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    if len(names) > MAX_ACTIONS:
        raise WorldletError(f"{name} has {len(names)} actions; the limit is {MAX_ACTIONS}.")
    if len(set(names)) < len(names) or not all(names):
        raise WorldletError(f"Each action of {name} needs a name of its own: {quoted(names)}.")
    if (wrong := (indices < 0) | (indices >= len(names))).any():
        raise WorldletError(
            f"{name} has the action {indices[wrong][0]:g} at step {wrong.argmax()}, which is "
            f"out of range: there are {len(names)}, from 0 to {len(names) - 1}."
        )
    return indices.astype(np.uint8), tuple(map(str, names))


def join_steps(facts: Facts, parts: Sequence[Kept]) -> None:
    """Writes them into `facts`. The last frame's row leads nowhere."""
    for key in ("actions", "rewards", "ends"):
        arrays = [getattr(part, key) for part in parts]
        if all(array is None for array in arrays):
            continue
        if any(array is None for array in arrays):
            raise WorldletError(f"Only some of the episodes have {key}. Import them apart.")
        if key == "actions":
            names = list(dict.fromkeys(name for part in parts for name in part.action_names))
            _, facts.action_names = _checked("The footage", np.arange(0), names)
            arrays = [
                np.array([names.index(name) for name in part.action_names], np.uint8)[array]
                for part, array in zip(parts, arrays, strict=True)
            ]
        setattr(facts, key, np.concatenate(arrays)[:-1])
