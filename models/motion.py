"""Measures the dominant shift between two frames, and whether the camera or a sprite made it.

A motion is three integers: how far the picture moved right and down, in quarter pixels, and 1 if
that was the camera. Nothing here is learned.
"""

import functools
import itertools

import cv2
import numpy as np

from models.tokenizer import PATCH

QUARTERS = 4
REACH = 12  # the largest shift looked for, in pixels
SHIFTS = np.arange(-REACH * QUARTERS, REACH * QUARTERS + 1)
VISIBLE = 8  # a smaller change of colour, of 255, may be compression noise


def measure_motion(frames: np.ndarray) -> np.ndarray:
    """uint8 [T, H, W, 3] to int64 [T - 1, 3]."""
    # A slight blur makes the error a smooth function of the shift, even for hard-edged art.
    soft = (cv2.GaussianBlur(frame.astype(np.float32) - 128, (3, 3), 0.6) for frame in frames)
    motions = [_motion(before, after) for before, after in itertools.pairwise(soft)]
    return np.array(motions, np.int64).reshape(-1, 3)


def heading(motions: np.ndarray) -> np.ndarray:
    """Where the player went, in pixels: with a sprite, but against a scrolling picture."""
    return motions[..., :2] * np.where(motions[..., 2:], -1, 1) / QUARTERS


def _motion(before: np.ndarray, after: np.ndarray) -> tuple[int, int, int]:
    still_error = _squared(after - before)
    # Only what changed has a say, so a HUD or a still background cannot outvote it.
    changed = (still_error > VISIBLE**2).astype(np.float32)
    if changed.sum() < 3:
        return 0, 0, 0
    # Faint scenery counts nearly as much as one bright sprite.
    errors = _errors_by_shift(before, after, changed / (1 + np.sqrt(still_error) / 60))
    unmoved = errors[len(SHIFTS) // 2, len(SHIFTS) // 2]
    # Among equally good shifts, as along a flat floor or a row of tiles, take the shortest.
    penalty = (errors.clip(0) + 0.05 * unmoved) * np.hypot(SHIFTS, SHIFTS[:, None]) / 200
    row, column = np.unravel_index((errors + penalty).argmin(), errors.shape)
    dx, dy = int(SHIFTS[column]), int(SHIFTS[row])
    if errors[row, column] > 0.75 * unmoved:
        return 0, 0, 0
    return dx, dy, int(_is_camera(before, after, still_error, dx, dy))


def _errors_by_shift(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weights · (after − shifted before)² for every shift at once, as Fourier correlations."""
    source = cv2.copyMakeBorder(before, REACH, REACH, REACH, REACH, cv2.BORDER_REPLICATE)
    padded = source.shape[:2]
    sources = np.fft.rfft2(np.array([*cv2.split(source), _squared(source)]))
    targets = np.fft.rfft2(np.array([*(-2 * weights * cv2.split(after)), weights]), padded)
    spectrum = (targets * sources.conj()).sum(axis=0)
    down, across = _inverse_transforms(*padded)
    return (down @ spectrum @ across).real + (weights * _squared(after)).sum()


@functools.lru_cache(8)
def _inverse_transforms(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """An inverse DFT that is evaluated at quarter pixels, and only within reach."""
    places = SHIFTS / QUARTERS - REACH
    down = np.exp(2j * np.pi * np.outer(places, np.fft.fftfreq(height))) / height
    across = np.exp(2j * np.pi * np.outer(np.fft.rfftfreq(width), places)) / width
    across[1 : (width + 1) // 2] *= 2  # the half of the spectrum that rfft leaves out
    return down.astype(np.complex64), across.astype(np.complex64)


def _is_camera(
    before: np.ndarray, after: np.ndarray, still_error: np.ndarray, dx: int, dy: int
) -> bool:
    """It was the camera if more patches moved along than stayed behind; or, since fine textures
    match under no shift, if most of the detail changed at all.
    """
    size = before.shape[1::-1]
    matrix = np.array([[1, 0, dx / QUARTERS], [0, 1, dy / QUARTERS]])
    moved = cv2.warpAffine(before, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    stay, move = (
        cv2.resize(error, None, fx=1 / PATCH, fy=1 / PATCH, interpolation=cv2.INTER_AREA)
        for error in (still_error, _squared(after - moved))
    )
    along, behind = (stay > 1.5 * move + VISIBLE).mean(), (move > 3 * stay + VISIBLE).mean()
    changed, untouched = (stay > VISIBLE).mean(), ((stay < 2) & (move > VISIBLE)).mean()
    return bool(along > max(behind, 0.035) or changed > max(2 * untouched, 0.1))


def _squared(picture: np.ndarray) -> np.ndarray:
    return cv2.transform(picture * picture, np.ones((1, 3), np.float32))
