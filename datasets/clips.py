"""Clips of frames as a torch dataset. Safe with DataLoader workers, forked or spawned."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage, held_out_start, stride_for
from utils.errors import WorldletError, quoted, whole_number
from utils.pixels import to_floats

SPLITS = ("train", "validation", "all")
Item = tuple[Tensor, int]


class _Stacked(list[Item]):
    """Items that are views of one tensor, which `collate_clips` takes without a copy."""

    def __init__(self, clips: Tensor) -> None:
        super().__init__((clip, 0) for clip in clips)
        self.clips = clips


class Clips(Dataset[Item]):
    """An item is `(clip, 0)`: float32 [num_frames, 3, H, W] in [-1, 1]. No clip crosses a cut.

    Of the frames after `skip`, the first `share` are used: nine tenths for "train", the rest for
    "validation". `start_share` thins the clips evenly. `transform` takes each uint8 [H, W, 3]
    frame in place of the usual conversion. `moving` leaves the frozen stretches out.
    """

    def __init__(
        self,
        footage: Footage,
        num_frames: int,
        *,
        split: str = "train",
        fps: float = DEFAULT_FPS,
        stride: int | None = None,
        skip: int | None = None,
        share: float = 1,
        start_share: float = 1,
        moving: bool = False,
        transform: Callable[[np.ndarray], Any] | None = None,
    ) -> None:
        for name, value in (("share", share), ("start_share", start_share)):
            if not 0 < value <= 1:
                raise WorldletError(f"{name} must be above 0 and at most 1, not {quoted(value)}.")
        if not fps > 0:
            raise WorldletError(f"fps must be above 0, not {quoted(fps)}.")
        if split not in SPLITS:
            raise WorldletError(f"split must be one of {', '.join(SPLITS)}, not {quoted(split)}.")
        self.footage, self.transform = footage.prepare(), transform
        self.stride = (
            stride_for(footage.fps, fps) if stride is None else whole_number("stride", stride, 1)
        )
        self._offsets = np.arange(whole_number("num_frames", num_frames, 1)) * self.stride
        first = footage.training.start if skip is None else whole_number("skip", skip, 0)
        stop = first + math.floor(max(0, len(footage) - first) * share + 1e-9)
        middle = held_out_start(stop, first)
        self.part = range(
            middle if split == "validation" else first, middle if split == "train" else stop
        )
        span = int(self._offsets[-1]) + 1
        starts = footage.clip_starts(self.part, span, moving=moving)
        if not len(starts):
            raise WorldletError(
                f"{footage.name} is too short for clips of {num_frames} frames, {self.stride}"
                f" apart: they span {span} frames, and its {split} part has"
                f" {footage.longest_shot(self.part)} without a cut."
            )
        kept = max(1, round(len(starts) * start_share))
        self.starts = starts[np.arange(kept) * len(starts) // kept]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        """DataLoader's hook for a whole batch: one read and one conversion."""
        clips = self.footage[self.starts[list(indices)][:, None] + self._offsets]
        if self.transform is None:
            return _Stacked(to_floats(clips, contiguous=True))
        return [
            (torch.stack([torch.as_tensor(self.transform(frame)) for frame in clip]), 0)
            for clip in clips
        ]


def collate_clips(items: list[Item]) -> list[Tensor]:
    if isinstance(items, _Stacked):
        return [items.clips, torch.zeros(len(items), dtype=torch.int64)]
    return list(default_collate(items))
