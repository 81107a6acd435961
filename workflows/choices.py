"""Checks what a user chose, and fills in what they left out."""

from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from datasets.catalog import BUILT_IN, DEFAULT_FPS, TINYWORLDS, Game
from datasets.footage import Footage, stride_for
from datasets.opening import open_for_scoring, resolve
from evaluation.heldout import is_held_out, knows_game
from models.storage import GENERAL_WORLD, named_worlds
from models.world import World
from utils.errors import WorldletError, quoted, whole_number
from utils.names import BUILT_IN_PREFIX
from utils.progress import Report, silent

MAX_FPS = 120
MAX_SEED = 2**53
_STRIDES = (1, 2, 3, 4, 5, 6, 10, 12, 15)


def default_world(game: str) -> str:
    return BUILT_IN_PREFIX + (game if game in named_worlds() else GENERAL_WORLD)


def open_pair(
    footage: str, world: str | None, report: Report = silent, *, few_clips: bool = False
) -> tuple[World, Footage]:
    """A world, or else the game's own, and the frames to score it on."""
    found = resolve(footage)
    name = world or default_world(found.name if isinstance(found, Game) else "")
    opened = World.from_pretrained(name, device=None)
    frames = open_for_scoring(found, report, few_clips=few_clips)
    # The footage may turn out to be a recording of a known game.
    if not world and (own := default_world(frames.facts.game)) != name:
        opened = World.from_pretrained(own, device=None)
    return opened, frames


def default_fps(game: str) -> int:
    row = (BUILT_IN | TINYWORLDS).get(game)
    return row.fps if row else DEFAULT_FPS


def check_fps(fps: object) -> float | None:
    if fps is None:
        return None
    if isinstance(fps, bool) or not isinstance(fps, Real) or not 1 <= fps <= MAX_FPS:  # type: ignore[operator]
        raise WorldletError(f"fps must be a number from 1 to {MAX_FPS}, not {quoted(fps)}.")
    return float(fps)


def check_seed(seed: object) -> int:
    return whole_number("seed", seed, 0, MAX_SEED)


def check_format(name: object, allowed: Sequence[str]) -> str:
    if not isinstance(name, str) or name.lower() not in allowed:
        raise WorldletError(f"The format must be {' or '.join(allowed)}, not {quoted(name)}.")
    return name.lower()


def check_out(path: Path, allowed: Sequence[str]) -> None:
    if path.suffix.lower().lstrip(".") not in allowed:
        raise WorldletError(f"{quoted(path.name)} must end in .{' or .'.join(allowed)}.")


def distinct_rates(source_fps: float) -> list[int]:
    """Frame rates to offer, fastest first, no two of which read the footage alike."""
    rates = sorted({round(source_fps) // stride for stride in _STRIDES} | {1})
    usable = [rate for rate in rates if 3 <= rate <= MAX_FPS] or [
        max(1, min(round(source_fps), MAX_FPS))
    ]
    return sorted({stride_for(source_fps, rate): rate for rate in usable}.values(), reverse=True)


def footage_notes(world: World, footage: Footage) -> list[str]:
    """What a reader of any score on this footage should know."""
    notes = [footage.facts.warning, footage.facts.note]
    if not is_held_out(world, footage):
        notes.append(f"The world {world.name} may have trained on these frames.")
    elif not knows_game(world, footage):
        notes.append(f"The world {world.name} has never seen this game.")
    return [note for note in notes if note]
