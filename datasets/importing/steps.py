"""Recorded actions, rewards and ends, from any source, and how they follow the frames kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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


@dataclass
class Steps:
    """Row i holds from frame `at[i]`, or from that second if `by_time`, until the next row."""

    at: np.ndarray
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
        borders = np.r_[places, 2 * places[-1] - places[-2] if len(places) > 1 else np.inf]
        rows = np.searchsorted(self.at, borders - slack)

        def totals(values: np.ndarray | None) -> Any:
            return None if values is None else np.diff(np.r_[0, values.cumsum(dtype=float)][rows])

        names, lost = None, 0
        if self.actions is not None:
            held = self.actions[(np.searchsorted(self.at, places + slack) - 1).clip(0)]
            names = np.array(self.action_names, object)[held]
            pressed = self.actions[rows[0] : rows[-1]]
            lost = max(
                0, int(np.count_nonzero(np.diff(pressed)) - np.count_nonzero(np.diff(held))) - 1
            )
        return Kept(names, totals(self.rewards), totals(self.ends), totals(self.cuts), lost)


class Kept(NamedTuple):
    actions: np.ndarray | None  # by name
    rewards: np.ndarray | None
    ends: np.ndarray | None
    cuts: np.ndarray | None
    lost_changes: int  # of key, between the frames that are kept


def steps_of(
    name: str, count: int, arrays: dict[str, np.ndarray], action_names: Sequence[str] | None
) -> Steps:
    """From arrays under the keys of NAMES, with an entry for each of `count` frames or steps."""
    steps = Steps(np.arange(count))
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
        elif not np.isfinite(values := array.ravel()).all():
            first = np.isfinite(values).argmin()
            raise WorldletError(f"{name}: the {key} hold NaN or infinity, first at step {first}.")
        values = np.pad(values, (0, count - len(values)))
        if key in ("ends", "truncations"):
            values = values != 0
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
        or (several and not np.isin(actions, (0, 1)).all())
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
    words = np.array(["-".join(np.array(keys)[chord]) or "none" for chord in chords])
    return _discrete(name, words[indices.ravel()], None)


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
    return indices.astype(np.int64), tuple(map(str, names))


def join_steps(facts: Facts, parts: Sequence[Kept], action_names: Sequence[str]) -> None:
    """Writes them into `facts`. The last frame's row leads nowhere."""
    for key in ("actions", "rewards", "ends"):
        arrays = [getattr(part, key) for part in parts]
        if all(array is None for array in arrays):
            continue
        if any(array is None for array in arrays):
            raise WorldletError(f"Only some of the episodes have {key}. Import them apart.")
        values = np.concatenate(arrays)[:-1]
        if key == "actions":
            values, facts.action_names = _discrete("The footage", values, action_names)
        setattr(facts, key, values > 0 if key == "ends" else values)
