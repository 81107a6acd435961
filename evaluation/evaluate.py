"""Scores a world on frames that it never trained on, each figure beside its baseline."""

import collections
import functools
from typing import NamedTuple

import numpy as np
import torch

from datasets.footage import Footage
from evaluation.action_scores import agreement, flow_clusters, flow_features
from evaluation.drift import search_for
from evaluation.endurance import LONG_DREAM, LongDreams, frechet_distance, is_still, moved
from evaluation.heldout import (
    is_held_out,
    key_table,
    knows_game,
    recorded_actions,
    scoring_part,
    step_stride,
)
from evaluation.liveliness import Span, dreamed_rewards, late_dreams, spread
from evaluation.probes import IN_STEP_LIMIT, SEEDS, can_probe, in_step, probe_rules
from evaluation.rules import PROBES
from evaluation.verdict import Scores, verdict
from models.motion import measure_motion, shifted
from models.world import World
from utils.errors import WorldletError
from utils.frames import decibels, psnr, resize_frames, squared_error, thumbnail
from utils.pixels import to_bytes, to_floats
from utils.progress import Report, silent

STEPS = (1, 4, 16)
CONTROL_STEP = 4
_BATCH = 10
_PROBE_STEPS = 500
_RESAMPLES = 1000


class Effort(NamedTuple):
    windows: int = 100
    long_dreams: int = 8
    last_step: int = STEPS[-1]  # below that, drift and the inferred actions are left out too
    probes: bool = False  # of the rules, in our own games
    late_dreams: int = 0

    @classmethod
    def fitting(cls, world: World) -> "Effort":
        """In full; for a far slower world, what takes a few minutes."""
        return IN_FULL if world.step_cost <= 1 else cls(12, 0, late_dreams=1)


IN_FULL = Effort(probes=True, late_dreams=24)
AFTER_TRAINING = Effort(windows=40, long_dreams=0, late_dreams=12)  # the same for every run


