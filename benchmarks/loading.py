"""Clips from a Sonic-shaped cache, beside a loader that first reads all of it into memory."""

import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.processes import alone
from benchmarks.report import Options, Row
from datasets import open_footage
from datasets.data_utils import load_data_and_data_loaders
from datasets.opening import open_for_scoring
from tests.rigs.footage import write_published

CLIP = np.arange(4) * 4
BATCH, BATCHES = 32, 300


class InMemory(Dataset[Any]):
    """The plain method: reads blocks of 1,000 frames up front, and converts frame by frame."""

    def __init__(self, path: Path) -> None:
        with h5py.File(path) as file:
            frames = file["frames"]
            self.frames = np.concatenate(
                [frames[n : n + 1000] for n in range(0, len(frames), 1000)]
            )
        self.convert = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])

    def __len__(self) -> int:
        return len(self.frames) - int(CLIP[-1])

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return torch.stack([self.convert(frame) for frame in self.frames[index + CLIP]]), 0


def plain(path: Path) -> tuple[float, float]:
    """Seconds to the first four clips, and then clips per second."""
    began, clips = time.perf_counter(), InMemory(path)
    next(iter(DataLoader(clips, 4, shuffle=True)))
    return time.perf_counter() - began, _rate(DataLoader(clips, BATCH, shuffle=True))


def four_anywhere(path: Path) -> None:
    footage = open_footage(path)
    footage[np.linspace(0, len(footage) - 20, 4).astype(int)[:, None] + CLIP]


def four_held_out(path: Path) -> None:
    """As Reconstruct takes them."""
    footage = open_for_scoring(path, few_clips=True)
    footage.pick_clips(footage.held_out, CLIP, 4, seed=0)


def rewrite(path: Path) -> None:
    open_footage(path).prepare()


def rewritten_rate(path: Path) -> float:
    return _rate(load_data_and_data_loaders(path, BATCH, len(CLIP))[2])


def _rate(loader: Iterable[Any]) -> float:
    torch.set_num_threads(1)
    batches = iter(loader)
    next(batches)
    began = time.perf_counter()
    for _ in range(BATCHES):
        next(batches)
    return BATCH * BATCHES / (time.perf_counter() - began)


def measure(options: Options) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, WORLDLET_CACHE=folder),
    ):
        path = write_published(Path(folder) / "sonic_frames.h5", "sonic")
        _, plain_megabytes, (wait, plain_rate) = alone(plain, path)
        for name, job in (
            ("first four clips, checked for cuts", four_held_out),
            ("four clips from four rows of chunks", four_anywhere),
            ("the one-time rewrite", rewrite),
        ):
            cost = alone(job, path)
            measured = f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB"
            yield Row(name, measured, f"{wait:.1f} s, {plain_megabytes:.0f} MB plain")
        rate = alone(rewritten_rate, path).result
        yield Row("shuffled batches", f"{rate:,.0f} clips/s", f"{plain_rate:,.0f} clips/s plain")
