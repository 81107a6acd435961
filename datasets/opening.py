"""From whatever the user named to footage."""

import dataclasses
import hashlib
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets.cache import CACHE_SUFFIXES
from datasets.catalog import BUILT_IN, Game, find_game, games
from datasets.footage import Footage
from datasets.h5 import is_own_cache
from datasets.importing import VERSION
from datasets.importing.arrays import Array, Episode
from datasets.importing.layouts import PLAIN
from datasets.importing.options import ImportOptions
from datasets.importing.pictures import ASSUMED_FPS, Source
from datasets.importing.pipeline import import_sources
from datasets.importing.sources import Stored, is_cache, open_sources, stamps_under, with_keys
from datasets.rewrite import derived, open_cache
from datasets.shipped import unpack
from datasets.slabs import fetch_slab
from utils.errors import WorldletError, quoted
from utils.files import stamp
from utils.hub import HubFile, download
from utils.names import BUILT_IN_PREFIX, ambiguous
from utils.outputs import RUN, check_output
from utils.progress import Report, silent

Name = str | os.PathLike[str]


class FootageWarning(UserWarning):
    """Footage was read, but not all of it."""


def open_footage(
    source: Name | Game | np.ndarray, *, report: Report = silent, **options: Any
) -> Footage:
    """Opens a game by name, a cache, a video, a file of arrays, a folder of those or of images, or
    an array of frames, whose own rate is `fps`.

    `options` are those of `ImportOptions`. Whatever needs decoding is imported once into
    WORLDLET_CACHE, and again when the files or the options change.
    """
    if isinstance(source, np.ndarray):
        return _from_memory(source, options)
    wanted, found = ImportOptions.of(options), resolve(source)
    if isinstance(found, Game) or is_cache(found):
        whole = open_game(found, report) if isinstance(found, Game) else open_cache(found)
        if whole.shape[1:3] == (wanted.size, wanted.size):
            wanted = dataclasses.replace(wanted, size=None)
        if not wanted.given():
            return whole
        name, version = whole.name, (whole.facts.fingerprint, whole.facts.game)
    else:
        name, version = found.resolve().name, None

    def make(cache: Path) -> None:
        import_sources(_sources(found, wanted, report), cache, wanted, report)

    keys = stamps_under(Path(wanted.actions)) if wanted.actions else None
    file = found.file if isinstance(found, Game) else found
    key = VERSION, stamps_under(file) if isinstance(file, Path) else file, version, keys, wanted
    return _warned(derived("imported", key, make, name=name))


def import_footage(source: Name, out: Name, *, report: Report = silent, **options: Any) -> Footage:
    """Writes a cache at `out`. What was there stays until the new one is whole."""
    wanted, found, out = ImportOptions.of(options), resolve(source), Path(out)
    check_cache_name(out)
    read = found.file if isinstance(found, Game) else found
    check_output(out, is_own_cache, footage=[read] if isinstance(read, Path) else [])
    import_sources(_sources(found, wanted, report), out, wanted, report)
    return _warned(Footage(out))


def write_footage(
    path: Name,
    frames: Any,
    *,
    fps: float,
    actions: Any = None,
    action_names: Sequence[str] | None = None,
    rewards: Any = None,
    ends: Any = None,
) -> Footage:
    """Writes a cache from arrays. For N frames the others have N − 1 entries, or N."""
    if not isinstance(path, str | os.PathLike) or fps is None:
        raise WorldletError("write_footage needs the path of the cache, the frames, and their fps.")
    check_cache_name(Path(path))
    check_output(Path(path), is_own_cache)
    options = ImportOptions(source_fps=fps, action_names=action_names, layout=PLAIN)
    given = {"frames": frames, "actions": actions, "rewards": rewards, "ends": ends}
    sources = with_keys([_in_memory(given, options)], options)
    import_sources(sources, Path(path), options)
    return _warned(Footage(Path(path)))


