"""What a run trains on: the footages' moving shots, and those as tensors on the device."""

import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datasets.catalog import DEFAULT_FPS
from datasets.footage import Footage, keys_between, stride_for, totals_between
from datasets.simulators.gym import PREFIX
from evaluation.heldout import trained_on
from models.actions import Code, general_codes, nearest_code
from models.config import MAX_FRAME_SIDE, MIN_FRAME_SIDE
from models.dynamics import MOST_REWARDS, DynamicsConfig
from models.marker import Marker
from models.motion import VISIBLE, Lane, measure_motion
from models.tokenizer import PATCH
from models.world import World
from training.actions import camera_moves, find_lane, find_marker, learn_codes
from training.augment import press_in_vain
from training.settings import Settings
from utils.errors import WorldletError
from utils.frames import resize_frames

LONGEST_PIECE = 128  # frames; longer shots are taken in pieces
_FEWEST_STEPS = 3  # after the context, in a piece
_SHOTS_TO_FIND_A_LANE = 8

Piece = tuple[int, range]  # a footage's number, and frames of one shot, a stride apart


@dataclass(frozen=True)
class TrainingSet:
    """It holds paths and plain values, so that it can be pickled."""

    footages: Sequence[Footage]
    strides: Sequence[int]
    ratios: Sequence[float]
    context: int = DynamicsConfig.context
    labels: bool = True  # whether recorded keys are used
    codes: dict[str, Code] = field(default_factory=dict)  # the actions where they are not
    lane: Lane | Marker | None = None
    seed: int = 0

    def has_keys(self, source: int) -> bool:
        return self.labels and self.footages[source].actions is not None

    def pieces(self) -> list[Piece]:
        """All moving training footage. Any first part of the list is a fair sample, so a run may
        stop wherever its time or memory ends. It begins with one piece of each footage.
        """
        placed = []
        for source, ratio in enumerate(self.ratios):
            rng = np.random.default_rng([self.seed, source, 2])
            # The frames between the strides show nearly the same, so they come last.
            phases = [self.pieces_of(source, phase) for phase in range(self.strides[source])]
            pieces = [phase[n] for phase in phases for n in rng.permutation(len(phase))]
            before = np.cumsum([0, *map(len, pieces)])
            placed += [(before[n] / ratio, source, piece) for n, piece in enumerate(pieces)]
        return [(source, piece) for _, source, piece in sorted(placed, key=lambda item: item[:2])]

    def pieces_of(self, source: int, phase: int = 0) -> list[range]:
        footage, stride = self.footages[source], self.strides[source]
        shortest = self.context + _FEWEST_STEPS
        pieces = (
            shot[phase::stride][start : start + LONGEST_PIECE]
            for shot in footage.shots(footage.training, moving=True)
            for start in range(0, len(shot[phase::stride]), LONGEST_PIECE - shortest + 1)
        )
        return [piece for piece in pieces if len(piece) >= shortest]

    def outcomes(self, source: int, piece: range) -> tuple[np.ndarray, np.ndarray]:
        """The reward and the end of each step. If the last frame's action ended the episode, that
        is one step more.
        """
        footage, frames = self.footages[source], np.array(piece)
        if footage.ends is not None and footage.ends[piece[-1] : piece[-1] + piece.step].any():
            frames = np.r_[frames, piece[-1] + 1 + footage.ends[piece[-1] :].argmax()]
        ends = np.arange(1, len(frames)) == len(piece)
        if footage.rewards is None:
            return np.zeros(len(ends), np.float32), ends
        return totals_between(footage.rewards, frames), ends

    def possible_outcomes(self) -> tuple[tuple[float, ...], bool]:
        """The rewards that a step can give, the commonest first; and whether it can be an end."""
        rewards, ends = map(
            np.concatenate, zip(*(self.outcomes(*p) for p in self.pieces()), strict=True)
        )
        return reward_classes(rewards), bool(ends.any())


