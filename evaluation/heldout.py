"""Which frames a world may be scored on, how far apart, and with which actions."""

import functools
import threading
from collections.abc import Iterator

import cachetools
import numpy as np

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage, keys_between, stride_for
from models.config import Source
from models.storage import read_config, shipped_worlds
from models.world import World
from utils import trace
from utils.errors import WorldletError

_AMPLE = 100  # held-out frames
_MOST_STRETCHES = 512
# The footage of worlds that earlier releases shipped. Users' worlds may have started from those.
_ONCE_SHIPPED = {
    "40000-31f3fa16",
    "30000-09738769",
    "50000-2b9e4af6",
    "160000-33ca5864",
    "200000-dbf12497",
}


def trained_on(world: World, footage: Footage) -> bool:
    """Whether any of its frames may have been in the world's training. When in doubt, yes."""
    mine = footage.facts.fingerprint
    return (
        not world.holds_out
        or any(source.fingerprint == mine for source in world.config.trained_on)
        or any(_may_have_shown(world, footage, range(len(footage))))
    )


def knows_game(world: World, footage: Footage) -> bool:
    game = footage.facts.game
    by_name = any(game and source.game == game for source in world.config.trained_on)
    return by_name or (world.holds_out and trained_on(world, footage))


def is_held_out(world: World, footage: Footage, part: range | None = None) -> bool:
    """Whether the frames that it is scored on are sure to be new to it, by their content."""
    part = part or scoring_part(world, footage)
    return world.holds_out and not any(_may_have_shown(world, footage, part))


def _may_have_shown(world: World, footage: Footage, part: range) -> Iterator[bool]:
    """For each footage that the world trained on but this very one, whose last tenth it left."""
    facts = footage.facts
    for source, known in world.traces():
        its_slab = facts.first_frame and source.game == source.name == facts.game
        if source.fingerprint == facts.fingerprint or its_slab:
            continue
        if len(known) >= trace.SHORTEST:
            yield _shares_a_stretch(footage, part, source, known)
        else:  # only its name and its game are known
            other_game = bool(source.game and facts.game and source.game != facts.game)
            yield not (other_game or source.fingerprint in _unpublished())


@cachetools.cached(
    cachetools.LRUCache(256),
    lambda f, part, source, _: (f.facts.fingerprint or f.path, f.fps, part, source),
    threading.Lock(),
)
def _shares_a_stretch(footage: Footage, part: range, source: Source, known: np.ndarray) -> bool:
    """`known` is the trace of `source`. A stretch may begin before `part`."""
    seconds = source.trace_seconds
    apart = seconds * footage.fps
    wanted = max(trace.STRETCH_ENTRIES, round(trace.STRETCH_SECONDS / seconds))
    length = min(wanted, len(known), int((part.stop - 1) / apart) + 1)
    if length < trace.SHORTEST:
        return False
    back = np.round(np.arange(1 - length, 1) * apart).astype(int)
    # A trace has every n-th frame, so each of n frames in a row is tried as a stretch's last.
    phases = np.arange(int(np.ceil(apart)))
    lasts = np.arange(max(part.start, -back[0]), part.stop)
    spread = max(1, min(len(lasts) // -back[0] + 2, _MOST_STRETCHES // len(phases)))
    firsts = np.linspace(0, max(0, len(lasts) - len(phases)), spread).astype(int)
    chosen = lasts[np.unique((firsts[:, None] + phases).clip(max=len(lasts) - 1))]
    indices, ours = chosen[:, None] + back, _frame_traces(footage)
    new = np.unique(indices[np.isnan(ours[indices]).any(axis=2)])
    for start in range(0, len(new), 256):
        piece = new[start : start + 256]
        ours[piece] = trace.trace_of(footage[piece])
    return trace.any_in(ours[indices], known)


@cachetools.cached(
    cachetools.LRUCache(8), lambda f: (f.facts.fingerprint or f.path, len(f)), threading.Lock()
)
def _frame_traces(footage: Footage) -> np.ndarray:
    """NaN until a frame is read. A world may have dozens of sources, which ask for the same."""
    return np.full((len(footage), trace.WIDTH), np.nan, np.float32)


@functools.cache
def _unpublished() -> set[str | None]:
    """Fingerprints of what the shipped worlds trained on, which was recorded for them alone."""
    configs = map(read_config, shipped_worlds().values())
    return _ONCE_SHIPPED | {source.fingerprint for each in configs for source in each.trained_on}


def scoring_part(world: World, footage: Footage) -> range:
    """The held-out tenth; or all of a short clip, if the world never saw any of it."""
    if len(footage.held_out) >= _AMPLE or trained_on(world, footage):
        return footage.held_out
    return range(footage.training.start, len(footage))


def step_stride(world: World, footage: Footage, fps: float = DEFAULT_FPS) -> int:
    """Frames per step: a world steps at its own rate, and at `fps` if it has none."""
    return stride_for(footage.fps, world.fps or fps)


def held_out_clips(world: World, footage: Footage, fps: float, count: int, seed: int) -> np.ndarray:
    """[count, T]: the indices of contexts to start dreams from, where something moves."""
    offsets = np.arange(world.context_length) * step_stride(world, footage, fps)
    starts = footage.clip_starts(scoring_part(world, footage), offsets[-1] + 1, moving=True)
    if not len(starts):
        raise WorldletError(
            f"{footage.name} has no {offsets[-1] + 1} frames in a row to start from."
        )
    return np.random.default_rng(seed).choice(starts, count)[:, None] + offsets


def key_table(world: World, footage: Footage) -> np.ndarray | None:
    """The world's action for each of the footage's keys, if it was trained on those keys."""
    names = footage.action_names
    if footage.actions is None or world.config.codes is not None or set(names) - set(world.actions):
        return None
    return np.array([world.actions.index(name) for name in names])


def recorded_actions(world: World, footage: Footage, clips: np.ndarray) -> np.ndarray | None:
    """The world's actions between the frames at these indices [..., T], if they were recorded."""
    table = key_table(world, footage)
    if table is None or footage.actions is None:
        return None
    return table[keys_between(footage.actions, clips)]
