"""Scores a world on frames that it never trained on, each figure beside its baseline."""

from typing import Any, NamedTuple

import numpy as np
import torch

from datasets.footage import Footage
from evaluation.action_scores import agreement, flow_clusters, flow_features
from evaluation.drift import search_for
from evaluation.heldout import (
    is_held_out,
    knows_game,
    recorded_actions,
    scoring_part,
    step_stride,
)
from models.format1.canvas import shift
from models.motion import measure_motion
from models.world import World
from utils.edges import edges
from utils.errors import WorldletError
from utils.metrics import decibels, psnr, squared_error, thumbnail
from utils.pixels import to_bytes, to_floats
from utils.progress import Report, silent

STEPS = (1, 4, 16)
CONTROL_STEP = 4
LONG_DREAM = 256
LATE_STEPS = (32, 64, 128)
_BATCH = 10

Scores = dict[str, Any]


class Effort(NamedTuple):
    windows: int = 100
    long_dreams: int = 8
    last_step: int = STEPS[-1]  # below that, drift and the inferred actions are left out too

    @classmethod
    def fitting(cls, world: World) -> "Effort":
        """In full; for a far slower world, what takes a few minutes."""
        return cls() if world.step_cost <= 1 else cls.within(10_000 / world.step_cost)

    @classmethod
    def within(cls, steps: float) -> "Effort":
        """The most thorough scoring that costs about this many dreamed steps."""
        long_dreams = int(min(0.35 * steps / LONG_DREAM, cls().long_dreams))
        windows = (steps - long_dreams * LONG_DREAM) / (STEPS[-1] + CONTROL_STEP + 8)
        return cls(int(np.clip(windows, 4, cls().windows)), long_dreams)


def evaluate(
    world: World, footage: Footage, effort: Effort | None = None, report: Report = silent
) -> Scores:
    """A measure that the footage is too short for is None, or is left out of `prediction`."""
    world.require("dream")
    effort = effort or Effort()
    part, stride = scoring_part(world, footage), step_stride(world, footage)
    steps = (footage.longest_shot(part) - 1) // stride + 1 - world.context_length
    if steps < 1:
        raise WorldletError(
            f"{footage.name} is too short to score: that takes {world.context_length * stride + 1} "
            f"held-out frames without a cut, and it has {footage.longest_shot(part)}."
        )
    length = world.context_length + max(
        step for step in STEPS if step <= min(steps, effort.last_step)
    )
    starts = _spread(
        footage.clip_starts(part, (length - 1) * stride + 1, moving=True), effort.windows
    )
    windows = starts[:, None] + np.arange(length) * stride
    stills = world.fit(
        footage[_spread(footage.clip_starts(part, 1, moving=True), 4 * effort.windows)]
    )
    prediction, control, played, dreams = _predict(world, footage, windows, report)
    scores = {
        "world": world.name,
        "footage": footage.name,
        "seen_game": knows_game(world, footage),
        "held_out": is_held_out(world, footage),
        "frames": [footage.facts.first_frame + end for end in (part.start, part.stop)],
        "windows": len(windows),
        "stride": stride,
        "bits_per_token": world.bits_per_token,
        "actions": "inferred" if recorded_actions(world, footage, starts) is None else "recorded",
        "reconstruction": {
            "psnr": psnr(world.decode(world.encode(stills[:, None]))[:, 0], stills),
            "thumbnail": psnr(thumbnail(stills), stills),
        },
        "prediction": prediction,
        "control": control,
    }
    if effort.last_step < STEPS[-1]:
        return scores
    late = _long_dreams(world, footage, windows, played, effort.long_dreams, report)
    return scores | {
        "edge_ratio": _edge_ratio(late.get(LONG_DREAM), stills),
        "drift": _drift(world, footage, windows, dreams, late),
        "inferred_actions": _judge_actions(world, footage, part, stride, 20 * effort.windows),
    }


def _spread(candidates: np.ndarray, count: int) -> np.ndarray:
    return candidates[
        np.linspace(0, len(candidates) - 1, min(count, len(candidates))).round().astype(int)
    ]


