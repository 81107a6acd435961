"""Contact sheets of long dreams, from fixed starts and seeds. Nothing is picked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datasets import Footage
from evaluation.heldout import recorded_actions, scoring_part, step_stride
from models import World
from utils.figures import labelled, save_png, stack

DREAMS, HELD_STEPS = 4, 10


def contact_sheet(
    world: World, footage: Footage, steps: Sequence[int], keys: Sequence[str], path: Path
) -> None:
    """A row a dream, driven by the held-out play. Then, from its end, each of `keys` is held."""
    part, stride = scoring_part(world, footage), step_stride(world, footage)
    starts = footage.clip_starts(part, world.context_length * stride, moving=True)
    starts = starts[np.linspace(0, len(starts) - 1, DREAMS + 2).astype(int)[1:-1]]
    real = np.arange(part.start, part.stop, stride)
    played = recorded_actions(world, footage, real[:-1])
    played = world.infer_actions(world.fit(footage[real])) if played is None else played
    context = world.fit(footage[starts[:, None] + np.arange(world.context_length) * stride])
    first = (starts - part.start) // stride + world.context_length - 1
    dream, columns = world.start(context, seed=0), {"real": context[:, -1]}
    for step in range(1, steps[-1] + 1):
        frames = dream.step(played.take(first + step - 1, mode="wrap"))
        if step in steps:
            columns[str(step)] = frames
        if len(over := np.flatnonzero(dream.ended)):
            dream.replace(over, world.start(context[over]))
    for key in keys:
        branch = dream.fork()
        columns[f"+ {key}"] = [branch.step(key) for _ in range(HELD_STEPS)][-1]
    pictures = [labelled(stack(list(frames)), title, 11) for title, frames in columns.items()]
    save_png(path, stack(pictures, across=True))
