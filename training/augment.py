"""Alters training footage, so that the models meet what the footage alone would not show them."""

import cv2
import numpy as np

SPOILS = ("blurred", "noisy", "emptied")


def spoil(frame: np.ndarray, how: str, amount: float, rng: np.random.Generator) -> np.ndarray:
    """A frame gone wrong in one of the ways that dreams do. `amount` runs from 0 to 1."""
    if how == "blurred":
        return cv2.GaussianBlur(frame, (0, 0), 0.01 + 2.5 * amount)
    if how == "noisy":
        return (frame + rng.normal(0, 40 * amount, frame.shape)).clip(0, 255).astype(np.uint8)
    field = cv2.resize(rng.random((4, 4)), frame.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    gone = field <= np.quantile(field, amount)
    return np.where(gone[..., None], np.median(frame, axis=(0, 1)).astype(np.uint8), frame)


def press_in_vain(actions: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Turns a few steps of standing still into key presses that moved nothing.

    Without keys, pushing against a wall looks like no key at all, and a dreamed paddle would leave
    its court. In the open these presses are outnumbered by real moves, but not at a wall.
    """
    in_vain = (actions == 0) & (rng.random(actions.shape) < 0.15)
    return np.where(in_vain, rng.integers(count, size=actions.shape), actions)


def disguise(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Recolours, turns and collages frames, uint8 [N, H, W, 3], so a few games look like many."""
    out = np.stack([_recolour(_turn(frame, rng), rng) for frame in frames])
    height, width = out.shape[1:3]
    for index in np.flatnonzero(rng.random(len(out)) < 0.3):
        top, bottom = np.sort(rng.integers(0, height + 1, 2))
        left, right = np.sort(rng.integers(0, width + 1, 2))
        out[index, top:bottom, left:right] = out[index - 1, top:bottom, left:right]
    return out


def patchwork(frames: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Makes a share of the frames of blots from two recoloured ones, and leaves the rest alone.

    The game's own shapes stay, among new edges and colours like those of a level not yet seen.
    """
    out = frames.copy()
    for index in range(int(share * len(frames))):
        one, other = (_recolour(_turn(frames[n], rng), rng) for n in (index, -1 - index))
        field = cv2.resize(rng.random((7, 7)), one.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        out[index] = np.where(field[..., None] > 0.5, one, other)
    return out


def _turn(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.5:
        frame = frame[:, ::-1]
    if rng.random() < 0.2 and frame.shape[0] == frame.shape[1]:
        frame = frame.swapaxes(0, 1)
    return frame


def _recolour(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.3:
        return frame
    mixing = np.eye(3)[rng.permutation(3)] + rng.normal(0, 0.15, (3, 3))
    mixing *= rng.uniform(0.7, 1.4) * (-1 if rng.random() < 0.15 else 1)
    mixed = (frame - np.float32(128)) @ mixing.astype(np.float32) + 128 + rng.normal(0, 15, 3)
    return mixed.round().clip(0, 255).astype(np.uint8)