def _predict(
    world: World, footage: Footage, windows: np.ndarray, report: Report
) -> tuple[list[Scores], Scores | None, np.ndarray, np.ndarray]:
    """PSNR at each of STEPS, the control, and the actions and the dream of every window."""
    past, rng = world.context_length, np.random.default_rng(0)
    errors: dict[str, list[np.ndarray]] = {"psnr": [], "copy_last": [], "shift_last": []}
    random_errors, played, dreams = [], [], []
    for start in range(0, len(windows), _BATCH):
        report("Scoring", start / len(windows))
        indices = windows[start : start + _BATCH]
        clips = world.fit(footage[indices])
        context, truth = clips[:, :past], clips[:, past:]
        actions = recorded_actions(world, footage, indices[:, :-1])
        actions = world.infer_actions(clips) if actions is None else actions
        played.append(actions)
        before, after = actions[:, : past - 1], actions[:, past - 1 :]
        guesses = world.rollout(context, after, past_actions=before, seed=start)
        dreams.append(guesses)
        for name, frames in zip(
            errors, (guesses, context[:, -1:], _shifted(clips[:, past - 1 :])), strict=True
        ):
            errors[name].append(squared_error(frames, truth))
        if truth.shape[1] >= CONTROL_STEP:
            random = rng.integers(len(world.actions), size=(len(clips), CONTROL_STEP))
            guesses = world.rollout(context, random, past_actions=before, seed=start)
            random_errors.append(squared_error(guesses[:, -1], truth[:, CONTROL_STEP - 1]))
    pooled = {name: np.concatenate(parts) for name, parts in errors.items()}
    prediction = [
        {"step": step} | {name: decibels(error[:, step - 1]) for name, error in pooled.items()}
        for step in STEPS
        if step <= windows.shape[1] - past
    ]
    control = None
    if random_errors:
        true, random_psnr = (
            decibels(pooled["psnr"][:, CONTROL_STEP - 1]),
            decibels(np.concatenate(random_errors)),
        )
        control = {
            "delta_psnr": true - random_psnr,
            "true_actions": true,
            "random_actions": random_psnr,
        }
    return prediction, control, np.concatenate(played), np.concatenate(dreams)


def _shifted(clips: np.ndarray) -> np.ndarray:
    """Each clip's first frame, moved as the camera truly moved: no learning, but a look ahead."""
    shifted = []
    for clip in clips:
        motions = measure_motion(clip)
        travel = torch.from_numpy((motions * motions[:, 2:]).cumsum(axis=0))
        shifted.append(to_bytes(shift(to_floats(clip[:1]), travel)).numpy())
    return np.stack(shifted)


def _long_dreams(
    world: World,
    footage: Footage,
    windows: np.ndarray,
    played: np.ndarray,
    count: int,
    report: Report,
) -> dict[int, np.ndarray]:
    """Their frames at LATE_STEPS and the end, each driven by one window's play after another."""
    if not count:
        return {}
    chosen, past = _spread(np.arange(len(windows)), count), world.context_length
    keys = np.stack(
        [np.resize(np.roll(played[:, past - 1 :], -at, axis=0), LONG_DREAM) for at in chosen]
    )
    dream = world.start(
        world.fit(footage[windows[chosen, :past]]), past_actions=played[chosen, : past - 1]
    )
    late = {}
    for step, actions in enumerate(keys.T, 1):
        report("Dreaming on", step / LONG_DREAM)
        frames = dream.step(actions)
        if step in (*LATE_STEPS, LONG_DREAM):
            late[step] = frames
    return late


def _edge_ratio(dreamed: np.ndarray | None, real: np.ndarray) -> Scores | None:
    if dreamed is None or not (real_share := float(edges(real).mean())):
        return None
    share = float(edges(dreamed).mean())
    return {"ratio": share / real_share, "dream": share, "real": real_share, "dreams": len(dreamed)}


def _drift(
    world: World,
    footage: Footage,
    windows: np.ndarray,
    dreams: np.ndarray,
    late: dict[int, np.ndarray],
) -> list[Scores]:
    """Per step, the mean distance to the nearest real frame: of the dream, and of the truth."""
    search, own = search_for(footage), windows[:, world.context_length :]
    stride = int(windows[0, 1] - windows[0, 0])
    truth = np.stack([world.fit(footage[indices]) for indices in own])
    dream, real = (search.nearest(f, own, stride).distances.mean(axis=0) for f in (dreams, truth))
    rows = [(step, *pair) for step, pair in enumerate(zip(dream, real, strict=True), 1)]
    rows += [(step, search.nearest(f).distances.mean(), real.mean()) for step, f in late.items()]
    return [{"step": step, "dream": float(one), "real": float(other)} for step, one, other in rows]


def _judge_actions(world: World, footage: Footage, part: range, stride: int, most: int) -> Scores:
    """How evenly the inferred actions are used, and how well they match any recorded keys."""
    inferred, keys, flows = [], [], []
    pieces = (
        s[::stride][at : at + 257]
        for s in footage.shots(part)
        for at in range(0, len(s[::stride]) - 1, 256)
    )
    for piece in pieces:
        indices = np.array(piece[: most + 1])
        frames = world.fit(footage[indices])
        inferred.append(world.infer_actions(frames))
        if footage.actions is not None:
            keys.append(footage.actions[indices[:-1]])
            flows.append(flow_features(frames))
        if (most := most - len(inferred[-1])) <= 0:
            break
    codes = np.concatenate(inferred)
    shares = np.bincount(codes, minlength=len(world.actions)) / len(codes)
    scores: Scores = {"shares": dict(zip(world.actions, shares.tolist(), strict=True))}
    scores["largest_share"] = float(shares.max())
    if keys:
        pressed = np.concatenate(keys)
        scores |= agreement(codes, pressed)
        scores["optical_flow"] = agreement(flow_clusters(np.concatenate(flows)), pressed)
        scores["commonest_key"] = float(np.bincount(pressed).max() / len(pressed))
    return scores
