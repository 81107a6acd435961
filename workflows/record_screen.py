"""Records a part of the screen and the keys that are held, on one clock, into a cache."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets.cache import MAX_ACTIONS, MAX_SIDE, Facts, grow_cache
from datasets.catalog import DEFAULT_FPS
from datasets.opening import check_cache_name
from datasets.screen import Region, open_keyboard, open_screen
from utils.errors import WorldletError, quoted, split_names, whole_number
from utils.outputs import check_output
from utils.progress import live_line
from utils.signals import on_stop
from workflows.record import MIN_SIDE

GAME_KEYS = (
    "w",
    "a",
    "s",
    "d",
    "up",
    "down",
    "left",
    "right",
    "space",
    "shift",
    "z",
    "x",
    "j",
    "k",
)
COUNT_DOWN = 3  # seconds
MAX_FPS = 120
_LATE = 0.5  # of a step; a frame that would be later than this is dropped
_SAVE_EVERY_SECONDS = 1

Chord = tuple[str, ...]  # the keys of one step


def record_screen(
    out: Path,
    *,
    region: str | None = None,
    keys: str | Sequence[str] | None = None,
    action_names: str | Sequence[str] | None = None,
    fps: float = DEFAULT_FPS,
    frames: int | None = None,
    size: int = 64,
    say: Callable[[str], object] = bool,
) -> dict[str, Any]:
    """Until Ctrl-C, or for so many `frames`. `action_names` has a name for each of the `keys`."""
    size = whole_number("size", size, MIN_SIDE, MAX_SIDE)
    most = math.inf if frames is None else whole_number("The frame count", frames, 2)
    if not 1 <= fps <= MAX_FPS:
        raise WorldletError(f"fps must be from 1 to {MAX_FPS}, not {quoted(fps)}.")
    keys = split_names([key.lower() for key in split_names(GAME_KEYS if keys is None else keys)])
    whole_number("The number of keys", len(keys), 1, MAX_ACTIONS - 1)
    names = dict(zip(keys, split_names(action_names or keys, len(keys)), strict=True))
    chosen = Region.parse(region) if region else None
    check_cache_name(out)
    check_output(out, lambda _: False)  # play cannot be made again
    with open_screen() as screen, open_keyboard(keys) as keyboard:
        if not chosen:
            say("Drag across the game.")
        screen.check(chosen := chosen or screen.dragged_region())
        say(f"Recording --region {chosen} at {fps:g} fps, until Ctrl-C.")
        say(f"Only these keys are kept, in whatever window they are typed: {', '.join(keys)}.")
        for left in range(COUNT_DOWN, 0, -1):
            say(f"Click the game. It starts in {left}.")
            time.sleep(1)
        stopped, facts = threading.Event(), Facts(fps)
        with on_stop(stopped.set), grow_cache(out, facts) as append, live_line() as show:
            take = _Take(facts, append)
            try:
                for missed in _ticks(fps):
                    frame, held = keyboard.around(lambda: screen.grab(chosen, size, size))
                    take.add(frame, chord := tuple(names[k] for k in keys if k in held), missed)
                    show(f"{take.count} frames, {take.dropped} dropped; keys: {_name(chord)}")
                    if stopped.is_set() or take.count >= most:
                        break
            finally:
                take.save()
    return {"game": "screen", "out": str(out), "region": list(chosen), **take.summary()}


def _ticks(fps: float) -> Iterator[int]:
    """Waits for each tick of the clock, and tells how many were missed before it."""
    began, tick = time.perf_counter(), 0
    while True:
        due = tick
        while True:
            time.sleep(max(0, began + due / fps - time.perf_counter()))
            if (now := (time.perf_counter() - began) * fps) <= due + _LATE:
                break
            due = math.ceil(now - _LATE)
        yield due - tick
        tick = due + 1


class _Take:
    """A recording under way. Only its last second's frames are in memory."""

    def __init__(self, facts: Facts, append: Callable[[list[np.ndarray]], None]) -> None:
        self.count = self.dropped = 0
        self._facts, self._append = facts, append
        self._unsaved: list[np.ndarray] = []
        self._chords: dict[Chord, int] = {(): 0}
        self._steps: list[int] = []  # indices into the chords
        self._first: np.ndarray | None = None
        self._moved = False

    def add(self, frame: np.ndarray, chord: Chord, missed: int) -> None:
        """`chord` led to this frame."""
        if self._first is None:
            self._first = frame
        else:
            self._steps.append(self._chords.setdefault(chord, len(self._chords)))
            self._facts.cuts += [self.count] * bool(missed)
            self._moved = self._moved or not np.array_equal(frame, self._first)
        self._unsaved.append(frame)
        self.count, self.dropped = self.count + 1, self.dropped + missed
        if len(self._unsaved) >= _SAVE_EVERY_SECONDS * self._facts.fps:
            self.save()

    def save(self) -> None:
        if len(self._chords) > 1:
            actions = name_chords(list(self._chords), np.array(self._steps))
            self._facts.actions, self._facts.action_names = actions
        frames, self._unsaved = self._unsaved, []
        if frames:
            self._append(frames)

    def summary(self) -> dict[str, Any]:
        notes = {
            "The picture never changed. Is the game in that region, and in front?": not self._moved,
            "None of the keys was pressed, so it has no actions. --keys names others.": (
                len(self._chords) == 1
            ),
            f"A world has at most {MAX_ACTIONS} actions, so the rarest chords lost a key or two.": (
                len(self._chords) > MAX_ACTIONS
            ),
        }
        return {
            "frames": self.count,
            "dropped": self.dropped,
            "actions": list(self._facts.action_names),
            "notes": [note for note, holds in notes.items() if holds],
        }


def name_chords(chords: Sequence[Chord], steps: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each step's action, and their names. Single keys come first, and then the commonest chords.
    One that finds no room becomes the largest action that lies within it.
    """
    uses = Counter(dict(zip(chords, np.bincount(steps, minlength=len(chords)), strict=True)))
    kept = sorted(chords, key=lambda chord: (min(len(chord), 2), -uses[chord]))[:MAX_ACTIONS]
    within = ([each for each in kept if set(each) <= set(chord)] for chord in chords)
    indices = np.array([kept.index(max(parts, key=len)) for parts in within])
    return indices[steps], tuple(map(_name, kept))


def _name(chord: Chord) -> str:
    return "-".join(chord) or "none"
