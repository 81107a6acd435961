"""Makes frames of a few games look like frames of many, for a tokenizer that meets new ones."""

import numpy as np


def disguise(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Recolours, turns and collages a batch of frames, uint8 [N, H, W, 3]."""
    out = np.stack([_recolour(_turn(frame, rng), rng) for frame in frames])
    height, width = out.shape[1:3]
    for index in np.flatnonzero(rng.random(len(out)) < 0.3):
        top, bottom = np.sort(rng.integers(0, height + 1, 2))
        left, right = np.sort(rng.integers(0, width + 1, 2))
        out[index, top:bottom, left:right] = out[index - 1, top:bottom, left:right]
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
