"""Fetches the slab of a Hub game: its last held-out frames, by range requests.

The fetching runs in a subprocess. h5py holds one lock per process while it reads, so a remote
read in the server would stall every other visitor, and every fork.
"""

import functools
import time
from pathlib import Path
from typing import Any

from datasets.catalog import Game
from datasets.footage import Footage
from datasets.h5 import frames_of, open_hdf5, read_facts
from datasets.rewrite import copy_frames, derived, slab_of
from utils.errors import WorldletError
from utils.hub import HubFile, NoAnswer, NoRanges, RangeReader, download_here, fetch_apart
from utils.progress import Report, silent

_unanswered: dict[HubFile, float] = {}  # when


def fetch_slab(game: Game, report: Report = silent) -> Footage:
    """Kept on disk, so only a game's first use needs the Hub."""

    file, asked = game.file, time.monotonic()
    assert isinstance(file, HubFile)

    def make(path: Path) -> None:
        if _unanswered.get(file, asked) > asked:  # to the one that this call has waited for
            raise NoAnswer(game.name)
        work = functools.partial(_write_slab, file, game.name, game.skip, path)
        try:
            fetch_apart(work, game.name, file.repo, report)
        except NoAnswer:
            _unanswered[file] = time.monotonic()
            raise

    try:
        waiting = functools.partial(report, f"Downloading {game.name}", None)
        return derived("slabs", (file, game.skip), make, waiting, name=game.name)
    except WorldletError as error:
        if str(error).startswith("Cannot write"):
            raise WorldletError(f"Cannot keep {game.name}. {error}") from error
        raise


def _write_slab(file: HubFile, name: str, skip: int, path: Path, report: Report) -> None:
    fetched, expected = 0, 0.0

    def on_bytes(size: int) -> None:
        nonlocal fetched
        fetched += size
        report(f"Downloading {name}", min(fetched / expected, 0.99) if expected else 0)

    def copy(source: Any, size: int) -> None:
        nonlocal expected
        with open_hdf5(source, name) as cache:
            frames = frames_of(cache, name)
            facts, slab = read_facts(frames, name), slab_of(frames, skip)
            if not slab:
                raise WorldletError(
                    f"{name} has only {len(frames)} frames: too few to hold any out."
                )
            facts.game = facts.game or name
            expected = size * max(len(slab), (frames.chunks or (1,))[0]) / len(frames)
            copy_frames(frames, slab, facts, path, name, report)

    try:
        reader = RangeReader(file, name, on_bytes)
        copy(reader, reader.size)
    except NoRanges:
        copy(download_here(file, name, report), 0)
