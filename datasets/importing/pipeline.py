"""Turns sources of pictures into a cache: in one pass, in order, in constant memory."""

import itertools
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from datasets.cache import CacheWriter, Facts, write_cache
from datasets.footage import totals_between
from datasets.importing.crop import Box, find_game
from datasets.importing.cuts import ShotFinder
from datasets.importing.options import DEFAULT_SIZE, Framer, ImportOptions
from datasets.importing.pictures import Picture, Source
from datasets.importing.sources import Stored
from utils.errors import WorldletError
from utils.progress import Report, silent


def import_sources(
    sources: Sequence[Source],
    out: Path,
    options: ImportOptions,
    report: Report = silent,
    *,
    most_frames: int | None = None,
) -> None:
    """Each source begins a new shot, and `options` apply to each."""
    facts, finder = Facts(), ShotFinder()
    starts, notes, steps, seconds = [], [], 0, 0.0
    with write_cache(out, facts) as cache:
        for source in sources:
            starts.append(cache.count)
            framer, note = _framer(source, options)
            pictures = options.thinned(options.part(source))
            numbers, span = _copy(
                source, itertools.islice(pictures, most_frames), framer, cache, finder, report
            )
            if not numbers:
                raise WorldletError(
                    f"{source.name} has {source.count()} frames, and none from start "
                    f"{options.start or 0} to end {'1.0' if options.end is None else options.end}."
                )
            notes.append(note)
            steps, seconds = steps + len(numbers) - 1, seconds + span
        stated = sources[0].fps / (options.every or 1)
        # The stated rate is exact where it is true; for a variable rate, the mean is all there is.
        measured = steps / seconds if seconds else stated
        facts.fps = options.fps or (stated if abs(measured / stated - 1) < 0.01 else measured)
        facts.cuts = sorted({*finder.cuts(), *starts[1:]})
        facts.frozen = finder.frozen(facts.fps)
        facts.note = " ".join(filter(None, notes))
        facts.warning = " ".join(filter(None, (source.warning for source in sources)))
        if isinstance(sources[0], Stored) and sources[0].footage.facts.fingerprint:
            _inherit(facts, sources[0].footage.facts, np.array(numbers))


def _copy(
    source: Source,
    pictures: Iterator[tuple[int, Picture]],
    framer: Framer,
    cache: CacheWriter,
    finder: ShotFinder,
    report: Report,
) -> tuple[Sequence[int], float]:
    """The source's number for each frame written, and the seconds from the first to the last."""
    numbers, first, last = array("q"), 0.0, 0.0
    for number, picture in pictures:
        if not numbers or number != numbers[-1]:
            frame = framer(picture)
        first, last = first if numbers else picture.time, picture.time
        cache.add(frame)
        finder.add(frame)
        if len(numbers) % 32 == 0:
            report(f"Reading {source.name}", last / source.seconds if source.seconds else None)
        numbers.append(number)
    return numbers, last - first


def _framer(source: Source, options: ImportOptions) -> tuple[Framer, str]:
    """How to frame this source's pictures, and a sentence on what an automatic crop kept."""
    size = width, height = next(iter(source)).size
    stored = isinstance(source, Stored)
    crop = options.crop or ("none" if stored else "auto")
    box, note = Box(0, 0, width, height), ""
    if isinstance(crop, Box):
        box = crop
        if box.x + box.width > width or box.y + box.height > height:
            raise WorldletError(
                f"The crop {box} reaches outside {source.name}, which is {width}×{height}."
            )
    elif crop == "auto":
        found = find_game(picture.rgb(size) for picture in source.samples() if picture.size == size)
        box = found or box
        if found or options.crop:
            what = f"the crop {box}" if found else "the whole picture"
            note = f"Kept {what} of {source.name}, which is {width}×{height}."
    side = options.size or DEFAULT_SIZE
    shape = (height, width) if stored and not options.size else (side, side)
    return Framer(size, box, shape, options.fit), note


def _inherit(facts: Facts, known: Facts, numbers: np.ndarray) -> None:
    """What a cache of ours already knows is better than what can be seen in its frames."""
    shots = np.searchsorted(known.cuts, numbers, side="right")
    facts.cuts, facts.game = (np.flatnonzero(np.diff(shots)) + 1).tolist(), known.game
    if known.actions is not None:
        facts.actions = known.actions[numbers[:-1].clip(max=len(known.actions) - 1)]
        facts.action_names, facts.frozen = known.action_names, []
    if known.rewards is not None:
        facts.rewards = totals_between(known.rewards, numbers)
    if known.ends is not None:
        facts.ends = totals_between(known.ends, numbers) > 0
