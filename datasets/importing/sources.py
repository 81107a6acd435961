"""Tells what a path holds by its content, and opens it as one or more sources of pictures."""

import os
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from datasets import h5
from datasets.cache import CACHE_SUFFIXES
from datasets.footage import Footage
from datasets.importing import arrays
from datasets.importing.folders import entries, listed, main_ones, series_of
from datasets.importing.images import IMAGE_SUFFIXES, Animation, Images, is_animated
from datasets.importing.keylog import read_keylog
from datasets.importing.options import ImportOptions
from datasets.importing.pictures import Picture, Source, head_of, refuse_wrapped, still
from datasets.importing.steps import steps_of
from datasets.importing.video import VIDEO_SUFFIXES, Video
from utils.errors import WorldletError
from utils.files import stamp

ARRAY_SUFFIXES = (".npz", ".npy", *CACHE_SUFFIXES)
_DEEPEST = 4  # subfolders


class Stored(Source):
    """A cache as a source, for resizing, trimming or thinning it."""

    framed = True

    def __init__(self, footage: Footage, options: ImportOptions) -> None:
        facts, self.footage, self.name = footage.facts, footage, footage.name
        self.fps = options.source_fps or footage.fps
        self.fps_nominal = not (options.source_fps or footage.states_fps)
        self.seconds, self.pixels = len(footage) / self.fps, footage.shape[1] * footage.shape[2]
        if facts.fingerprint:  # what a cache of ours knows is better than what its frames show
            known = {key: getattr(facts, key) for key in ("actions", "rewards", "ends")}
            known = {key: values for key, values in known.items() if values is not None}
            known["truncations"] = np.isin(np.arange(1, len(footage)), facts.cuts)
            names = options.action_names or facts.action_names
            self.steps = steps_of(self.name, len(footage), known, names)

    def __iter__(self) -> Iterator[Picture]:
        frames = self.footage.in_order(range(len(self.footage)))
        return (still(number / self.fps, frame) for number, frame in enumerate(frames))

    def count(self) -> int:
        return len(self.footage)

    def samples(self) -> Iterator[Picture]:
        numbers = range(0, self.count(), max(1, self.count() // 32))
        return (still(number / self.fps, self.footage[number]) for number in numbers)


def open_sources(path: Path, options: ImportOptions | None = None) -> list[Source]:
    options = options or ImportOptions()
    _check_exists(path)
    sources = _folder(path, options, _DEEPEST) if path.is_dir() else _file(path, options)
    if not sources:
        inside = entries(path) if path.is_dir() else []
        what = f"holds no images, videos or arrays, only {listed(inside)}" if inside else "is empty"
        raise WorldletError(f"The folder {path} {what}.")
    for source in sources[:-1]:
        source.followed = True
    return with_keys(sources, options)


def with_keys(sources: list[Source], options: ImportOptions) -> list[Source]:
    if options.actions:
        if len(sources) > 1:
            raise WorldletError(f"--actions goes with one recording, and here are {len(sources)}.")
        _check_exists(log := Path(options.actions))
        sources[0].steps = read_keylog(log, sources[0], options)
    elif options.action_names and not (sources[0].steps and sources[0].steps.action_names):
        raise WorldletError(f"{sources[0].name} has no actions to name. Give --actions KEYS.csv.")
    return sources


def is_cache(path: Path) -> bool:
    """Whether it can be read in place: it is ours, or holds only frames, as TinyWorlds' do."""
    _check_exists(path)
    if path.is_dir() or not _is_hdf5(path):
        return False
    refuse_wrapped(path)
    with h5.open_hdf5(path, path.name) as file, h5.reading(path.name):
        return "fingerprint" in file.attrs or h5.holds_only_frames(file, path.name)


def stamps_under(path: Path, depth: int = _DEEPEST) -> list[object]:
    """Changes when any file that an import could read does."""
    if not path.is_dir():
        return [stamp(path)] if path.is_file() else []
    return [stamps_under(each, depth - 1) for each in entries(path)] if depth >= 0 else []


def recordings_in(folder: Path) -> list[Path]:
    """Each video or subfolder on its own; or the folder itself, if it holds one video's images."""
    inner, (recordings, images) = [p for p in entries(folder) if p.is_dir()], _choose(folder)
    return inner + (recordings or [folder] * bool(images or not inner))


def _choose(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its recordings or its images: screenshots beside a video are no footage, nor is a preview
    among the frames.
    """
    files = [path for path in entries(folder) if path.is_file()]
    images, videos, saved = (
        [file for file in files if file.suffix.lower() in suffixes]
        for suffixes in (IMAGE_SUFFIXES, VIDEO_SUFFIXES, ARRAY_SUFFIXES)
    )
    if images and is_animated(images[0]):
        videos += [image for image in images if is_animated(image)]
        images = [image for image in images if image not in videos]
    recordings = main_ones(saved if saved and not videos else videos)
    if images and recordings:
        try:
            length = sum(
                each.count() for path in recordings for each in _file(path, ImportOptions())
            )
        except WorldletError:
            length = 0
        # Twice the images, as a preview may hold its last frame for a while.
        return (recordings, []) if length > 2 * len(images) else ([], images)
    return recordings, images


def _folder(folder: Path, options: ImportOptions, depth: int) -> list[Source]:
    name, inside = folder.resolve().name, entries(folder)
    if (folder / "data" / "metadata.json").is_file():
        return _episodes(arrays.minari_episodes(folder), options, True)
    recordings, images = _choose(folder)
    subfolders = main_ones([path for path in inside if path.is_dir()]) if depth else []
    sources: list[Source]
    if len(images) > 3 * bool(subfolders):
        series = series_of(images)
        sources, used = [Images(s, name, options.source_fps) for s in series], sum(series, [])  # noqa: RUF017
        if len(series) > 1:
            sources[0].add_note(f"{name} has {len(series)} series of images, read in turn.")
    elif recordings:
        sources, used = _recordings(recordings, name, options), recordings
    else:
        found = {path: _folder(path, options, depth - 1) for path in subfolders}
        sources, used = sum(found.values(), []), [path for path in found if found[path]]  # noqa: RUF017
        if not sources and images:
            sources, used = [Images(images, name, options.source_fps)], images
    taken = {*used, folder / Path(options.actions or "").name}
    if sources and (left := [path for path in inside if path not in taken]):
        hint = " A CSV of keys goes in by --actions." * any(
            p.suffix.lower() == ".csv" for p in left
        )
        sources[0].add_note(f"Left out of {name}: {listed(left)}.{hint}")
    return sources


def _recordings(paths: list[Path], name: str, options: ImportOptions) -> list[Source]:
    if len(paths) > 1 and all(path.suffix.lower() == ".npy" for path in paths):
        found = {key: array for path in paths for key, array in arrays.numpy_arrays(path).items()}
        if not all(array.shows_pictures for array in found.values()):  # frames.npy, actions.npy
            return _episodes({name: found}, options, False)
    return [source for path in paths for source in _file(path, options, len(paths) > 1)]


def _file(path: Path, options: ImportOptions, one_of_many: bool = False) -> list[Source]:
    if arrays.is_numpy(path, head := head_of(path)):
        return _episodes({path.name: arrays.numpy_arrays(path)}, options, one_of_many)
    refuse_wrapped(path)
    if is_cache(path) and not options.array:
        return [Stored(Footage(path), options)]
    if _is_hdf5(path):
        return _episodes(arrays.hdf5_episodes(path), options, one_of_many)
    if options.array or (options.layout and not options.actions):
        raise WorldletError(f"{path.name} holds no arrays for --array or --layout to apply to.")
    kind = Animation if head[8:12] == b"WEBP" else Video
    return [kind(path, path.name, options.source_fps)]


def _episodes(
    episodes: dict[str, dict[str, arrays.Array]], options: ImportOptions, one_of_many: bool
) -> list[Source]:
    many = one_of_many or len(episodes) > 1
    return [arrays.Episode(name, found, options, many) for name, found in episodes.items()]


def _is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in CACHE_SUFFIXES or bool(h5py.is_hdf5(path))


def _check_exists(path: Path) -> None:
    if not os.path.exists(path):
        raise WorldletError(f"{path} does not exist.")
    if not (path.is_dir() or path.is_file()):
        raise WorldletError(f"{path} is no ordinary file.")
