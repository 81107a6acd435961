"""Turns sources of pictures into a cache: in order, and in constant memory.

One pass is the rule. A second is made if the first finds an uneven rate, or flicker.
"""

import collections
import functools
import itertools
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets.cache import CacheWriter, Facts, write_cache
from datasets.importing.crop import Box, find_game
from datasets.importing.cuts import ShotFinder
from datasets.importing.flicker import WINDOW, period_of, with_flickering
from datasets.importing.options import DEFAULT_SIZE, MAX_FPS, Framer, ImportOptions, resampled
from datasets.importing.pictures import Picture, Source
from datasets.importing.pixels import DARK
from datasets.importing.sources import Stored
from datasets.importing.steps import Steps, join_steps
from utils.errors import WorldletError
from utils.progress import Report, silent

_PAUSE = 0.5  # seconds; a picture that stays for longer says nothing of the rate
_LONGEST_HOLD = 2  # seconds of a pause that are kept, when the importer chooses the rate
_CROPPED_SIZES = 4  # of one source; any further sizes are kept whole
_MOST_NOTES = 6
_TRAINING_THINS_FROM = 30  # frames a second


class _Plan(NamedTuple):
    fps: float | None = None  # to resample at, where the user gave none
    flicker: int = 0  # its period


class _Again(Exception):
    """Gives up a pass, for a better plan."""


@dataclass
class _Copied:
    """For each frame written, its number and its time in the source."""

    numbers: array = field(default_factory=lambda: array("i"))
    times: array = field(default_factory=lambda: array("d"))
    periods: list[int] = field(default_factory=list)  # of flicker, at a few places


def import_sources(
    sources: Sequence[Source],
    out: Path,
    options: ImportOptions,
    report: Report = silent,
    *,
    most_frames: int | None = None,
) -> None:
    """Each source begins a new shot, and `options` apply to each."""
    if options.fps and sources[0].framed and sources[0].fps_assumed:
        raise WorldletError(
            f"{sources[0].name} states no frame rate. Give --source-fps, or use --every."
        )
    try:
        _Pass(options, None, report, most_frames).write(sources, out)
    except _Again as again:
        _Pass(options, again.args[0], report, most_frames).write(sources, out)


class _Pass:
    def __init__(
        self, options: ImportOptions, plan: _Plan | None, report: Report, most: int | None
    ) -> None:
        self._options, self._report, self._most = options, report, most
        self._first, self._plan = plan is None, plan or _Plan()
        self._finder, self._notes, self._lit = ShotFinder(), list[str](), False
        self._shape: tuple[int, int] | None = None

    def write(self, sources: Sequence[Source], out: Path) -> None:
        facts, options = Facts(), self._options
        # No cut is guessed where they are given.
        self._guessing = not all(
            s.steps and s.steps.cuts is not None and s.steps.actions is not None for s in sources
        )
        with write_cache(out, facts) as cache:
            copies = [self._copy(source, cache) for source in sources if cache.count != self._most]
            rate, even = sources[0].fps / (options.every or 1), True
            if not all(s.framed and s.fps == sources[0].fps for s in sources):
                rate, even = _rate(copies, rate)
            votes = np.bincount([n for copy in copies for n in copy.periods], minlength=2)
            flickers = votes[1:].sum() > max(1, votes.sum() / 4)
            period = int(1 + votes[1:].argmax()) if flickers else 0
            better = _Plan(None if even or options.fps else rate, period)
            if self._first and better != self._plan:
                raise _Again(better)
            facts.fps = options.fps or self._plan.fps or rate
            self._describe(facts, sources, copies)

    def _copy(self, source: Source, cache: CacheWriter) -> _Copied:
        options, copied = self._options, _Copied()
        framers: dict[tuple[int, int], Framer] = {}

        @functools.lru_cache(2 * WINDOW)
        def framed(picture: Picture) -> np.ndarray:
            if picture.size not in framers:
                framers[picture.size] = self._framer(source, picture.size, list(framers))
            return framers[picture.size](picture)

        ahead: dict[int, list[Picture]] = {}
        pictures = options.part(source)
        # If the import does not thin a fast video, training will.
        fps = options.fps or (source.fps if source.framed else _TRAINING_THINS_FROM)
        if (options.every or 1) > 1 or fps < 0.75 * source.fps:
            pictures = _looking_ahead(pictures, ahead)
        pictures = options.thinned(pictures)
        if self._plan.fps:
            pictures = resampled(pictures, self._plan.fps, _LONGEST_HOLD)
        for number, picture in itertools.islice(pictures, self._most and self._most - cache.count):
            done = len(copied.numbers)
            if not done or number != copied.numbers[-1]:
                frame = plain = framed(picture)
                following = ahead.get(number, ())
                if len(following) >= 2 * self._plan.flicker - 1 > 0:
                    frame = with_flickering([frame, *map(framed, following)], self._plan.flicker)
                elif len(following) == WINDOW - 1 and done % (4 if done < 32 else 64) == 0:
                    copied.periods.append(period_of([frame, *map(framed, following)]))
                self._lit = self._lit or frame.max() > (DARK if source.framed else 4)
            cache.add(frame)
            if self._guessing:
                self._finder.add(plain)
            if done % 32 == 0:
                self._report(
                    f"Reading {source.name.partition('/')[0]}",
                    source.seconds and picture.time / source.seconds,
                )
            copied.numbers.append(number)
            copied.times.append(picture.time)
        if not copied.numbers:
            raise WorldletError(
                f"{source.name} has {source.count()} frames, and none from start "
                f"{options.start or 0} to end {'1.0' if options.end is None else options.end}."
            )
        return copied

    def _framer(
        self, source: Source, size: tuple[int, int], earlier: list[tuple[int, int]]
    ) -> Framer:
        """For a source's pictures of one size."""
        options, (width, height) = self._options, size
        crop, box = options.crop or ("none" if source.framed else "auto"), Box(0, 0, *size)
        if earlier:
            self._notes.append(f"{source.name} changes its size to {width}×{height} on the way.")
        if isinstance(crop, Box):
            scale = np.divide(size, (earlier or [size])[0])
            box = Box(*(np.array(crop) * np.tile(scale, 2)).astype(int).clip([0, 0, 1, 1]).tolist())
            if not earlier and (box.x + box.width > width or box.y + box.height > height):
                raise WorldletError(
                    f"The crop {box} reaches outside {source.name}, which is {width}×{height}."
                )
        elif crop == "auto" and len(earlier) < _CROPPED_SIZES:
            found = find_game(each.rgb(size) for each in source.samples() if each.size == size)
            box = found or box
            if found or options.crop:
                what = f"the crop {box}" if found else "the whole picture"
                self._notes.append(f"Kept {what} of {source.name}, which is {width}×{height}.")
        side = options.size or DEFAULT_SIZE
        shape = (height, width) if source.framed and not options.size else (side, side)
        self._shape = self._shape or shape
        if source.framed and min(shape) > max(size):
            self._notes.append(
                f"{source.name} is enlarged from {width}×{height}, which adds no detail. For "
                f"that, record it again with --size {side}."
            )
        if shape != self._shape:
            self._notes.append(f"{source.name} is resized to match the first recording.")
        return Framer(size, box, self._shape, options.fit)

    def _describe(self, facts: Facts, sources: Sequence[Source], copies: list[_Copied]) -> None:
        kept: list[Steps] = []
        guessed = np.array(self._finder.cuts() if self._guessing else [], int)
        cuts, start = set(), 0
        for source, copy in zip(sources, copies, strict=False):
            steps, stop = source.steps or Steps(), start + len(copy.numbers)
            kept.append(part := steps.of_frames(np.asarray(copy.numbers), np.asarray(copy.times)))
            found = guessed if part.cuts is None else start + 1 + np.flatnonzero(part.cuts)
            cuts |= {start, *found[(start < found) & (found < stop)].tolist()}
            start = stop
        join_steps(facts, kept)
        facts.cuts = sorted(cuts - {0})
        facts.frozen = self._finder.frozen(facts.fps) if facts.actions is None else []
        first, notes = sources[0], [*(source.note for source in sources), *self._notes]
        if isinstance(first, Stored) and first.footage.facts.fingerprint:
            facts.game = first.footage.facts.game
        elif first.fps_assumed or (isinstance(first, Stored) and first.fps_nominal):
            assumed = f"{first.fps:g} fps is assumed"
            notes.insert(0, f"No frame rate is stated, so {assumed}. --source-fps sets it.")
        if self._plan.fps:
            notes.append(f"The rate is uneven, so it is resampled to {facts.fps:.4g} fps.")
        if self._plan.flicker:
            notes.append("Sprites that flicker are merged into the frames that are kept.")
        dark = "" if self._lit else f"Every frame of {first.name} is black, or nearly."
        facts.note, facts.warning = map(_sentences, (notes, [*(s.warning for s in sources), dark]))


