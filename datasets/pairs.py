"""Pairs of an earlier and a later frame, cropped and flipped alike."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from datasets.footage import Footage
from datasets.importing.sources import recordings_in
from datasets.opening import FootageWarning, open_footage
from datasets.sampler import BucketSampler
from utils.errors import WorldletError, whole_number
from utils.frames import resize_frames
from utils.pixels import to_floats

_ASPECTS = np.log([3 / 4, 4 / 3])
Recording = Footage | str | Path


class FramePairs(Dataset[tuple[Tensor, Tensor]]):
    """An item per video: earlier and later frames, each float32 [pairs, 3, size, size].

    `sources` may name a folder of videos, or of folders of numbered images. No pair crosses a cut.
    An index is a number, or (epoch, number): a draw depends on those and the seed alone.
    """

    def __init__(
        self,
        sources: Recording | Sequence[Recording],
        *,
        pairs: int = 2,
        per_shot: int = 1,
        gap: tuple[int, int] = (4, 48),
        size: int = 64,
        area: tuple[float, float] = (0.5, 1),
        flip: float = 0.5,
        standardize: bool = False,
        held_out: bool | None = None,
        seed: int = 0,
    ) -> None:
        """`held_out` limits the pairs to the last tenth if True, and to the rest if False.

        Each `per_shot` pairs in a row come from one shot, so they are hard to tell apart.
        """
        self.per_shot = whole_number("per_shot", per_shot, 1)
        self.pairs, self.size = whole_number("pairs", pairs, 1), whole_number("size", size, 1)
        self.gap = (
            whole_number("The least gap", gap[0], 1),
            whole_number("The largest gap", gap[1], gap[0]),
        )
        if not (0 < area[0] <= area[1] <= 1 and 0 <= flip <= 1):
            raise WorldletError(
                f"area must lie within (0, 1] and flip within [0, 1], not {area} and {flip}."
            )
        self.area, self.flip, self.standardize, self.seed = area, flip, standardize, seed
        self._videos: list[tuple[Footage, list[range]]] = []
        footages = _opened(sources, size)
        for footage in footages:
            part = {None: range(len(footage)), True: footage.held_out, False: footage.training}[
                held_out
            ]
            if shots := [shot for shot in footage.shots(part, moving=True) if len(shot) > gap[0]]:
                self._videos.append((footage, shots))
        self.left_out = len(footages) - len(self._videos)
        too_short = f"too short for pairs {gap[0]} frames apart without a cut or a pause"
        if not self._videos:
            raise WorldletError(
                f"All of {', '.join(f.name for f in footages[:3])} is {too_short}. "
                f"Use a smaller gap, or footage with over {gap[0]} moving frames in a row."
            )
        if self.left_out:
            warnings.warn(
                f"{self.left_out} of {len(footages)} videos are {too_short}.",
                FootageWarning,
                stacklevel=2,
            )

    def __len__(self) -> int:
        return len(self._videos)

    def __getitem__(self, key: int | tuple[int, int]) -> tuple[Tensor, Tensor]:
        frames = to_floats(self.frames(key).swapaxes(0, 1), contiguous=True)
        if self.standardize:
            spread, mean = torch.std_mean(frames, dim=(-2, -1), keepdim=True, correction=0)
            frames = (frames - mean) / spread.clamp(min=1e-3)  # a flat channel becomes zeros
        return frames[0], frames[1]

    def frames(self, key: int | tuple[int, int]) -> np.ndarray:
        """The same pairs as uint8 [pairs, 2, size, size, 3]."""
        epoch, index = key if isinstance(key, tuple) else (0, key)
        footage, shots = self._videos[index]
        rng = np.random.default_rng(
            np.random.SeedSequence(self.seed, spawn_key=(epoch, index % len(self)))
        )
        room = np.array([len(shot) - self.gap[0] for shot in shots])
        chosen = rng.choice(len(shots), -(-self.pairs // self.per_shot), p=room / room.sum())
        views = []
        for number in chosen.repeat(self.per_shot)[: self.pairs]:
            shot = shots[number]
            gap = rng.integers(self.gap[0], min(self.gap[1], len(shot) - 1) + 1)
            first = rng.integers(shot.start, shot.stop - gap)
            views.append(self._view(footage[[first, first + gap]], rng))
        return np.stack(views)

    def loader(self, batch_size: int, **options: object) -> DataLoader[tuple[Tensor, Tensor]]:
        """Shuffled, with new pairs in every epoch. `options` go to the DataLoader."""
        alike = np.zeros(len(self), int)
        sampler = BucketSampler(alike[:, None], alike, batch_size, drop_last=False, seed=self.seed)
        return DataLoader(self, batch_sampler=sampler, **options)  # type: ignore[arg-type]

    def _view(self, pair: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        area = rng.uniform(*self.area)
        aspect = np.exp(rng.uniform(*_ASPECTS)).clip(area, 1 / area)  # so that the crop fits
        full = np.array(pair.shape[1:3])
        height, width = (full * np.sqrt([area / aspect, area * aspect])).round().astype(int).clip(1)
        top, left = rng.integers(full - [height, width] + 1)
        view = resize_frames(pair[:, top : top + height, left : left + width], self.size, self.size)
        return view[:, :, ::-1] if rng.random() < self.flip else view


def _opened(sources: Recording | Sequence[Recording], size: int) -> list[Footage]:
    """Videos are imported at half again the size, so that a crop is seldom enlarged."""
    footages = []
    for source in [sources] if isinstance(sources, Recording) else sources:
        if isinstance(source, Footage):
            footages.append(source.prepare())
        else:
            paths = recordings_in(Path(source)) if Path(source).is_dir() else [source]
            footages += [open_footage(path, size=size * 3 // 2).prepare() for path in paths]
    return footages
