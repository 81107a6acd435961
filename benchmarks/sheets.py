"""Contact sheets of long dreams, from fixed starts and seeds. Nothing is picked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datasets import Footage
from evaluation.endurance import Begin, dream_on
from evaluation.heldout import recorded_actions, scoring_part, step_stride
from models import World
from utils.figures import labelled, save_png, stack

DREAMS, HELD_STEPS = 4, 10


def held_out_play(
    world: World, footage: Footage, count: int, steps: int, part: range | None = None
) -> tuple[np.ndarray, Begin, np.ndarray]:
    """Evenly spread contexts, what begins their dreams, and the keys played from there."""
    part, stride = part or scoring_part(world, footage), step_stride(world, footage)
    starts = footage.clip_starts(part, world.context_length * stride, moving=True)
    starts = starts[np.linspace(0, len(starts) - 1, count + 2).astype(int)[1:-1]]
    real = np.arange(part.start, part.stop, stride)
    played = recorded_actions(world, footage, real)
    played = world.infer_actions(world.fit(footage[real])) if played is None else played
    context = world.fit(footage[starts[:, None] + np.arange(world.context_length) * stride])
    first = (starts - part.start) // stride + world.context_length - 1
    keys = played.take(first[:, None] + np.arange(steps), mode="wrap")
    return context, lambda rows: world.start(context[rows]), keys


def contact_sheet(
    world: World, footage: Footage, steps: Sequence[int], keys: Sequence[str], path: Path
) -> None:
    """A row a dream, driven by the held-out play. Then, from its end, each of `keys` is held."""
    context, begin, played = held_out_play(world, footage, DREAMS, steps[-1])
    columns = {"real": context[:, -1]}
    for step, (dream, frames) in enumerate(dream_on(begin, played), 1):  # noqa: B007
        if step in steps:
            columns[str(step)] = frames
    for key in keys:
        branch = dream.fork()
        columns[f"+ {key}"] = [branch.step(key) for _ in range(HELD_STEPS)][-1]
    pictures = [labelled(stack(list(frames)), title, 11) for title, frames in columns.items()]
    save_png(path, stack(pictures, across=True))