def _looking_ahead(
    pictures: Iterator[tuple[int, Picture]], ahead: dict[int, list[Picture]]
) -> Iterator[tuple[int, Picture]]:
    """Keeps in `ahead` the rest of the window after each of the last two."""
    window = collections.deque(itertools.islice(pictures, WINDOW))
    while window:
        number, picture = window.popleft()
        ahead.pop(number - 2, None)
        ahead[number] = [each for _, each in window]
        yield number, picture
        window.extend(itertools.islice(pictures, 1))


def _rate(copies: Sequence[_Copied], stated: float) -> tuple[float, bool]:
    """The rate of the play, and whether all of it keeps to that."""
    own = [np.diff(copy.times) for copy in copies if len(copy.times) > 1]
    own = [gaps[gaps <= max(_PAUSE, 4 * np.median(gaps))] for gaps in own]
    if not own or not (gaps := np.concatenate(own)).sum():
        return stated, True
    usual = np.abs(gaps - np.median(gaps)) <= 0.55 * np.median(gaps)
    if len(gaps) < 16 or not gaps[usual].sum():  # too few to tell a usual rate by
        usual[:] = True
    rate = 1 / gaps[usual].mean()
    drifting = np.array(
        [part.mean() for part in np.array_split(gaps[usual], max(1, usual.sum() // 24))]
    )
    rates = [1 / each.mean() for each in own if len(each) > 1] if len(own) > 1 else []
    even = gaps[~usual].sum() <= 0.03 * gaps.sum() and np.ptp(drifting) * rate < 0.15
    even = even and all(abs(each / rate - 1) < 0.03 for each in rates)
    if not even and rates:  # the fastest recording loses no frame
        rate = max(1 / each[each <= 1.55 * np.median(each)].mean() for each in own if each.any())
    # The stated rate is exact where it is true, and times are often rounded.
    exact = (
        each for each, near in ((stated, 0.01), (round(rate), 0.005)) if abs(each / rate - 1) < near
    )
    return float(next(exact, rate)) if even else min(MAX_FPS, float(next(exact, rate))), bool(even)


def _sentences(notes: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, notes)))
    more = [f"And {len(distinct) - _MOST_NOTES} more such notes."] * (len(distinct) > _MOST_NOTES)
    return " ".join(distinct[:_MOST_NOTES] + more)
