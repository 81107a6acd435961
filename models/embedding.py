"""A frame as 64 numbers of unit length, near those of the frames that come before and after it."""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers import Residual, with_coordinates
from models.storage import read_weights
from utils.files import ASSETS
from utils.frames import resize_frames
from utils.pixels import to_floats

SHIPPED = ASSETS / "embedding" / "model.safetensors"
SIDE, DIMENSIONS = 64, 64
FEATURES = 192
_FRAMES_AT_ONCE = 64


class Embedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 30, 4, stride=4)
        self.fine = nn.Sequential(nn.Conv2d(32, 48, 2, stride=2), Residual(48), Residual(48))
        self.coarse = nn.Sequential(
            nn.Conv2d(48, 64, 2, stride=2), *(Residual(64) for _ in range(3)), nn.SiLU()
        )
        self.layout = nn.Linear(64 * 4 * 4, FEATURES)
        self.columns, self.rows = nn.Linear(48 * 8, FEATURES), nn.Linear(48 * 8, FEATURES)
        self.texture = nn.Linear(2 * 30, FEATURES)
        self.head = nn.Sequential(
            nn.LayerNorm(FEATURES), nn.SiLU(), nn.Linear(FEATURES, DIMENSIONS)
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, pixels_N3HW: Tensor) -> Tensor:
        """[N, FEATURES], from a picture of any size: what is where, and what it is made of."""
        patches = F.silu(self.stem(pixels_N3HW))
        fine = self.fine(with_coordinates([patches]))
        grid = F.adaptive_avg_pool2d(self.coarse(fine), 4)
        # What a column holds outlasts a jump, and what a row holds outlasts a run.
        columns, rows = (
            F.adaptive_max_pool1d(fine.amax(dim=axis), 8).flatten(1) for axis in (2, 3)
        )
        lines = self.columns(columns) + self.rows(rows)
        summary = torch.cat([patches.mean(dim=(2, 3)), patches.amax(dim=(2, 3))], dim=1)
        return self.layout(grid.flatten(1)) + lines + self.texture(summary)

    def forward(self, pixels_N3HW: Tensor) -> Tensor:
        return F.normalize(self.head(self.features(pixels_N3HW)).float())

    @torch.inference_mode()
    def embed(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [..., H, W, 3] to float32 [..., DIMENSIONS]."""
        flat, device = frames.reshape(-1, *frames.shape[-3:]), self.stem.weight.device
        parts = (flat[n : n + _FRAMES_AT_ONCE] for n in range(0, len(flat), _FRAMES_AT_ONCE))
        vectors = [self(to_floats(resize_frames(part, SIDE, SIDE), device)) for part in parts]
        return torch.cat(vectors).cpu().numpy().reshape(*frames.shape[:-3], DIMENSIONS)


@functools.cache
def shipped_embedding() -> Embedding:
    return read_weights(SHIPPED, Embedding)
