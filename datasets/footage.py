"""Frames on disk, read on demand."""

import bisect
import itertools
import math
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from datasets.cache import Facts
from datasets.h5 import (
    frame_offsets,
    frames_in_order,
    frames_of,
    open_hdf5,
    read_at,
    read_facts,
    read_frames,
    reading,
)
from utils.errors import printable
from utils.progress import Report, silent

HELD_OUT_SHARE = 0.1


def stride_for(source_fps: float, fps: float) -> int:
    """How many frames apart to read footage so that it plays at `fps`, or as near as it can."""
    return max(1, math.floor(round(source_fps) / fps + 1e-9))


def held_out_start(length: int, skip: int = 0) -> int:
    return length - math.floor((length - skip) * HELD_OUT_SHARE + 1e-9)


def totals_between(per_step: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Adds up rewards or ends over the steps from each of these ascending frames to the next."""
    steps = per_step[frames[0] : frames[-1]]
    return np.diff(np.r_[0, steps.cumsum(dtype=np.float64)][frames - frames[0]]).astype(np.float32)


def keys_between(actions: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """One action for each step between frames [..., T] that lie a stride apart: the one at its
    first frame. But a tap that begins and ends within the step would be lost, so it comes first.
    """
    starts, stops = frames[..., :-1], frames[..., 1:]
    chosen, after = actions[starts], actions[stops.clip(max=len(actions) - 1)]
    first = chosen
    for offset in range(1, int((stops - starts).max(initial=0))):
        key = actions[np.minimum(starts + offset, stops - 1)]
        chosen = np.where((key != first) & (key != after) & (key != 0), key, chosen)
    return chosen


class Footage:
    """A cache as a sequence of uint8 [H, W, 3] frames. Safe in threads, forks and pickles.

    The first `skip` frames (title screens) belong to neither `training` nor `held_out`.
    """

    def __init__(self, path: Path, *, name: str = "", skip: int = 0) -> None:
        self.path, self.name = path, printable(name or path.name)
        self._opened: tuple[int, h5py.Dataset, np.ndarray | None] | None = None
        frames = self._frames()
        self.shape: tuple[int, int, int, int] = frames.shape
        self.facts: Facts = read_facts(frames, self.name)
        skip = skip if skip < len(self) else 0
        split = 0 if self.facts.first_frame else held_out_start(len(self), skip)
        self.training, self.held_out = range(skip, split), range(split, len(self))

    def prepare(self, report: Report = silent) -> "Footage":
        """This footage with its cuts known and its frames quick to read in any order."""
        return self

    def for_scoring(self) -> "Footage":
        """Footage that has this one's held-out frames, or enough of them, at the least cost."""
        return self

    @property
    def fps(self) -> float:
        return self.facts.fps

    @property
    def states_fps(self) -> bool:
        return "fps" in self._frames().file.attrs

    @property
    def cuts(self) -> list[int]:
        return self.prepare().facts.cuts

    @property
    def actions(self) -> np.ndarray | None:
        return self.facts.actions

    @property
    def rewards(self) -> np.ndarray | None:
        return self.facts.rewards

    @property
    def ends(self) -> np.ndarray | None:
        return self.facts.ends

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.facts.action_names

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Footage({self.name!r}, shape={self.shape}, fps={self.fps:g})"

    def __getitem__(self, index: Any) -> np.ndarray:
        """An int gives a frame; a slice, or an array of any shape, gives one per index."""
        indices = np.asarray(range(len(self))[index] if isinstance(index, slice) else index)
        if indices.size and indices.dtype.kind not in "iu":
            raise TypeError(f"Frames are chosen by whole numbers, not by {indices.dtype}.")
        if indices.size and not -len(self) <= indices.min() <= indices.max() < len(self):
            raise IndexError(f"{self.name} has {len(self)} frames, and no frame {index}.")
        return self._read(indices.ravel().astype(np.int64) % len(self)).reshape(
            *indices.shape, *self.shape[1:]
        )

    def shots(self, part: range, *, moving: bool = False) -> list[range]:
        """The stretches of `part` that cross no cut; if `moving`, without the pauses too."""
        facts = self.prepare().facts
        pauses = facts.frozen if moving else []
        inner = {*facts.cuts, *itertools.chain(*pauses)}
        edges = [part.start, *sorted(i for i in inner if part.start < i < part.stop), part.stop]
        pause_starts = [start for start, _ in pauses]

        def paused(frame: int) -> bool:
            before = bisect.bisect_right(pause_starts, frame)
            return before > 0 and frame < pauses[before - 1][1]

        return [range(a, b) for a, b in itertools.pairwise(edges) if a < b and not paused(a)]

    def longest_shot(self, part: range) -> int:
        return max(map(len, self.shots(part)), default=0)

    def clip_starts(self, part: range, span: int, *, moving: bool = False) -> np.ndarray:
        """Where `span` frames in a row cross no cut; if `moving`, nor a pause, if possible."""
        shots = self.shots(part, moving=moving)
        starts = np.concatenate(
            [np.arange(0), *(np.arange(s.start, s.stop - span + 1) for s in shots)]
        )
        return self.clip_starts(part, span) if moving and not len(starts) else starts

    def pick_clips(
        self, part: range, offsets: np.ndarray, count: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices and frames of up to `count` clips that cross no cut, in order of time."""
        starts = self.clip_starts(part, int(offsets[-1]) + 1, moving=True)
        chosen = np.random.default_rng(seed).choice(starts, min(count, len(starts)), replace=False)
        indices = np.sort(chosen)[:, None] + offsets
        return indices, self[indices]

    def in_order(self, part: range) -> Iterator[np.ndarray]:
        """Frame by frame, in the way that is fastest for the file's layout."""
        return frames_in_order(self._frames(), part, self.name)

    def _read(self, indices: np.ndarray) -> np.ndarray:
        if not len(indices):
            return np.empty((0, *self.shape[1:]), np.uint8)
        with reading(self.name):
            frames, offsets = self._open()
            if offsets is not None:
                return read_at(frames, self._descriptor, offsets[indices])
            wanted, order = np.unique(indices, return_inverse=True)
            return read_frames(frames, wanted)[order]

    def _frames(self) -> h5py.Dataset:
        return self._open()[0]

    def _open(self) -> tuple[h5py.Dataset, np.ndarray | None]:
        """Once in each process."""
        if self._opened is None or self._opened[0] != os.getpid():
            frames = frames_of(open_hdf5(self.path, self.name), self.name)
            with reading(self.name):
                self._descriptor = os.open(self.path, os.O_RDONLY)
                weakref.finalize(frames, os.close, self._descriptor)
                self._opened = os.getpid(), frames, frame_offsets(frames)
        return self._opened[1:]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}


def describe_footage(footage: Footage) -> dict[str, Any]:
    facts, (frames, height, width, _) = footage.facts, footage.shape
    return {
        "name": footage.name,
        "frames": facts.first_frame + frames,
        "height": height,
        "width": width,
        "fps": footage.fps,
        "actions": list(footage.action_names),
        "held_out": [facts.first_frame + end for end in (footage.held_out.start, frames)],
        # Of a slab, only its own stretch has been looked at.
        "cuts": [facts.first_frame + cut for cut in footage.cuts],
        "frozen": [[facts.first_frame + end for end in pause] for pause in footage.facts.frozen],
        "notes": [note for note in (facts.warning, facts.note) if note],
    }
