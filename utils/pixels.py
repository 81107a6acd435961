"""The one place where frames become floats and come back."""

import numpy as np
import torch
from torch import Tensor


def to_floats(
    frames: np.ndarray | Tensor, device: torch.device | None = None, *, contiguous: bool = False
) -> Tensor:
    """uint8 [..., H, W, 3] to float32 [..., 3, H, W] in [-1, 1].

    The channels stay last in memory, where convolutions are fastest, unless `contiguous`.
    """
    if isinstance(frames, np.ndarray):
        frames = torch.from_numpy(np.require(frames, requirements=["C", "W"]))
    planes = frames.to(device).movedim(frames.ndim - 1, frames.ndim - 3)
    layout = torch.contiguous_format if contiguous else torch.preserve_format
    return planes.to(torch.float32, memory_format=layout).div_(127.5).sub_(1)


def to_bytes(pixels: Tensor) -> Tensor:
    """The inverse of `to_floats`, still on the device."""
    scaled = pixels.float().add(1).mul(127.5).round().clamp(0, 255)
    return scaled.to(torch.uint8).movedim(-3, -1).contiguous()
