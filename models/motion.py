"""Measures the dominant shift between two frames, and whether the camera or a sprite made it.

A motion is three integers: how far the picture moved right and down, in quarter pixels, and 1 if
that was the camera. Nothing here is learned.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from models.tokenizer import PATCH

QUARTERS = 4  # shifts are counted in quarter pixels
REACH = 12  # the largest shift of one step, in pixels
SHIFTS = np.arange(-REACH * QUARTERS, REACH * QUARTERS + 1)
_LENGTHS = np.hypot(SHIFTS, SHIFTS[:, None])
VISIBLE = 8  # a smaller change of colour, of 255, may be compression noise
_SPEEDS = np.array([0.5, 1, 1.5, 2, 3, 4, 6])  # in a lane, in pixels per step
_LOBES = torch.arange(3 * QUARTERS + 1) / QUARTERS
_LANCZOS = (4096 * _LOBES.sinc() * (_LOBES / 3).sinc()).round() / 4096


def measure_motion(frames: np.ndarray) -> np.ndarray:
    """uint8 [T, H, W, 3] to int64 [T - 1, 3]."""
    # A slight blur makes the error a smooth function of the shift, even for hard-edged art.
    soft = (cv2.GaussianBlur(frame.astype(np.float32) - 128, (3, 3), 0.6) for frame in frames)
    motions = [_motion(before, after) for before, after in itertools.pairwise(soft)]
    return np.array(motions, np.int64).reshape(-1, 3)


def heading(motions: np.ndarray) -> np.ndarray:
    """Where the player went, in pixels: with a sprite, but against a scrolling picture."""
    return motions[..., :2] * np.where(motions[..., 2:], -1, 1) / QUARTERS


def camera_shifts(motions: np.ndarray) -> np.ndarray:
    """[..., 2]: the motions that were the camera's, and zero for a sprite's."""
    return motions[..., :2] * motions[..., 2:]


def shifted(frame_N3HW: Tensor, shift_N2: Tensor) -> Tensor:
    """Each picture moved by its shift, with its border repeated into the gap."""
    matrices = []
    for axis, side in enumerate(frame_N3HW.shape[:1:-1]):
        pixels = torch.arange(side, device=shift_N2.device) * QUARTERS
        origins = (pixels - shift_N2[:, axis, None]).clamp(0, (side - 1) * QUARTERS)
        taps = lanczos(origins[..., None] - pixels)
        matrices.append(taps / taps.sum(dim=-1, keepdim=True))
    return resample(frame_N3HW, *matrices).clamp(-1, 1)


def lanczos(quarters: Tensor) -> Tensor:
    """The kernel of three lobes at these distances, exact at whole pixels."""
    return _LANCZOS.to(quarters.device)[quarters.abs().clamp(max=3 * QUARTERS)]


def resample(picture: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    # Always in float32: bf16 cannot hold 256 shades, and moved pixels must come back exactly.
    with torch.autocast("cuda" if picture.is_cuda else "cpu", enabled=False):
        return rows[:, None] @ (picture.contiguous() @ columns[:, None].transpose(2, 3))


def middle(frame: np.ndarray) -> np.ndarray:
    """The part around the player, clear of most HUDs."""
    height, width = frame.shape[:2]
    return frame[height // 5 : -height // 3, width // 5 : -width // 5]


def _motion(before: np.ndarray, after: np.ndarray) -> tuple[int, int, int]:
    still_error = _squared(after - before)
    # Only what changed has a say, so a HUD or a still background cannot outvote it.
    changed = (still_error > VISIBLE**2).astype(np.float32)
    if changed.sum() < 3:
        return 0, 0, 0
    # Faint scenery counts nearly as much as one bright sprite.
    weights = changed / (1 + np.sqrt(still_error) / 60)
    errors_by_shift = _correlator(before, after)
    errors = errors_by_shift(weights)
    unmoved = errors[len(SHIFTS) // 2, len(SHIFTS) // 2]
    # Among equally good shifts, as along a flat floor or a row of tiles, take the shortest.
    dx, dy, error = _best(errors, unmoved, _LENGTHS / 200)
    if error > 0.75 * unmoved:
        return 0, 0, 0
    # What this shift cannot explain, such as new scenery or the player, has pulled it off a little.
    move_error = _squared(after - _moved(before, dx, dy))
    misfit = cv2.blur(move_error, (3, 3)) / (VISIBLE**2 + 2 * np.median(move_error[changed > 0]))
    errors = errors_by_shift(weights / (1 + misfit) ** 2)
    away = np.hypot(SHIFTS - dx, (SHIFTS - dy)[:, None])
    unmoved = errors[len(SHIFTS) // 2, len(SHIFTS) // 2]
    dx, dy, _ = _best(errors, unmoved, away / 1000 + 1e6 * (away > 3))
    return dx, dy, int(_is_camera(still_error, _squared(after - _moved(before, dx, dy))))


def _best(errors: np.ndarray, unmoved: float, dislike: np.ndarray) -> tuple[int, int, float]:
    costs = errors + (errors.clip(0) + 0.05 * unmoved) * dislike
    row, column = np.unravel_index(costs.argmin(), errors.shape)
    return int(SHIFTS[column]), int(SHIFTS[row]), float(errors[row, column])


def _moved(picture: np.ndarray, dx: int, dy: int) -> np.ndarray:
    matrix = np.array([[1, 0, dx / QUARTERS], [0, 1, dy / QUARTERS]])
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _correlator(before: np.ndarray, after: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From weights to Σ weights · (after − shifted before)² for every shift at once, by FFT."""
    source = cv2.copyMakeBorder(before, REACH, REACH, REACH, REACH, cv2.BORDER_REPLICATE)
    padded = source.shape[:2]
    sources = np.fft.rfft2(np.array([*cv2.split(source), _squared(source)])).conj()
    down, across = _inverse_transforms(*padded)

    def errors(weights: np.ndarray) -> np.ndarray:
        targets = np.fft.rfft2(np.array([*(-2 * weights * cv2.split(after)), weights]), padded)
        spectrum = (targets * sources).sum(axis=0)
        return (down @ spectrum @ across).real + (weights * _squared(after)).sum()

    return errors


