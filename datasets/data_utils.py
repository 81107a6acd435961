"""TinyWorlds' calls, with its names, arguments and results."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler
from torchvision.utils import make_grid

from datasets.catalog import Game
from datasets.clips import Clips, Item, collate_clips
from datasets.footage import Footage
from datasets.opening import open_footage, resolve
from datasets.rewrite import open_cache
from utils.errors import WorldletError, whole_number
from utils.figures import labelled, save_png, stack
from utils.pixels import to_bytes
from utils.progress import Report, progress_bars

_MOST_CLIPS_SHOWN = 4


class _AdvancingSampler(DistributedSampler[int]):
    """Shuffles anew in each epoch, whether or not the caller remembers `set_epoch`."""

    def __iter__(self) -> Iterator[int]:
        order = super().__iter__()
        self.epoch += 1
        return order


def load_data_and_data_loaders(
    dataset: str | Path,
    batch_size: int,
    num_frames: int = 1,
    distributed: bool = False,
    rank: int = 0,
    world_size: int = 1,
    fps: float = 15,
    preload_ratio: float | None = 1,
    **loader_options: Any,
) -> tuple[Clips, Clips, DataLoader[Item], DataLoader[Item], float]:
    """The training and validation clips, their loaders, and the training pixels' variance.

    `dataset` is a game in any letter case, or any other footage. `preload_ratio` is the share of it
    to use. `loader_options`, such as `num_workers`, go to both DataLoaders.
    """
    batch_size = whole_number("batch_size", batch_size, 1)
    ranks = whole_number("world_size", world_size, 1) if distributed else 1
    rank = whole_number("rank", rank, 0, ranks - 1) if distributed else 0
    with progress_bars() as report:
        footage = _footage(dataset, report).prepare(report)
    choices: dict[str, Any] = {"fps": fps, "share": 1 if preload_ratio is None else preload_ratio}
    training = Clips(footage, num_frames, split="train", moving=True, **choices)
    validation = Clips(footage, num_frames, split="validation", **choices)
    options: dict[str, Any] = {
        "collate_fn": collate_clips,
        "pin_memory": torch.cuda.is_available(),
        **loader_options,
    }
    shuffled = _AdvancingSampler(training, ranks, rank, drop_last=len(training) >= ranks)
    in_order: DistributedSampler[int] = DistributedSampler(validation, ranks, rank, shuffle=False)
    return (
        training,
        validation,
        DataLoader(
            training, batch_size, sampler=shuffled, drop_last=len(shuffled) >= batch_size, **options
        ),
        DataLoader(validation, batch_size, sampler=in_order, **options),
        _variance(footage, training.part),
    )


def visualize_reconstruction(
    original: Tensor, reconstruction: Tensor, save_path: str | Path | None = None
) -> np.ndarray:
    """Up to four clips as rows and their frames as columns, originals beside reconstructions.

    Takes [B, 3, H, W] or [B, T, 3, H, W] in [-1, 1]. Both halves share that scale, so that errors
    show. Returns the picture, and saves it as a PNG if given a path.
    """
    if (
        original.shape != reconstruction.shape
        or original.ndim not in (4, 5)
        or original.shape[-3] != 3
    ):
        raise WorldletError(
            "Give two tensors of one shape, [B, 3, H, W] or [B, T, 3, H, W], "
            f"not {list(original.shape)} and {list(reconstruction.shape)}."
        )
    halves = []
    for title, tensor in (("Original", original), ("Reconstruction", reconstruction)):
        clips = tensor.detach()[:_MOST_CLIPS_SHOWN].float().cpu()
        grid = make_grid(clips.flatten(0, -4), nrow=clips.shape[1] if clips.ndim == 5 else 1)
        halves.append(labelled(to_bytes(grid).numpy(), title, 9 if grid.shape[2] < 120 else 15))
    picture = stack(halves, across=True)
    if save_path is not None:
        save_png(Path(save_path), picture)
    return picture


def readable_timestamp() -> str:
    """Sorts by time, and is safe in a file's name: 2025_09_17_06_20_26."""
    return time.strftime("%Y_%m_%d_%H_%M_%S")


def _footage(dataset: str | Path, report: Report) -> Footage:
    """A cache that TinyWorlds has downloaded into data/ is used, and not fetched again."""
    local = Path("data") / f"{str(dataset).lower()}_frames.h5"
    if not local.is_file():
        return open_footage(dataset, report=report)
    try:
        game = resolve(dataset)
    except WorldletError:  # a game of the user's own
        return open_cache(local)
    return (
        open_cache(local, name=game.name, skip=game.skip)
        if isinstance(game, Game)
        else open_cache(local)
    )


def _variance(footage: Footage, part: range) -> float:
    """Of the values that the clips have, from exact counts and a few frames in memory at a time."""
    counts, size = np.zeros(256), max(1, 2**22 // int(np.prod(footage.shape[1:])))
    for start, stop in itertools.pairwise([*part[::size], part.stop]):
        counts += cv2.calcHist(
            [footage[start:stop].reshape(stop - start, -1)], [0], None, [256], [0, 256]
        ).ravel()
    values = np.arange(256) / 127.5 - 1
    return float(np.average((values - np.average(values, weights=counts)) ** 2, weights=counts))