def reward_classes(rewards: np.ndarray) -> tuple[float, ...]:
    """The commonest first. If there are too many, they are the medians of bins that lie evenly in
    the logarithm, so that a rare prize has a class of its own.
    """
    rewards = rewards.astype(float).round(4)
    values, counts = np.unique(rewards, return_counts=True)
    if len(values) > MOST_REWARDS:
        logs = np.arcsinh(rewards / np.median(np.abs(rewards[rewards != 0])))
        bins = np.digitize(logs, np.linspace(logs.min(), logs.max(), MOST_REWARDS + 1)[1:-1])
        used, counts = np.unique(bins, return_counts=True)
        values = np.array([np.median(rewards[bins == each]) for each in used])
    return tuple(values[np.argsort(-counts, kind="stable")].tolist())


def gather(footages: Sequence[Footage], settings: Settings, start: World | None) -> TrainingSet:
    """Refuses footage that is too short or too still, and finds how the rest is played."""
    ratios = settings.ratios or (1.0,) * len(footages)
    if len(ratios) != len(footages):
        raise WorldletError(
            f"{len(footages)} footages need {len(footages)} ratios, not {len(ratios)}."
        )
    strides = [
        1
        if f.facts.game.startswith(PREFIX) and not settings.fps
        else stride_for(f.fps, settings.fps or DEFAULT_FPS)
        for f in footages
    ]
    context = settings.context or (start.context_length if start else DynamicsConfig.context)
    labels = settings.labels and not settings.general
    data = TrainingSet(footages, strides, ratios, context, labels, seed=settings.seed)
    for source in range(len(footages)):
        _check(data, source)
    if settings.general:
        return dataclasses.replace(data, codes=general_codes())
    if start and start.config.codes and not start.config.general:
        known = all(start.game == f.facts.game != "" or trained_on(start, f) for f in footages)
        if known and not all(map(data.has_keys, range(len(footages)))):  # keys keep their meaning
            codes = dict(zip(start.actions, start.config.codes, strict=True))
            data = dataclasses.replace(data, codes=codes, lane=start.config.lane)
    if not (data.codes or all(map(data.has_keys, range(len(footages))))):
        data = find_actions(data, settings.steps_to_study)
    if len(data.codes) == 1:
        warnings.warn("Nothing in the footage moves one way, so no key will steer.", stacklevel=2)
    return data


def sample_shots(data: TrainingSet, steps: int) -> list[np.ndarray]:
    """A fair sample of the training footage, of about so many steps."""
    shots: list[np.ndarray] = []
    for source, piece in data.pieces():
        if sum(map(len, shots)) >= steps:
            break
        footage = data.footages[source]
        shots.append(resize_frames(footage[np.array(piece)], *frame_shape(footage)))
    return shots


def find_actions(data: TrainingSet, steps: int, *, by_colour: bool = True) -> TrainingSet:
    """With the actions that the motions in about `steps` steps stand for."""
    shots = sample_shots(data, steps)
    motions = [measure_motion(shot) for shot in shots]
    lane: Lane | Marker | None = None
    if len(data.footages) == 1:
        lane = find_marker(shots[:_SHOTS_TO_FIND_A_LANE]) if by_colour else None
        if not (lane or camera_moves(shots, motions)):
            lane = find_lane(shots[:_SHOTS_TO_FIND_A_LANE])
    codes = learn_codes(np.concatenate(list(map(lane.measure, shots)) if lane else motions))
    return dataclasses.replace(data, codes=codes, lane=lane)


def frame_shape(footage: Footage) -> tuple[int, int]:
    """Its own, to the nearest patch."""
    if max(footage.shape[1:3]) > MAX_FRAME_SIDE:
        raise WorldletError(
            f"{footage.name} has frames of {footage.shape[2]}×{footage.shape[1]}, and a world's are"
            f" at most {MAX_FRAME_SIDE} a side. Give a smaller --size, such as 64."
        )
    height, width = (
        max(MIN_FRAME_SIDE, round(side / PATCH) * PATCH) for side in footage.shape[1:3]
    )
    return height, width


