"""Which frames a world may be scored on, how far apart, and with which actions."""

import numpy as np

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage, stride_for
from models.world import World

_AMPLE = 100  # held-out frames


def trained_on(world: World, footage: Footage) -> bool:
    """Whether these very frames may have been in its training. When in doubt, yes."""
    if not world.holds_out:
        return True
    mine = footage.facts.fingerprint
    return any(s.name == footage.name or s.fingerprint == mine for s in world.config.trained_on)


def knows_game(world: World, footage: Footage) -> bool:
    game = footage.facts.game
    return (world.holds_out and trained_on(world, footage)) or any(
        game and s.game == game for s in world.config.trained_on
    )


def is_held_out(world: World, footage: Footage) -> bool:
    """Whether the frames that it is scored on are sure to be new to it. They are not if it held
    nothing out, or trained on another cut of the same video.
    """
    if not world.holds_out:
        return False
    facts = footage.facts
    prints = [s.fingerprint for s in world.config.trained_on if s.name == footage.name]
    return bool(facts.game) or all(each == facts.fingerprint for each in prints)


def scoring_part(world: World, footage: Footage) -> range:
    """The held-out tenth; or all of a short clip, if the world never saw any of it."""
    if len(footage.held_out) >= _AMPLE or trained_on(world, footage):
        return footage.held_out
    return range(footage.training.start, len(footage))


def step_stride(world: World, footage: Footage, fps: float = DEFAULT_FPS) -> int:
    """Frames per step: a world steps at its own rate, and at `fps` if it has none."""
    return stride_for(footage.fps, world.fps or fps)


def key_table(world: World, footage: Footage) -> np.ndarray | None:
    """The world's action for each of the footage's keys, if it was trained on those keys."""
    names = footage.action_names
    if footage.actions is None or world.config.codes is not None or set(names) - set(world.actions):
        return None
    return np.array([world.actions.index(name) for name in names])


def recorded_actions(
    world: World, footage: Footage, frame_indices: np.ndarray
) -> np.ndarray | None:
    """The world's actions that lead on from these frames, if the footage recorded them."""
    table = key_table(world, footage)
    return (
        None if table is None or footage.actions is None else table[footage.actions[frame_indices]]
    )
