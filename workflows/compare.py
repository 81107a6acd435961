"""Several worlds on the same held-out windows: one table, and one video."""

import math
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import Footage
from datasets.opening import open_for_scoring
from evaluation.evaluate import Effort, evaluate
from evaluation.heldout import recorded_actions, scoring_part, step_stride
from models.world import World
from utils.errors import WorldletError
from utils.figures import labelled, stack, zoom_for
from utils.frames import enlarge, resize_frames
from utils.outputs import mark
from utils.progress import Report, silent
from utils.video import video_writer
from workflows.choices import check_out

_CLIPS, _STEPS = 3, 32  # in the video
_TIMED = 15  # steps


def compare(
    source: str, names: Sequence[str], out: Path | None = None, report: Report = silent
) -> dict[str, Any]:
    if len(names) < 2:
        raise WorldletError("compare needs two worlds or more. `eval` scores one.")
    if out:
        check_out(out, ("mp4", "gif"))
    worlds = [World.from_pretrained(name, device=None) for name in names]
    if len({world.name for world in worlds}) < len(worlds):
        for world, name in zip(worlds, names, strict=True):
            world.name = name
    footage = open_for_scoring(source, report)
    strides = {world.name: step_stride(world, footage) for world in worlds if world.fps}
    if len(set(strides.values())) > 1:
        each = ", ".join(f"{name} {value}" for name, value in strides.items())
        raise WorldletError(f"These worlds differ in their frames a step: {each}.")
    stride = min(strides.values(), default=step_stride(worlds[0], footage))
    part = min((scoring_part(world, footage) for world in worlds), key=len)
    context, effort = max(w.context_length for w in worlds), min(map(Effort.fitting, worlds))
    shape = min((world.fit(footage[0]).shape[:2] for world in worlds), key=math.prod)
    alike: dict[str, Any] = {"part": part, "stride": stride, "context": context, "shape": shape}
    scores = [
        evaluate(world, footage, effort, report, **alike) | {"cost": _cost(world, footage)}
        for world in worlds
    ]
    if out:
        _film(worlds, footage, part, stride, out)
    return {"scores": scores, "out": out and str(out)}


def _cost(world: World, footage: Footage) -> dict[str, Any]:
    frame = world.fit(footage[0])
    dream = world.start(frame)
    seconds = timeit.repeat(lambda: dream.step(0), number=1, repeat=_TIMED)
    return {
        "frame_shape": frame.shape[:2],
        "parameters": world.parameter_count,
        "training_steps": world.config.training_steps or None,
        "step_ms": 1000 * float(np.median(seconds)),
    }


def _film(worlds: list[World], footage: Footage, part: range, stride: int, out: Path) -> None:
    past = max(world.context_length for world in worlds)
    length = min(past + _STEPS, (footage.longest_shot(part) - 1) // stride + 1)
    indices, frames = footage.pick_clips(part, np.arange(length) * stride, _CLIPS, 0)
    shape = max((world.fit(frames[0, 0]).shape[:2] for world in worlds), key=math.prod)
    columns = [frames[:, past:]]
    for world in worlds:
        clips, actions = world.fit(frames), recorded_actions(world, footage, indices)
        actions = world.infer_actions(clips) if actions is None else actions
        before, after = actions[:, : past - 1], actions[:, past - 1 :]
        columns.append(world.rollout(clips[:, :past], after, past_actions=before))
    columns = [resize_frames(column, *shape) for column in columns]
    titles, zoom = ["Real", *(world.name for world in worlds)], zoom_for(columns[0], 256)
    with video_writer(out, footage.fps / stride, mark("compare")) as add:
        for place in np.ndindex(columns[0].shape[:2]):
            pictures = (enlarge(column[place], zoom) for column in columns)
            add(stack(list(map(labelled, pictures, titles)), across=True))