def _in_memory(given: dict[str, Any], options: ImportOptions) -> Source:
    arrays: dict[str, Array] = {}
    for key, values in given.items():
        try:
            arrays |= {} if values is None else {key: Array.of(values)}
        except ValueError:
            raise WorldletError(f"The {key} must all have one shape.") from None
    return Episode("The array", arrays, options, whole=True)


def _from_memory(frames: np.ndarray, options: dict[str, Any]) -> Footage:
    rate = options.get("fps", options.get("source_fps", ASSUMED_FPS))
    wanted = ImportOptions.of(options | {"fps": None, "source_fps": rate})
    sources = with_keys([_in_memory({"frames": frames}, wanted)], wanted)
    content = hashlib.sha256(np.ascontiguousarray(frames).data).hexdigest()
    key = VERSION, content, frames.shape, str(frames.dtype), wanted
    name = f"array-{content[:8]}"
    return derived("imported", key, lambda out: import_sources(sources, out, wanted), name=name)


def check_cache_name(out: Path) -> None:
    if out.suffix.lower() not in CACHE_SUFFIXES:
        raise WorldletError(f"A cache's name ends in .h5, and {quoted(out.name)} does not.")


def open_for_scoring(
    source: Name | Game, report: Report = silent, *, few_clips: bool = False
) -> Footage:
    """Footage with the held-out frames of `source`. Of a Hub game, only a slab is fetched.

    A caller that wants only a `few_clips` spares a time-chunked cache the copying of its slab.
    """
    found = resolve(source)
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
    if isinstance(file, Path) and game.source == "built-in":
        return derived("built-in", stamp(file), lambda out: unpack(file, out), name=game.name)
    path = download(file, game.name, report) if isinstance(file, HubFile) else file
    if path.suffix.lower() in CACHE_SUFFIXES and (isinstance(file, HubFile) or is_cache(path)):
        footage = open_cache(path, name=game.name, skip=game.skip)
    else:
        footage = open_footage(path, report=report)
        footage.name = game.name
    footage.facts.game = footage.facts.game or game.name
    return footage


def resolve(source: Name | Game) -> Game | Path:
    """`./name` is a file or a folder, and `builtin:name` a game. A bare name must not be both."""
    if isinstance(source, Game):
        return source
    if not isinstance(source, str | os.PathLike):
        raise WorldletError(f"Footage is a name, a path or an array, not {quoted(source)}.")
    if isinstance(source, str) and source.startswith(BUILT_IN_PREFIX):
        return find_game(source.removeprefix(BUILT_IN_PREFIX))
    minari = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()
    if not os.path.exists(source) and os.path.isfile(minari / source / "data" / "metadata.json"):
        return minari / source
    bare = isinstance(source, str) and not set(source) & {"/", os.sep}
    if isinstance(source, str) and bare:
        name, exists = source.strip().lower(), os.path.exists(source)
        if name in BUILT_IN or (not (exists and "." in name) and name in games()):
            if exists and _holds_footage(Path(source)):
                raise ambiguous(source, "game")
            return find_game(name)
        if not exists:
            raise WorldletError(
                f"{quoted(source)} does not exist, and is none of the games {', '.join(games())}."
            )
    return Path(source).expanduser()


def _holds_footage(path: Path) -> bool:
    """A trained world's folder has pictures too, and is often named after its game."""
    if any((path / name).exists() for name in (RUN, "config.json")):
        return False
    try:
        return bool(open_sources(path))
    except WorldletError:
        return path.is_file()


def _sources(found: Game | Path, options: ImportOptions, report: Report) -> list[Source]:
    if isinstance(found, Game):
        return with_keys([Stored(open_game(found, report), options)], options)
    return open_sources(found, options)


def _warned(footage: Footage) -> Footage:
    if footage.facts.warning:
        warnings.warn(footage.facts.warning, FootageWarning, stacklevel=3)
    return footage
