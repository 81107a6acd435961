"""Windows of token shots, as training samples. Each depends only on (seed, epoch, index).

The epoch travels in the key, so persistent DataLoader workers cannot miss a new one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from datasets.tokens import Shot, TokenFolder
from utils.errors import WorldletError

Key = tuple[int, int]  # epoch, index
Sample = dict[str, Any]


def _rng(seed: int, purpose: int, *key: int) -> np.random.Generator:
    """Numbers are hashed as a tuple and never added, so no two draws share a stream."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *key)))


class Windows(torch.utils.data.Dataset[Sample]):
    """A stream: target windows of `length` frames from several folders, with their history.

    A sample has `target` and `history`, each a dict of the files' arrays, and `source`, the
    number of its folder. `history` in tiers, such as (16, 2, 1), gives `history_0` (the oldest)
    and so on. With `pad`, windows begin at a shot's first frame and zeros stand before it.
    `anchor` adds the shot's first frame, and `second` another window of the same shot.
    """

    def __init__(
        self,
        folders: Sequence[TokenFolder],
        *,
        length: int,
        history: int | Sequence[int] = 0,
        pad: bool = True,
        anchor: bool = False,
        second: bool = False,
        seed: int = 0,
    ) -> None:
        self.folders, self.length, self.seed = folders, length, seed
        self._anchor, self._second = anchor, second
        self._tiers = (
            {"history": history}
            if isinstance(history, int)
            else {f"history_{number}": size for number, size in enumerate(history)}
        )
        self._reach = sum(self._tiers.values())
        self._first = 0 if pad else self._reach
        self._shots = [
            (source, shot)
            for source, folder in enumerate(folders)
            for shot in folder.shots
            if self._starts(shot)
        ]
        if not self._shots:
            raise WorldletError(f"No shot has the {self._first + length} frames of one window.")
        # An index stands for `length` neighbouring starts, so an epoch sees each frame about once.
        counts = [-(-len(self._starts(shot)) // length) for _, shot in self._shots]
        self._offsets = np.cumsum([0, *counts])
        self.sources = np.repeat([source for source, _ in self._shots], counts)
        self.shapes = np.repeat([shot[2:] for _, shot in self._shots], counts, axis=0)

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, key: Key) -> Sample:
        epoch, index = key
        number = int(np.searchsorted(self._offsets, range(len(self))[index], "right")) - 1
        source, shot = self._shots[number]
        starts, rng = self._starts(shot), _rng(self.seed, 0, epoch, index)
        mine = starts[(index - self._offsets[number]) * self.length :][: self.length]
        sample = self._window(source, shot, mine[rng.integers(len(mine))])
        if self._second:
            sample["second"] = self._window(source, shot, starts[rng.integers(len(starts))])
        return sample

    def _starts(self, shot: Shot) -> range:
        return range(self._first, shot.frames - self.length + 1)

    def _window(self, source: int, shot: Shot, start: int) -> Sample:
        folder = self.folders[source]
        arrays = folder.read(shot, start - self._reach, start + self.length)
        sample: Sample = {"source": source, "file": shot.file, "start": start}
        at = 0
        for part, size in {**self._tiers, "target": self.length}.items():
            sample[part] = {name: array[at : at + size] for name, array in arrays.items()}
            at += size
        if self._anchor:  # the first window must not be shown its own first frame
            first = folder.read(shot, 0, 1)
            sample["anchor"] = {name: array * (start > 0) for name, array in first.items()}
        return sample


class SideBySide(torch.utils.data.Dataset[Sample]):
    """One sample from each named stream. Shorter streams are filled up by seeded resampling."""

    def __init__(self, streams: dict[str, Windows], *, seed: int = 0) -> None:
        self.streams = streams
        longest = max(map(len, streams.values()))
        self._picks = {
            name: np.r_[: len(stream), _rng(seed, 1, n).choice(len(stream), longest - len(stream))]
            for n, (name, stream) in enumerate(streams.items())
        }
        picked = [(streams[name], picks) for name, picks in self._picks.items()]
        self.shapes = np.hstack([stream.shapes[picks] for stream, picks in picked])
        self.sources = picked[0][0].sources[picked[0][1]]

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, key: Key) -> Sample:
        epoch, index = key
        return {n: stream[epoch, int(self._picks[n][index])] for n, stream in self.streams.items()}


def collate(samples: Sequence[Any]) -> Any:
    """Stacks arrays into tensors, goes into dicts, and lists the rest."""
    if isinstance(samples[0], dict):
        return {name: collate([sample[name] for sample in samples]) for name in samples[0]}
    if isinstance(samples[0], (np.ndarray, torch.Tensor)):
        return torch.from_numpy(np.stack(samples))
    return list(samples)
