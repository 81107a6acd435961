"""From whatever the user named to footage."""

import dataclasses
import os
import warnings
from pathlib import Path
from typing import Any

from datasets.cache import CACHE_SUFFIXES
from datasets.catalog import BUILT_IN, Game, find_game, games
from datasets.footage import Footage
from datasets.importing.options import ImportOptions
from datasets.importing.pictures import Source
from datasets.importing.pipeline import import_sources
from datasets.importing.sources import Stored, files_of, is_cache, open_sources
from datasets.rewrite import derived, open_cache
from datasets.shipped import unpack
from datasets.slabs import fetch_slab
from utils.errors import WorldletError, quoted
from utils.files import stamp
from utils.hub import HubFile, download
from utils.progress import Report, silent

Name = str | os.PathLike[str]


class FootageWarning(UserWarning):
    """Footage was read, but not all of it."""


def open_footage(source: Name, *, report: Report = silent, **options: Any) -> Footage:
    """Opens a game by name, a cache, a video, or a folder of images or of videos.

    `options` are those of `ImportOptions`. Whatever needs decoding is imported once into
    WORLDLET_CACHE, and again when the files or the options change.
    """
    wanted, found = ImportOptions(**options), resolve(source)
    if isinstance(found, Game) or is_cache(found):
        whole = open_game(found, report) if isinstance(found, Game) else open_cache(found)
        if whole.shape[1:3] == (wanted.size, wanted.size):
            wanted = dataclasses.replace(wanted, size=None)
        if not wanted.given():
            return whole
        name, files = whole.name, [whole.path]
    else:
        name, files = found.resolve().name, files_of(found)

    def make(path: Path) -> None:
        import_sources(_sources(found, report), path, wanted, report)

    key = [stamp(file) for file in files], wanted
    return _warned(Footage(derived("imported", key, make), name=name))


def import_footage(source: Name, out: Name, *, report: Report = silent, **options: Any) -> Footage:
    """Writes a cache at `out`. What was there stays until the new one is whole."""
    wanted, found, out = ImportOptions(**options), resolve(source), Path(out)
    if isinstance(found, Path) and out.exists() and found.exists() and out.samefile(found):
        raise WorldletError(f"{out} is the footage itself. Choose another name for the cache.")
    check_cache_name(out)
    import_sources(_sources(found, report), out, wanted, report)
    return _warned(Footage(out))


def check_cache_name(out: Path) -> None:
    if out.suffix.lower() not in CACHE_SUFFIXES:
        raise WorldletError(f"A cache's name ends in .h5, and {quoted(out.name)} does not.")


def open_for_scoring(
    source: Name | Game, report: Report = silent, *, few_clips: bool = False
) -> Footage:
    """Footage with the held-out frames of `source`. Of a Hub game, only a slab is fetched.

    A caller that wants only a `few_clips` spares a time-chunked cache the copying of its slab.
    """
    found = source if isinstance(source, Game) else resolve(source)
    if not isinstance(found, Game):
        footage = open_footage(found, report=report)
    elif isinstance(found.file, HubFile):
        footage = fetch_slab(found, report)
    else:
        footage = open_game(found, report)
    return footage if few_clips else footage.for_scoring()


def open_game(game: Game, report: Report = silent) -> Footage:
    """All of a game's footage, downloaded if need be."""
    file = game.file
    if isinstance(file, HubFile):
        path = download(file, game.name, report)
    elif game.source == "built-in":
        path = derived("built-in", stamp(file), lambda cache: unpack(file, cache))
    else:
        path = file
    footage = open_cache(path, name=game.name, skip=game.skip)
    footage.facts.game = footage.facts.game or game.name
    return footage


def resolve(source: Name) -> Game | Path:
    """A game's name wins over a file of that name; `./name` is the file."""
    bare = isinstance(source, str) and not set(source) & {"/", os.sep}
    if isinstance(source, str) and bare:
        name, exists = source.strip().lower(), os.path.exists(source)
        if name in BUILT_IN or (not (exists and "." in name) and name in games()):
            return find_game(name)
        if not exists:
            raise WorldletError(
                f"{quoted(source)} does not exist, and is none of the games {', '.join(games())}."
            )
    return Path(source).expanduser()


def _sources(found: Game | Path, report: Report) -> list[Source]:
    return [Stored(open_game(found, report))] if isinstance(found, Game) else open_sources(found)


def _warned(footage: Footage) -> Footage:
    if footage.facts.warning:
        warnings.warn(footage.facts.warning, FootageWarning, stacklevel=3)
    return footage
