"""Writes a rollout as a video or as arrays, while it is being dreamed."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from utils.figures import labelled, stack, zoom_for
from utils.npz import Rows, write_npz
from utils.resize import enlarge
from utils.video import video_writer


class Shown(NamedTuple):
    frame: np.ndarray
    truth: np.ndarray | None
    action: str


def write_video(path: Path, start: np.ndarray, shown: Iterable[Shown], fps: float) -> None:
    """The real frames beside the dreamed ones, after one picture of where both begin."""
    side = 256 if path.suffix.lower() == ".gif" else 384

    def half(frame: np.ndarray, label: str) -> np.ndarray:
        return labelled(enlarge(frame, zoom_for(start, side)), label, side // 16)

    with video_writer(path, fps) as add:
        last = start
        add(stack([half(start, "Real"), half(start, "Dream starts here")], across=True))
        for number, (frame, truth, action) in enumerate(shown, 1):
            if truth is None:
                real = half(last // 3, "Real (ended)")
            else:
                real, last = half(truth, "Real"), truth
            add(stack([real, half(frame, f"Dream {number}: {action}")], across=True))


def write_arrays(
    path: Path,
    shown: Iterable[Shown],
    count: int,
    *,
    context: np.ndarray,
    truths: Iterable[np.ndarray],
    frame_indices: np.ndarray,
    action_names: Sequence[str],
) -> None:
    played: list[int] = []

    def frames() -> Iterator[np.ndarray]:
        for each in shown:
            played.append(action_names.index(each.action))
            yield each.frame

    arrays: dict[str, np.ndarray | Rows] = {
        "context": context,
        "truth": Rows((len(frame_indices), *context.shape[1:]), np.uint8, truths),
        "frames": Rows((count, *context.shape[1:]), np.uint8, frames()),
        "actions": Rows((count,), np.int64, [played]),  # full once `frames` has been written
        "action_names": np.array(action_names),
        "frame_indices": frame_indices,
    }
    write_npz(path, arrays)
