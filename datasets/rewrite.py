"""Caches that others wrote: read in place, and rewritten once when speed or cuts are needed.

TinyWorlds' chunks run along time, so one frame costs as much to read as thousands. A *slab* is the
last such run of frames: all that scoring needs, at a small part of the cost.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from datasets.cache import FORMAT_VERSION, Facts, write_cache
from datasets.footage import Footage, held_out_start
from datasets.h5 import frames_in_order
from datasets.importing import VERSION
from datasets.importing.cuts import ShotFinder
from utils.errors import Vanished
from utils.files import cache_dir, digest, sole_maker, stamp
from utils.progress import Report, silent

_REMAKES = 8
_SHORTEST_SLAB = 256
_MARGIN = 3  # frames on each side of a clip, for a cut to stand out from
_SLAB_BYTES = 2**24  # where the chunks suggest no length


def derived(
    kind: str,
    key: object,
    make: Callable[[Path], None],
    waiting: Callable[[], object] = bool,
    *,
    name: str = "",
) -> Footage:
    """The cache that `make` writes for `key`: made on first use, once, however many ask.

    Its folder may be deleted at any moment. Then it is made again; once open, it stays readable.
    """
    path = cache_dir(kind) / f"{digest(FORMAT_VERSION, key)}.h5"

    def made() -> Footage:
        if not path.exists():
            with sole_maker(path, waiting):
                if not path.exists():
                    make(path)
        return Footage(path, name=name)

    for _ in range(_REMAKES):
        with contextlib.suppress(Vanished):
            return made()
    return made()


def slab_of(frames: h5py.Dataset, skip: int) -> range:
    """The held-out frames in the last row of chunks, or the last two if that one is short."""
    count, length = len(frames), (frames.chunks or (1,))[0]
    least = (
        _SHORTEST_SLAB if length > 1 else max(_SHORTEST_SLAB, _SLAB_BYTES * count // frames.nbytes)
    )
    start = (count - least) // length * length
    return range(max(start, held_out_start(count, skip if skip < count else 0)), count)


def copy_frames(
    frames: h5py.Dataset, part: range, facts: Facts, path: Path, name: str, report: Report = silent
) -> None:
    """Writes `part` as a cache of our own, finding its cuts unless the facts already have them."""
    first = part.start
    facts = dataclasses.replace(
        facts,
        first_frame=first,
        cuts=[cut - first for cut in facts.cuts if cut > first],
        frozen=[(max(a - first, 0), b - first) for a, b in facts.frozen if b > first],
        actions=None if facts.actions is None else facts.actions[first:],
        rewards=None if facts.rewards is None else facts.rewards[first:],
        ends=None if facts.ends is None else facts.ends[first:],
    )
    finder = None if facts.fingerprint else ShotFinder()
    with write_cache(path, facts) as cache:
        for frame in frames_in_order(frames, part, name):
            cache.add(frame)
            if finder:
                finder.add(frame)
            if cache.count % 256 == 0:
                report(f"Preparing {name}", cache.count / len(part))
        if finder:
            facts.cuts, facts.frozen = finder.cuts(), finder.frozen(facts.fps)


class ForeignFootage(Footage):
    def prepare(self, report: Report = silent) -> Footage:
        if not self.facts.fingerprint:
            copy = self._copy("rewritten", range(len(self)), report)
            vars(self).update(vars(copy), training=self.training, held_out=self.held_out)
        return self

    def for_scoring(self) -> Footage:
        if self.facts.fingerprint or len(self.held_out) < _SHORTEST_SLAB:
            return self.prepare()
        slab = slab_of(self._frames(), self.training.start)
        return self._copy("slabs", slab, silent)

    def pick_clips(
        self, part: range, offsets: np.ndarray, count: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """At the cost of one read: draws spare clips from the slab, and looks for cuts in those."""
        slab = slab_of(self._frames(), self.training.start)
        stride = int(offsets[1]) if len(offsets) > 1 else 1
        around = np.arange(-_MARGIN, len(offsets) + _MARGIN) * stride
        starts = np.arange(max(part.start, slab.start) - around[0], part.stop - around[-1])
        if not self.facts.fingerprint and len(starts) >= _SHORTEST_SLAB // 2:
            drawn = np.random.default_rng(seed).choice(starts, 3 * count, replace=False)
            windows = self[drawn[:, None] + around]
            sound = (number for number, window in enumerate(windows) if _is_one_moving_shot(window))
            kept = sorted(itertools.islice(sound, count), key=drawn.item)
            if len(kept) == count:
                return drawn[kept, None] + offsets, windows[kept, _MARGIN:-_MARGIN]
        return super().pick_clips(part, offsets, count, seed)

    def _copy(self, kind: str, part: range, report: Report) -> Footage:
        def make(path: Path) -> None:
            copy_frames(self._frames(), part, self.facts, path, self.name, report)

        key = stamp(self.path), part, self.facts.game, VERSION
        return derived(kind, key, make, name=self.name)


def _is_one_moving_shot(frames: np.ndarray) -> bool:
    finder = ShotFinder()
    for frame in frames:
        finder.add(frame)
    return not finder.cuts() and not np.array_equal(frames[0], frames[-1])


def open_cache(path: Path, *, name: str = "", skip: int = 0) -> Footage:
    footage = Footage(path, name=name, skip=skip)
    return footage if footage.facts.fingerprint else ForeignFootage(path, name=name, skip=skip)
