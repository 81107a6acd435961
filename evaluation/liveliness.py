"""Whether a dream stays alive, by measures that know no game: what it is like long after its start,
and whether it pays the rewards that the footage does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from datasets.footage import Footage, totals_between
from evaluation.endurance import moved
from evaluation.heldout import recorded_actions
from models.world import Dream, World
from utils.progress import Report, silent

LATE = range(32, 96)  # steps after the real context
REWARD_STEPS = 8
_SHORTEST = LATE.start + 8  # steps of real footage, for a late frame to have its like
_HELD_STEPS, _MOST_KEYS = 4, 6  # of the trial of the keys
_FAINT = 0.25  # of the keys' usual effect at a real start


class Span(NamedTuple):
    """The frames that a world is scored on."""

    footage: Footage
    part: range
    stride: int

    def starts(self, context: int, steps: int) -> np.ndarray:
        """The frames that end a context, and have so many steps after them without a cut."""
        length = (context - 1 + steps) * self.stride + 1
        return (
            self.footage.clip_starts(self.part, length, moving=True) + (context - 1) * self.stride
        )

    def shot_ends(self, frames: np.ndarray) -> np.ndarray:
        stops = np.array([shot.stop for shot in self.footage.shots(self.part)])
        return stops[np.searchsorted(stops, frames, "right")]


def spread(candidates: np.ndarray, count: int) -> np.ndarray:
    return candidates[
        np.linspace(0, len(candidates) - 1, min(count, len(candidates))).round().astype(int)
    ]


class Replay(NamedTuple):
    """Dreams from real contexts, and the real footage that follows those."""

    dream: Dream
    actions: np.ndarray  # [N, steps]
    real: np.ndarray  # [N, 1 + steps, H, W, 3], from the context's last frame
    lasts: np.ndarray  # [N, steps]: whether the real shot lasts that long


def replay(world: World, span: Span, at: np.ndarray, steps: int) -> Replay:
    """Past the end of its shot, a dream gets the same actions again."""
    past = world.context_length
    indices = at[:, None] + np.arange(1 - past, steps + 1) * span.stride
    lasts = indices < span.shot_ends(at)[:, None]
    indices = np.where(lasts, indices, np.where(lasts, indices, 0).max(axis=1, keepdims=True))
    clips = world.fit(span.footage[indices])
    actions = recorded_actions(world, span.footage, indices.clip(max=len(span.footage) - 2))
    actions = world.infer_actions(clips) if actions is None else actions
    lasts = lasts[:, past:]
    played = [
        np.resize(a[known], steps) for a, known in zip(actions[:, past - 1 :], lasts, strict=True)
    ]
    dream = world.start(clips[:, :past], past_actions=actions[:, : past - 1])
    return Replay(dream, np.stack(played), clips[:, past - 1 :], lasts)


class Late(NamedTuple):
    dreamed: np.ndarray  # [N, 1 + steps, H, W, 3], like the real frames
    real: np.ndarray
    compared: np.ndarray  # [N, 1 + steps]: the late frames of dreams and shots that still last
    ended: np.ndarray  # [N]
    scores: dict[str, Any]


def late_dreams(
    world: World, span: Span, count: int, context: int, report: Report = silent
) -> Late | None:
    """None if no shot is long enough. `context` is the longest of the worlds being compared."""
    if not len(at := spread(span.starts(context, _SHORTEST), count)):
        return None
    dream, actions, real, lasts = replay(world, span, at, LATE.stop)
    keys = np.argsort(-np.bincount(actions.ravel(), minlength=len(world.actions)))[:_MOST_KEYS]
    at_first, frames, ends = _effect_of_keys(dream, keys), [real[:, 0]], []
    for number, each in enumerate(actions.T):
        report("Dreaming on", number / LATE.stop)
        frames.append(dream.step(each))
        ends.append(dream.ended)
    dreamed, over = np.stack(frames, axis=1), np.stack(ends, axis=1).cumsum(axis=1) > 0
    lasts = lasts & (np.arange(LATE.stop) >= LATE.start)
    alive = lasts & ~over
    # To end at once is no way out.
    compared = np.pad(alive if alive.sum() >= lasts.sum() / 4 else lasts, [(0, 0), (1, 0)])
    before = np.roll(compared, -1, axis=1)
    scores = {
        "dreams": len(at),
        "motion": _beside(
            lambda clips: moved(clips[before], clips[compared]).mean(), dreamed, real
        ),
        "detail": _beside(lambda clips: edge_share(clips[compared]), dreamed, real),
        "steered": None,
    }
    if usual := np.median(at_first):
        going = ~over[:, -1] | over[:, -1].all()
        late = _effect_of_keys(dream, keys)[going]
        shares = (float(np.mean(each > _FAINT * usual)) for each in (late, at_first))
        scores["steered"] = dict(zip(("share", "baseline"), shares, strict=True))
    return Late(dreamed, real, compared, over[:, -1], scores)


def edge_share(frames: np.ndarray) -> float:
    """Of the pixels that differ visibly from the one above or the one to the left."""
    inner = frames[:, 1:, 1:]
    return float((moved(inner, frames[:, :-1, 1:]) | moved(inner, frames[:, 1:, :-1])).mean())


def _beside(measure: Callable[[np.ndarray], float], *clips: np.ndarray) -> dict[str, float] | None:
    dream, real = (float(measure(each)) for each in clips)
    return {"ratio": dream / real, "dream": dream, "real": real} if real else None


def _effect_of_keys(dream: Dream, keys: np.ndarray) -> np.ndarray:
    """[N]: the pixels that depend on which key is held next. Without a player, none does."""
    pictures = []
    for key in keys:
        fork = dream.fork()
        pictures.append([fork.step(key, temperature=0) for _ in range(_HELD_STEPS)][-1])
    return moved(np.min(pictures, axis=0), np.max(pictures, axis=0)).sum(axis=(1, 2))


def dreamed_rewards(world: World, span: Span, count: int, context: int) -> dict[str, Any] | None:
    """Of windows of REWARD_STEPS: the share that earn a reward in the dream and in the footage,
    and the F1 score of the one for the other. None if the footage has no reward there.

    Windows that earn one are rare, so half of those dreamed are such, and count for less.
    """
    rewards, at = span.footage.rewards, span.starts(context, REWARD_STEPS)
    if rewards is None or not len(at):
        return None
    # What nearly every step gives, such as a cost of living, is no event.
    usual = float(np.median(totals_between(rewards, np.array(span.part[:: span.stride]))))
    steps = at[:, None] + np.arange(REWARD_STEPS + 1) * span.stride
    totals = np.diff(np.r_[0, rewards.cumsum(dtype=float)][steps])
    paid = _differs(totals, usual).any(axis=1)
    if not paid.any():
        return None
    shares = []
    for group in (at[paid], at[~paid]):
        if not len(group) or not world.rewards:
            shares.append(0.0)
            continue
        dream, actions, _, _ = replay(world, span, spread(group, count // 2), REWARD_STEPS)
        earned = [(dream.step(each), dream.reward)[1] for each in actions.T]
        shares.append(float(_differs(np.array(earned), usual).any(axis=0).mean()))
    real = float(paid.mean())
    hits, dreamt = shares[0] * real, shares[0] * real + shares[1] * (1 - real)
    return {"f1": 2 * hits / (real + dreamt), "dream": dreamt, "real": real}


def _differs(rewards: np.ndarray, usual: float) -> np.ndarray:
    return ~np.isclose(rewards, usual, atol=1e-3)
