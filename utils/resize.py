"""Resizing frames: smoothly down, and without blur up."""

import cv2
import numpy as np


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
