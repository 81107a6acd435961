"""Frames laid out in grids, with labels: the pictures that the command line and the API save."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from utils.files import replacing
from utils.resize import enlarge

BACKGROUND, INK = (24, 26, 33), (232, 234, 240)
GAP = 4
ERROR_FULL_SCALE = 64  # the difference, of 255, that is drawn white


def zoom_for(frames: np.ndarray, side: int) -> int:
    """The whole factor that brings frames nearest to `side` pixels."""
    return max(1, round(side / max(frames.shape[-3:-1])))


def grid(frames_RCHW3: np.ndarray, zoom: int = 1) -> np.ndarray:
    large = enlarge(frames_RCHW3, zoom)
    return stack([stack(list(row), across=True) for row in large])


def stack(pictures: Sequence[np.ndarray], *, across: bool = False) -> np.ndarray:
    """One below the other, or side by side, with a gap between."""
    if across:
        return stack([picture.swapaxes(0, 1) for picture in pictures]).swapaxes(0, 1)
    height = sum(len(picture) + GAP for picture in pictures) - GAP
    out = np.empty((height, max(picture.shape[1] for picture in pictures), 3), np.uint8)
    out[:], top = BACKGROUND, 0
    for picture in pictures:
        out[top : top + len(picture), : picture.shape[1]] = picture
        top += len(picture) + GAP
    return out


def labelled(picture: np.ndarray, text: str, size: int = 15) -> np.ndarray:
    label = Image.new("RGB", (picture.shape[1], size + 11), BACKGROUND)
    ImageDraw.Draw(label).text((6, 3), text, INK, ImageFont.load_default(size))
    return np.concatenate([np.asarray(label), picture])


def error_map(frames: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Black through red and yellow to white, on a fixed scale so that worlds can be compared."""
    error = np.abs(frames.astype(np.int16) - truth).max(axis=-1, keepdims=True) / ERROR_FULL_SCALE
    return ((3 * error - np.arange(3)).clip(0, 1) * 255).astype(np.uint8)


def token_colours(tokens: np.ndarray, patch: int) -> np.ndarray:
    """An arbitrary colour for each token, the same wherever it occurs."""
    mixed = (tokens.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    colours = (mixed[..., None] >> np.array([40, 48, 56], np.uint64)).astype(np.uint8)
    return enlarge(colours // 4 * 3 + 32, patch)


def save_png(path: Path, picture: np.ndarray) -> None:
    with replacing(path) as partial:
        Image.fromarray(picture).save(partial, "png")