def _check(data: TrainingSet, source: int) -> None:
    footage, stride = data.footages[source], data.strides[source]
    pieces, to_score = data.pieces_of(source), data.context * stride + 1
    in_a_row = (data.context + _FEWEST_STEPS) * stride
    if len(footage) < 10 * to_score:
        raise WorldletError(
            f"{footage.name} is too short to train on: it has {len(footage)} frames, and needs "
            f"{10 * to_score} at the very least. A few minutes of play work well."
        )
    moves = any((np.ptp(footage[np.array(piece)], axis=0) > VISIBLE).any() for piece in pieces)
    if not moves and (pieces or footage.facts.frozen):
        raise WorldletError(f"{footage.name} has no motion: its picture stands still.")
    if not pieces or footage.longest_shot(footage.held_out) < to_score:
        raise WorldletError(
            f"{footage.name} has too many cuts: training needs {in_a_row} frames in a"
            f" row, and scoring {to_score} in its last tenth."
        )


# The same, as tensors


class Transitions(NamedTuple):
    """Pieces of one frame shape, end to end. Entry t is frame t, and the step that led into it."""

    frames: Tensor  # uint8 [F, H, W, 3]
    actions: Tensor
    rewards: Tensor  # indices into the config's rewards
    ends: Tensor  # if so, the frame is only a stand-in
    weights: Tensor  # how often to draw the step; 0 within a piece's first context
    shifts: Tensor  # [F, 2]: the measured motion in quarter pixels; 0 where it was not measured
    origins: Tensor  # [F, 2]: which footage, and which of its frames

    def context(self, at_N: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """The real frames before these steps, and the actions between those."""
        window = at_N[:, None] + torch.arange(-length, 0, device=at_N.device)
        return self.frames[window], self.actions[window[:, 1:]]


def load(
    world: World, data: TrainingSet, source: int, piece: range, measure: bool = True
) -> Transitions:
    """Measuring the motion is most of the work, and footage with keys can do without."""
    footage, config = data.footages[source], world.config.dynamics
    rewards, ends = data.outcomes(source, piece)
    indices = np.array(piece)[np.arange(len(ends) + 1).clip(max=len(piece) - 1)]
    frames = world.fit(footage[indices])
    measure = measure or not data.has_keys(source)
    motions = world.motions(frames) if measure else np.zeros((len(ends), 3), np.int64)
    if footage.actions is not None and data.has_keys(source):
        names, chosen = footage.action_names, keys_between(footage.actions, indices)
    else:
        names, codes = tuple(data.codes), tuple(data.codes.values())
        chosen = nearest_code(motions, codes)
        if data.lane:
            rng = np.random.default_rng([data.seed, source, piece.start, 5])
            chosen = press_in_vain(chosen, len(names), rng)
    classes = np.abs(rewards[:, None] - config.rewards).argmin(axis=1)
    weights = (np.arange(1, len(frames)) >= config.context).astype(np.float32)
    actions = np.array([world.actions.index(name) for name in names])[chosen]
    parts = actions, classes, ends, weights, motions[:, :2]
    steps = (np.insert(each, 0, 0, axis=0) for each in parts)
    origins = np.c_[np.full(len(indices), source), indices]
    return Transitions(*map(torch.from_numpy, (frames, *steps, origins)))


def join(pieces: list[Transitions], data: TrainingSet, device: torch.device) -> list[Transitions]:
    """One for each frame shape. Each footage's weights then add up to its ratio. It empties
    `pieces` as it goes, so that no frame is held twice.
    """
    sources = [int(piece.origins[0, 0]) for piece in pieces]
    totals = np.bincount(sources, [piece.weights.sum() for piece in pieces])
    for source, piece in zip(sources, pieces, strict=True):
        piece.weights.mul_(data.ratios[source] / totals[source])
    shapes = dict.fromkeys(piece.frames.shape[1:] for piece in pieces)
    groups = [[piece for piece in pieces if piece.frames.shape[1:] == shape] for shape in shapes]
    pieces.clear()
    return [_joined(group, device) for group in groups]


def _joined(pieces: list[Transitions], device: torch.device) -> Transitions:
    stop = sum(len(piece.frames) for piece in pieces)
    whole = [torch.empty(stop, *p.shape[1:], dtype=p.dtype, device=device) for p in pieces[0]]
    while pieces:
        piece = pieces.pop()
        start = stop - len(piece.frames)
        for joined, part in zip(whole, piece, strict=True):
            joined[start:stop] = part.to(device)
        stop = start
    return Transitions(*whole)