@functools.lru_cache(8)
def _inverse_transforms(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """An inverse DFT that is evaluated at quarter pixels, and only within reach."""
    places = SHIFTS / QUARTERS - REACH
    down = np.exp(2j * np.pi * np.outer(places, np.fft.fftfreq(height))) / height
    across = np.exp(2j * np.pi * np.outer(np.fft.rfftfreq(width), places)) / width
    across[1 : (width + 1) // 2] *= 2  # the half of the spectrum that rfft leaves out
    return down.astype(np.complex64), across.astype(np.complex64)


def _is_camera(still_error: np.ndarray, move_error: np.ndarray) -> bool:
    """It was the camera if more patches moved along than stayed behind, or patches all over the
    screen did; or, since fine textures match under no shift, if most of the detail changed at all.
    """
    stay, move = (
        cv2.resize(error, None, fx=1 / PATCH, fy=1 / PATCH, interpolation=cv2.INTER_AREA)
        for error in (still_error, move_error)
    )
    along, behind = stay > 1.5 * move + VISIBLE, move > 3 * stay + VISIBLE
    if along.mean() > 0.035:
        spread = np.sqrt((np.argwhere(along) / along.shape).var(axis=0).sum())
        if along.sum() > behind.sum() or (spread > 0.2 and along.sum() > 0.3 * behind.sum()):
            return True
    changed, untouched = (stay > VISIBLE).mean(), ((stay < 2) & (move > VISIBLE)).mean()
    return bool(changed > max(2 * untouched, 0.1))


def _squared(picture: np.ndarray) -> np.ndarray:
    return cv2.transform(picture * picture, np.ones((1, 3), np.float32))


class Lane(NamedTuple):
    """Follows the player under a still camera, where a ball or a road would outvote it.

    Such a player mostly keeps to a lane: a strip of the screen, along which it moves.
    """

    upright: bool  # the player moves up and down; or else left and right
    # Where the strip lies, as shares of the frame's width, or height.
    start: Annotated[float, Field(ge=0, le=0.99)]
    stop: Annotated[float, Field(ge=0, le=1)]
    threshold: Annotated[float, Field(ge=0, le=1000)] = (
        0  # the evidence that it takes to call a step a move
    )

    def measure(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [T, H, W, 3] to motions, int64 [T - 1, 3], as `measure_motion` gives them."""
        shifts, evidence = self.weigh(frames)
        motions = np.zeros((len(shifts), 3), np.int64)
        motions[:, int(self.upright)] = QUARTERS * shifts * (evidence > self.threshold)
        return motions

    def strip(self, frames: np.ndarray) -> np.ndarray:
        """A view of the lane in each frame, turned so that the player moves across."""
        rows = frames.swapaxes(1, 2) if self.upright else frames
        first = int(self.start * rows.shape[1])
        return rows[:, first : max(first + 1, int(self.stop * rows.shape[1]))]

    def weigh(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each step's best shift, and how much more change it explains than the opposite way."""
        planes = np.moveaxis(self.strip(frames), -1, 0).astype(np.float32, order="C")
        before, after = planes[:, :-1], planes[:, 1:]
        places = np.arange(planes.shape[-1])
        unmoved = np.abs(after - before).sum(axis=0)

        def explained(shift: float) -> np.ndarray:
            near, far = (
                before.take(places - int(whole(shift)), axis=-1, mode="clip")
                for whole in (np.floor, np.ceil)
            )
            miss = np.abs(after - (near + far) / 2).sum(axis=0)
            # A plain paddle fits any longer shift as well, so shorter ones are favoured.
            return (unmoved - 2 * miss).clip(0).mean(axis=(1, 2)) * (1 - abs(shift) / 50)

        gains = np.array([[explained(way * speed) for speed in _SPEEDS] for way in (1, -1)])
        lead = gains[0].max(axis=0) - gains[1].max(axis=0)
        forwards, backwards = _SPEEDS[gains.argmax(axis=1)]
        return np.where(lead > 0, forwards, -backwards), np.abs(lead)