def evaluate(
    world: World,
    footage: Footage,
    effort: Effort | None = None,
    report: Report = silent,
    *,
    part: range | None = None,
    stride: int | None = None,
    context: int = 0,
    shape: tuple[int, int] | None = None,
) -> Scores:
    """A measure that the footage is too short for is None, or is left out of `prediction`.

    To compare worlds, give them the same `part` of the footage and `stride`, and as `context` the
    longest of theirs. Then they dream the very same frames. PSNR is measured at the frame `shape`.
    """
    world.require("dream")
    effort = effort or IN_FULL
    part, stride = part or scoring_part(world, footage), stride or step_stride(world, footage)
    context = max(context, world.context_length)
    steps = (footage.longest_shot(part) - 1) // stride + 1 - context
    if steps < 1:
        raise WorldletError(
            f"{footage.name} is too short to score: that takes {context * stride + 1} "
            f"held-out frames without a cut, and it has {footage.longest_shot(part)}."
        )
    length = context + max(step for step in STEPS if step <= min(steps, effort.last_step))
    starts = spread(
        footage.clip_starts(part, (length - 1) * stride + 1, moving=True), effort.windows
    )
    windows = starts[:, None] + np.arange(context - world.context_length, length) * stride
    stills = world.fit(
        footage[spread(footage.clip_starts(part, 1, moving=True), 4 * effort.windows)]
    )
    shape = shape or stills.shape[1:3]
    measures, played, dreams, real_stillness = _predict(world, footage, windows, shape, report)
    redrawn, shown = (
        resize_frames(each, *shape)
        for each in (world.decode(world.encode(stills[:, None]))[:, 0], stills)
    )
    scores = {
        "world": world.name,
        "footage": footage.name,
        "seen_game": knows_game(world, footage),
        "held_out": is_held_out(world, footage, part),
        "frames": [footage.facts.first_frame + end for end in (part.start, part.stop)],
        "windows": len(windows),
        "stride": stride,
        "bits_per_token": world.bits_per_token,
        "actions": "inferred" if key_table(world, footage) is None else "recorded",
        "reconstruction": {
            "psnr": psnr(redrawn, shown),
            "thumbnail": psnr(thumbnail(shown), shown),
        },
        **measures,
    }
    if effort.late_dreams:
        span = Span(footage, part, stride)
        late = late_dreams(world, span, effort.late_dreams, context, report)
        scores["late"] = late and late.scores
        scores["rewards"] = dreamed_rewards(world, span, 2 * effort.windows, context)
    if effort.last_step >= STEPS[-1]:
        # A dream that stood still would otherwise be compared with its own first frame.
        half = -(-len(windows) // 2)
        long = _long_dreams(world, footage, windows[:half], played, effort.long_dreams, report)
        scores |= {
            "edge_ratio": long and long.edge_ratio(stills),
            "stillness": long and {"share": long.stillness, "baseline": real_stillness},
            "frechet": long and _frechet(world, footage, long.sample, stills[len(stills) // 2 :]),
            "drift": _drift(world, footage, windows, dreams, long.at if long else {}),
            "inferred_actions": _judge_actions(world, footage, part, stride, 20 * effort.windows),
        }
    if effort.probes and can_probe(world, game := footage.facts.game):
        scores["rules"] = probe_rules(
            world, game, _PROBE_STEPS, SEEDS[: effort.long_dreams], report
        )
        if PROBES[game].has_ball:
            median = float(np.median(in_step(world, game)))
            scores["in_step"] = {"median": median, "baseline": IN_STEP_LIMIT, "seeds": len(SEEDS)}
    return scores | {"verdict": verdict(scores)}


def _predict(
    world: World, footage: Footage, windows: np.ndarray, shape: tuple[int, ...], report: Report
) -> tuple[Scores, np.ndarray, np.ndarray, float]:
    """The measures at STEPS; each window's actions and dream; and how still the truth is."""
    past, rng = world.context_length, np.random.default_rng(0)
    found: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    for start in range(0, len(windows), _BATCH):
        report("Scoring", start / len(windows))
        indices = windows[start : start + _BATCH]
        clips = world.fit(footage[indices])
        actions = recorded_actions(world, footage, indices)
        actions = world.infer_actions(clips) if actions is None else actions
        dream = functools.partial(
            world.rollout, clips[:, :past], past_actions=actions[:, : past - 1], seed=start
        )
        real, dreams = resize_frames(clips[:, past - 1 :], *shape), dream(actions[:, past - 1 :])
        last, truth, guesses = real[:, :1], real[:, 1:], resize_frames(dreams, *shape)
        batch = {
            "actions": actions,
            "dreams": dreams,
            "still": is_still(clips[:, :-1], clips[:, 1:]),
            "psnr": squared_error(guesses, truth),
            "copy_last": squared_error(last, truth),
            "shift_last": squared_error(_shift_last(real), truth),
            "moving": _moving_errors(guesses, truth, last),
        }
        if truth.shape[1] >= CONTROL_STEP:
            random = dream(rng.integers(len(world.actions), size=(len(clips), CONTROL_STEP)))[:, -1]
            batch["random"] = squared_error(resize_frames(random, *shape), real[:, CONTROL_STEP])
        for name, values in batch.items():
            found[name].append(values)
    pooled = {name: np.concatenate(parts) for name, parts in found.items()}
    measures: Scores = {"prediction": [], "moving": [], "control": None}
    for step in (step for step in STEPS if step <= windows.shape[1] - past):
        errors = {name: pooled[name][:, step - 1] for name in ("psnr", "copy_last", "shift_last")}
        measures["prediction"].append(
            {"step": step, "interval": _interval(errors["psnr"], np.ones(len(windows)))}
            | {name: decibels(error) for name, error in errors.items()}
        )
        dreamed, copied, pixels = pooled["moving"][:, step - 1].T
        own, baseline = (decibels(each.sum() / max(1, pixels.sum())) for each in (dreamed, copied))
        measures["moving"].append(
            {
                "step": step,
                "psnr": own,
                "baseline": baseline,
                "interval": _interval(dreamed, pixels),
            }
        )
    if "random" in pooled:
        true, other = decibels(pooled["psnr"][:, CONTROL_STEP - 1]), decibels(pooled["random"])
        measures["control"] = {
            "delta_psnr": true - other,
            "true_actions": true,
            "random_actions": other,
        }
    return measures, pooled["actions"], pooled["dreams"], float(pooled["still"].mean())


def _interval(errors_N: np.ndarray, counts_N: np.ndarray) -> list[float]:
    """Of the pooled PSNR, with 95% confidence, by resampling the windows (the bootstrap)."""
    drawn = np.random.default_rng(0).integers(len(errors_N), size=(_RESAMPLES, len(errors_N)))
    means = errors_N[drawn].sum(axis=1) / np.maximum(1, counts_N[drawn].sum(axis=1))
    return [decibels(each) for each in np.quantile(means, [0.975, 0.025])]


def _moving_errors(dreams: np.ndarray, truth: np.ndarray, last: np.ndarray) -> np.ndarray:
    """[N, steps, 3]: the dream's and copy-last's summed errors on what moves, and its pixels."""
    mask = moved(last, dreams) | moved(last, truth)
    errors = [np.square(guess.astype(np.float32) - truth).mean(axis=-1) for guess in (dreams, last)]
    return np.stack([(each * mask).sum(axis=(2, 3), dtype=float) for each in (*errors, 1)], axis=2)


def _shift_last(clips: np.ndarray) -> np.ndarray:
    """Each clip's first frame, moved as the camera truly moved: no learning, but a look ahead."""
    guesses = []
    for clip in clips:
        motions = measure_motion(clip)
        travel = torch.from_numpy((motions * motions[:, 2:]).cumsum(axis=0))
        guesses.append(to_bytes(shifted(to_floats(clip[:1]), travel[:, :2])).numpy())
    return np.stack(guesses)


def _long_dreams(
    world: World,
    footage: Footage,
    windows: np.ndarray,
    played: np.ndarray,
    count: int,
    report: Report,
) -> LongDreams | None:
    """Each is driven by one window's play after another."""
    if not count:
        return None
    chosen, past = spread(np.arange(len(windows)), count), world.context_length
    keys = np.stack(
        [np.resize(np.roll(played[:, past - 1 :], -at, axis=0), LONG_DREAM) for at in chosen]
    )
    clips, before = world.fit(footage[windows[chosen, :past]]), played[chosen, : past - 1]
    return LongDreams(
        lambda rows: world.start(clips[rows], past_actions=before[rows]), keys, report
    )


def _frechet(world: World, footage: Footage, dreamed: np.ndarray, real: np.ndarray) -> Scores:
    """The baseline has as many frames as the dreams, since few frames overstate the distance."""
    trained = world.fit(footage[spread(np.array(footage.training), len(dreamed))])
    return {
        "distance": frechet_distance(dreamed, real),
        "baseline": frechet_distance(trained, real),
    }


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
