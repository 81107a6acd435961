"""Fetches the slab of a Hub game: its last held-out frames, by range requests.

The fetching runs in a subprocess. h5py holds one lock per process while it reads, so a remote
read in the server would stall every other visitor, and every fork.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from datasets.catalog import Game
from datasets.footage import Footage
from datasets.hdf5 import frames_of, open_hdf5, read_facts
from datasets.rewrite import copy_frames, derived, slab_of
from utils.errors import WorldletError
from utils.hub import HubFile, NoRanges, RangeReader, download
from utils.progress import Report, silent


def fetch_slab(game: Game, report: Report = silent) -> Footage:
    """Kept on disk, so only a game's first use needs the Hub."""

    def make(path: Path) -> None:
        _run_fetcher(game, path, report)

    try:
        return Footage(derived("slabs", (game.file, game.skip), make), name=game.name)
    except WorldletError as error:
        if str(error).startswith("Cannot write"):  # that names only a path
            raise WorldletError(f"Cannot keep {game.name}. {error}") from error
        raise


def _run_fetcher(game: Game, path: Path, report: Report) -> None:
    report(f"Downloading {game.name}", 0)
    job = json.dumps([game.file, game.name, game.skip, str(path)])
    root = Path(__file__).resolve().parents[__name__.count(".")]
    start = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import main; main()"
    command = [sys.executable, "-c", start, str(root), job]
    quiet = os.environ | {"HF_HUB_VERBOSITY": "error", "OMP_NUM_THREADS": "1"}
    failure = f"Cannot fetch {game.name}: the download was stopped. Try again."
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=quiet) as fetcher:
        try:
            for line in fetcher.stdout or ():
                match json.loads(line):
                    case ["progress", doing, share]:
                        report(doing, share)
                    case ["error", message]:
                        failure = message
        except BaseException:
            fetcher.kill()
            raise
    if not path.exists():
        raise WorldletError(failure)


def _write_slab(file: HubFile, name: str, skip: int, path: Path, report: Report) -> None:
    fetched, expected = 0, 0.0

    def on_block(size: int) -> None:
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
        reader = RangeReader(file, name, on_block)
        copy(reader, reader.size)
    except NoRanges:
        copy(download(file, name, report), 0)


def main() -> None:
    """The subprocess. It speaks to its parent in lines of JSON."""
    file, name, skip, path = json.loads(sys.argv[2])

    def say(*message: object) -> None:
        print(json.dumps(message), flush=True)

    try:
        _write_slab(HubFile(*file), name, skip, Path(path), lambda *state: say("progress", *state))
    except WorldletError as error:
        say("error", str(error))
