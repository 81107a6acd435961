"""Resizes frames, and scores them against each other."""

import cv2
import numpy as np

MAX_PSNR = 100.0  # stands for identical pictures, as JSON has no infinity
THUMBNAIL_FACTOR = 4


def resize_frame(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    if frame.shape[:2] == (height, width):
        return frame
    return cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)


def resize_frames(frames: np.ndarray, height: int, width: int) -> np.ndarray:
    """Any number of leading axes."""
    out = np.empty((*frames.shape[:-3], height, width, 3), np.uint8)
    for index in np.ndindex(frames.shape[:-3]):
        out[index] = resize_frame(frames[index], height, width)
    return out


def enlarge(frames: np.ndarray, factor: int) -> np.ndarray:
    return frames.repeat(factor, axis=-3).repeat(factor, axis=-2)


def squared_error(frames: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The mean for each frame of uint8 [..., H, W, 3]."""
    return np.square(frames.astype(np.float32) - truth).mean(axis=(-3, -2, -1), dtype=np.float64)


def decibels(errors: np.ndarray | float) -> float:
    """The PSNR of squared errors, pooled first: a mean of PSNRs is inflated by blank frames."""
    return min(MAX_PSNR, float(10 * np.log10(255**2 / max(float(np.mean(errors)), 1e-12))))


def psnr(frames: np.ndarray, truth: np.ndarray) -> float:
    return decibels(squared_error(frames, truth))


def thumbnail(frames: np.ndarray) -> np.ndarray:
    """Each frame shrunk to one colour per token and enlarged again: what a tokenizer must beat."""
    height, width = frames.shape[-3:-1]
    out = np.empty(frames.shape, np.uint8)
    for index in np.ndindex(frames.shape[:-3]):
        small = resize_frame(frames[index], height // THUMBNAIL_FACTOR, width // THUMBNAIL_FACTOR)
        out[index] = cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR)
    return out
