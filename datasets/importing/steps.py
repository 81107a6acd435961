"""Recorded actions, rewards and ends, from any source, and how they follow the frames kept."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from datasets.cache import MAX_ACTIONS, Facts
from datasets.importing.layouts import LAYOUTS, PLAIN
from utils.errors import WorldletError, quoted, split_names
from utils.names import IDLE

# What recorders call each array or column, in lower case.
NAMES = {
    "frames": ("frames", "observations", "obs", "image", "pixels", "observation", "images"),
    "actions": ("actions", "action", "act", "keys", "key"),
    "rewards": ("rewards", "reward", "rew"),
    "ends": (
        *("ends", "end", "dones", "done"),
        *("terminals", "terminal", "is_terminal", "terminations", "terminated"),
    ),
    "truncations": ("truncations", "truncated", "timeouts", "trunc"),
    "firsts": ("is_first",),
    "lasts": ("is_last",),
    "episodes": ("episode_index", "episode_id", "episode"),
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

    def of_frames(self, numbers: np.ndarray, times: np.ndarray) -> "Steps":
        """A row for each frame that is kept. Rewards in between add up; ends and taps are kept."""
        places = times if self.by_time else numbers
        slack = 0.002 if self.by_time else 0.5  # times are often rounded to a millisecond
        after = 2.0 * places[-1] - places[-2] if len(places) > 1 else np.inf
        kept: dict[str, Any] = {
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
                    out[block] = self._actions(values, self._rows_before(borders + slack) - 1)
                else:
                    running = np.r_[0, values[rows[0] : rows[-1]].cumsum(dtype=float)]
                    out[block] = np.diff(running[rows - rows[0]])
        return Steps(len(places), action_names=self.action_names, **kept)

    def _actions(self, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Between each two of these rows: the first's action, or one that comes and goes."""
        idle = next((n for n, name in enumerate(self.action_names) if name.lower() in IDLE), -1)
        held = np.where(rows < 0, idle, actions[rows].astype(int))  # no key before the first row
        between = np.arange(rows[0] + 1, rows[-1])
        step, keys = np.searchsorted(rows, between, "right") - 1, actions[between]
        tapped = (keys != held[step]) & (keys != held[step + 1]) & (keys != idle)
        held[step[tapped]] = keys[tapped]
        return held[:-1]

    def _rows_before(self, places: np.ndarray) -> np.ndarray:
        if self.at is None:
            return np.ceil(places.clip(0, self.count)).astype(int)
        return np.searchsorted(self.at, places)


def steps_of(
    name: str,
    count: int,
    arrays: dict[str, np.ndarray],
    action_names: Sequence[str] | None,
    layout: str | None = None,
) -> Steps:
    """From arrays under the keys of NAMES, with an entry for each of `count` frames or steps."""
    way, rows, never = LAYOUTS[layout or PLAIN], {}, np.zeros(count, bool)
    for key, array in arrays.items():
        if not array.ndim or len(array) not in (count, count - 1):
            raise WorldletError(
                f"{name} has {count} frames and {array.size if not array.ndim else len(array)} "
                f"{key}. It needs {count} or {count - 1} of them."
            )
        rows[key] = array[1:] if key in way.late and len(array) == count else array
        if key != "actions":
            values = _numbers(name, key, rows[key])
            values = np.diff(values) if key == "episodes" else values[key == "firsts" :]
            rows[key] = np.pad(values.astype(_KINDS.get(key, bool)), (0, count - len(values)))
    ends, truncations, *marks = (rows.get(key, never) for key in list(NAMES)[3:])
    cuts = np.any(marks, axis=0)
    # Where the last frame has a row, the episode ends a step later: under the same action again.
    early = (ends | truncations) & ~cuts & way.last_frame
    late = np.r_[False, early[:-1]]
    cuts |= ((ends | truncations) & ~early) | late
    steps = Steps(count, rewards=rows.get("rewards"))
    if "ends" in rows:
        steps.ends = (ends & ~early) | (late & np.roll(ends, 1))
    if rows.keys() - {"actions", "rewards"}:
        steps.cuts = cuts
    if len(actions := rows.get("actions", ())):
        filler = late | (cuts & way.last_frame & ~ends)
        actions = rows["actions"][(np.arange(count) - filler).clip(0, len(actions) - 1)]
        steps.actions, steps.action_names = _discrete(name, actions, action_names)
    return steps


def _numbers(name: str, key: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf" or array.size != len(array):
        raise WorldletError(f"{name}: the {key} must be one number for each step.")
    if not (finite := np.abs(array.ravel()) <= np.finfo(np.float32).max).all():
        first = finite.argmin()
        raise WorldletError(f"{name}: the {key} hold NaN or infinity, first at step {first}.")
    return array.ravel()


def _discrete(
    name: str, actions: np.ndarray, names: Sequence[str] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """From names, indices, or a 0/1 column for each key."""
    actions = actions.reshape(len(actions), -1)
    if actions.dtype.kind in "SUO" and actions.shape[1] == 1:
        words, indices = np.unique(actions[:, 0].astype(str), return_inverse=True)
        known = list(names or sorted(words.tolist(), key=lambda w: w.lower() not in IDLE))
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
        numbers = range(int(actions.min(initial=0)), int(actions.max(initial=0)) + 1)
        # Names fit numbers from below zero only if both ends of their range occur.
        first = numbers.start if not names or len(names) == numbers.stop - numbers.start else 0
        names = names or [*map(str, numbers[:MAX_ACTIONS])]
        return _checked(name, actions[:, 0].astype(float) - first, names)
    keys = names or [str(n) for n in range(actions.shape[1])]
    if len(keys) != actions.shape[1]:
        raise WorldletError(f"{name} has {actions.shape[1]} keys, but {len(keys)} are named.")
    if (actions.sum(axis=1) == 1).all():
        return _checked(name, actions.argmax(axis=1), keys)
    chords, indices = np.unique(actions != 0, axis=0, return_inverse=True)
    _checked(name, np.arange(0), [*map(str, range(len(chords)))])
    words = np.array(["-".join(itertools.compress(keys, chord)) or "none" for chord in chords])
    of_chords, names = _discrete(name, words, None)
    return of_chords[indices.ravel()], names


def _checked(
    name: str, indices: np.ndarray, names: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    if len(names) > MAX_ACTIONS:
        raise WorldletError(f"{name} has {len(names)} actions; the limit is {MAX_ACTIONS}.")
    if (wrong := (indices < 0) | (indices >= len(names))).any():
        raise WorldletError(
            f"{name} has the action {indices[wrong][0]:g} at step {wrong.argmax()}, which is "
            f"out of range: there are {len(names)}, from 0 to {len(names) - 1}."
        )
    return indices.astype(np.uint8), split_names(names)


def join_steps(facts: Facts, parts: Sequence[Steps]) -> None:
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
