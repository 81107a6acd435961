"""What the painter trains on: panoramas, stitched from the frames that a moving camera saw."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.dynamics import QUARTERS, shifted
from models.painter import BAND, MOST_TILE, Painter, nearness
from models.tokenizer import PATCH, hidden_weights
from models.world import World
from training.data import Transitions
from training.distributed import Distributed
from training.loop import Batch, Losses, Stage
from utils.pixels import to_floats

CROP = 20  # tokens a side
_COUNTED_STEPS, _AT_ONCE = 4000, 32
_VISIBLE, _EDGE = 0.1, 0.3  # differences of colour, in [-1, 1]
_LONGEST_PLAIN = 11  # steps
_UNEXPLAINED = 0.03  # a step's mean misfit
_NEVER = 0.002  # of the steps
_NEWS = (0.2, 0.02)  # a frame is pasted if this share of it is new: first the large pieces
_NUDGES = np.array(list(itertools.product(range(-2, 3), repeat=2)))  # pixels
_SPARE = 16  # pixels around a panorama, for the nudges
_ON_TILES = 0.8  # the share of moves that are equally long, in a game that moves by tiles


class Panorama(NamedTuple):
    pixels: np.ndarray  # uint8 [H, W, 4]; the last channel is 255 where the camera has looked
    corner: np.ndarray  # its x and y, from the corner of the first frame


def count_overlay(painter: Painter, steps: Transitions, ranks: Distributed) -> None:
    """Finds the pixels that stay put when the camera moves, and how far it moves at a time."""
    lengths = steps.shifts.abs().amax(dim=1)
    moves = ((lengths >= QUARTERS) & (steps.weights > 0)).nonzero()[:_COUNTED_STEPS, 0]
    if len(moves):
        counts = []
        for at in moves.split(_AT_ONCE):
            before, after = to_floats(steps.frames[at - 1]), to_floats(steps.frames[at])
            stay, shift = _apart(before, after), steps.shifts[at]
            # Scenery has come with the shift; or, at an edge or beside the player, goes on with it.
            go = _apart(shifted(before, shift), after).minimum(
                _apart(before, shifted(after, -shift))
            )
            seen = torch.stack([go > stay + _VISIBLE, stay > go + _VISIBLE, stay > _VISIBLE])
            counts.append(seen.sum(dim=1, keepdim=True))
        behind, along, changed = torch.stack(counts).sum(dim=0) / len(moves)
        overlay = F.max_pool2d(((behind > along + _NEVER) | (changed < _NEVER)).float(), 3, 1, 1)
        painter.overlay.copy_(F.adaptive_max_pool2d(overlay, painter.overlay.shape[2:]))
        pixels = (lengths[moves] / QUARTERS).round().long().clamp(max=MOST_TILE).bincount()
        painter.tile.fill_(pixels.argmax() if pixels.max() > _ON_TILES * len(moves) else 1)
    for counted in (painter.overlay, painter.tile):
        counted.copy_(ranks.share(counted.cpu()))


def settle_shifts(painter: Painter, steps: Transitions) -> None:
    """Chooses each shift again, now that the overlay is known: the usual one of its action, none,
    or the measured motion in whole pixels or as it is, whichever fits the scenery. A step that none
    explains is left out of training.

    A step over a plain cannot be seen. Where the camera moves by tiles, the tie goes to the usual
    shift. Any other camera is taken to have kept its course.
    """
    clear = 1 - painter.overlay_for(*steps.frames.shape[1:3])
    clear = F.pad(clear[..., 1:-1, 1:-1], (1,) * 4)  # so that what comes into view is left out
    usual, measured = torch.zeros_like(steps.shifts), steps.motions[:, :2]
    whole = (measured / QUARTERS).round().long() * QUARTERS
    for action in steps.actions.unique():
        own = steps.actions == action
        shifts, counts = whole[own].unique(dim=0, return_counts=True)
        usual[own] = shifts[(counts * (1 + 2 * shifts.any(dim=1))).argmax()]
    candidates = torch.stack([usual, 0 * usual, whole, measured])
    for at in torch.arange(1, len(usual), device=usual.device).split(_AT_ONCE):
        before, after = (to_floats(steps.frames[n], contiguous=True) for n in (at - 1, at))
        layers, costs = torch.cat([before, clear.expand_as(before[:, :1])], dim=1), []
        for shift in candidates[:, at]:
            moved, came = shifted(layers, shift).split([3, 1], dim=1)
            misfit = (_apart(moved, after) - _VISIBLE).relu()
            costs.append((misfit * clear * (came > 0.9)).mean(dim=(1, 2, 3)))
        least, best = torch.stack(costs).min(dim=0)
        steps.shifts[at] = candidates[best, at]
        steps.weights[at] *= least < _UNEXPLAINED
    if painter.glides:
        _bridge_plains(steps, clear)


def _bridge_plains(steps: Transitions, clear: Tensor) -> None:
    """On each axis, interpolates the shifts of the steps that show no edge across it, such as the
    top of a jump. If there are too many in a row, they are left out of training.
    """

    def count_edges(frames: Tensor) -> Tensor:
        pixels = to_floats(frames, contiguous=True)
        apart = [_apart(pixels, pixels.roll(1, dim)) * clear * clear.roll(1, dim) for dim in (3, 2)]
        return (torch.cat(apart, dim=1) > _EDGE).sum(dim=(2, 3))

    numbers = np.arange(len(steps.shifts))
    for axis, edges in enumerate(torch.cat([*map(count_edges, steps.frames.split(_AT_ONCE))]).T):
        seen = np.flatnonzero((edges.minimum(edges.roll(1)) >= PATCH).cpu())
        if len(seen):
            course = np.interp(numbers, seen, steps.shifts[:, axis].cpu().numpy()[seen])
            steps.shifts[:, axis] = torch.from_numpy(course.round())
            plains = np.diff(np.r_[-1, seen, len(numbers)])[np.searchsorted(seen, numbers)] - 1
            lost = (plains > _LONGEST_PLAIN) & ~np.isin(numbers, seen)
            steps.weights[torch.from_numpy(lost)] = 0


def _apart(one_N3HW: Tensor, other_N3HW: Tensor) -> Tensor:
    return (one_N3HW - other_N3HW).abs().mean(dim=1, keepdim=True)


def stitch(frames: np.ndarray, shifts: np.ndarray, clear: np.ndarray) -> Panorama:
    """`shifts` [T, 2] led into the frames. Only their `clear` pixels are scenery."""
    places = np.round((shifts[0] - shifts.cumsum(axis=0)) / QUARTERS).astype(int)
    corner, (height, width) = places.min(axis=0) - _SPARE, clear.shape
    places -= corner
    pixels = np.zeros((*(places.max(axis=0)[::-1] + clear.shape + _SPARE), 4), np.uint8)

    def under(place: np.ndarray) -> np.ndarray:
        x, y = place.clip(0, np.subtract(pixels.shape[1::-1], (width, height)))
        return pixels[y : y + height, x : x + width]

    def misfit(frame: np.ndarray, there: np.ndarray) -> float:
        both = (there[..., 3] & clear).astype(np.uint8)
        return cv2.norm(frame, there[..., :3], cv2.NORM_L1, both) / (both.sum() + 1)

    for news in _NEWS:
        for number, frame in enumerate(frames):
            if (clear & (under(places[number])[..., 3] == 0)).mean() > news:
                # Small errors of the shifts add up, so the frame is fitted to what is there.
                misfits = [misfit(frame, under(places[number] + nudge)) for nudge in _NUDGES]
                places[number:] += _NUDGES[np.argmin(misfits + 0.05 * np.abs(_NUDGES).sum(axis=1))]
                there = under(places[number])
                new = clear & (there[..., 3] == 0)
                there[new] = np.insert(frame[new], 3, 255, axis=1)
    left, top, width, height = cv2.boundingRect(pixels[..., 3])
    return Panorama(pixels[top : top + height, left : left + width], corner + (left, top))


def panoramas(painter: Painter, steps: Transitions) -> list[Panorama]:
    """One for each stretch of steps whose shifts are known: those that have a weight."""
    frames, in_context = steps.frames.cpu().numpy(), (steps.weights == 0).cpu().numpy()
    shifts = steps.shifts.cpu().numpy()
    clear = painter.overlay_for(*frames.shape[1:3])[0, 0].cpu().numpy() == 0
    firsts = np.flatnonzero(in_context & ~np.r_[False, in_context[:-1]])
    return [
        stitch(frames[start:stop], shifts[start:stop], clear)
        for start, stop in itertools.pairwise([*firsts, len(frames)])
    ]


def painter_stage(
    world: World, groups: Sequence[Transitions], batch_size: int, seed: Sequence[int]
) -> Stage:
    painter, side = world.networks.dynamics.painter, CROP * PATCH
    assert painter
    views = [view for steps in groups for view in panoramas(painter, steps)]
    areas = np.array([np.count_nonzero(view.pixels[..., 3]) + 1 for view in views])

    def crop(view: Panorama, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        spare = np.array(view.pixels.shape[1::-1]) - side
        x, y = first = rng.integers(np.minimum(spare, 0) - PATCH, np.maximum(spare, 0) + PATCH)
        moved = np.array([[1.0, 0, -x], [0, 1, -y]])
        return cv2.warpAffine(view.pixels, moved, (side, side)), view.corner + first

    def batches(start: int) -> Iterator[Batch]:
        for step in itertools.count(start):
            rng = np.random.default_rng([*seed, step, 6])
            chosen = rng.choice(len(views), batch_size, p=areas / areas.sum())
            crops, corners = zip(*(crop(views[number], rng) for number in chosen), strict=True)
            normal = rng.standard_normal((batch_size, world.fsq.digits, CROP, CROP), "f")
            yield {
                "crops": torch.from_numpy(np.stack(crops)),
                "corners": torch.from_numpy(np.stack(corners)),
                "progress": _progress(batch_size, rng),
                "normal": torch.from_numpy(normal),
            }

    def loss(batch: Batch, _: np.random.Generator) -> Losses:
        crops, progress = batch["crops"], batch["progress"]
        with torch.no_grad():
            digits = world.fsq.round(world.networks.tokenizer.encode(to_floats(crops[..., :3])))
        seen = F.max_pool2d((crops[:, None, ..., 3] == 0).float(), PATCH) == 0
        each = painter.loss(digits, progress.clamp(min=0) * seen, batch["corners"], batch["normal"])
        scored = seen & (progress > -0.3)  # a pass reads nothing further out
        return (each * scored).sum() / (scored.sum() + 1), {}

    return Stage("painter", painter, hidden_weights(painter), loss, batches)


def _progress(count: int, rng: np.random.Generator) -> Tensor:
    """[N, 1, CROP, CROP], as on a canvas: the bands around a few places that the screen has been
    in. Now and then as in the first passes, which lag behind, and leave holes under the overlay.
    """

    def near(least: float, most: float) -> Tensor:
        size = rng.uniform(least, most, (count, 2))
        start = rng.uniform(1 - size, CROP - 1)
        box = torch.from_numpy(np.stack([start, start + size])).float()
        return nearness(box[0], box[1], CROP, CROP)

    def sometimes(share: float) -> Tensor:
        return torch.from_numpy(rng.random((count, 1, 1, 1)) < share)

    progress = near(CROP - BAND, 2 * CROP)
    progress = torch.maximum(progress, near(CROP - BAND, CROP)).where(sometimes(0.25), progress)
    lag = torch.from_numpy(rng.random((count, 1, 1, 1), "f")) * sometimes(0.25)
    return progress - lag * ((progress < 1) | (near(2, 5) == 1))
