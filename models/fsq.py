"""Finite scalar quantization: a token is a few digits, each rounded to a few levels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class FSQ:
    """Moves between a digit's three forms: a level 0..levels-1, a value in [-1, 1], a token id."""

    digits: int
    levels: int

    @property
    def vocabulary(self) -> int:
        return int(self.levels**self.digits)

    def quantize(self, latents: Tensor) -> Tensor:
        """Values on the grid of levels. The gradient passes through the rounding unchanged."""
        smooth = torch.tanh(latents.float())
        return smooth + (self.values(self.round(smooth)) - smooth).detach()

    def round(self, values: Tensor) -> Tensor:
        return ((values + 1) * ((self.levels - 1) / 2)).round().long()

    def values(self, digits: Tensor) -> Tensor:
        return digits.float() * (2 / (self.levels - 1)) - 1

    def pack(self, digits_NDHW: np.ndarray) -> np.ndarray:
        """One int64 per token; the first digit counts least."""
        return (digits_NDHW.astype(np.int64) * self._place_values()).sum(axis=-3)

    def unpack(self, tokens_NHW: np.ndarray) -> np.ndarray:
        digits = tokens_NHW[..., None, :, :] // self._place_values() % self.levels
        return digits.astype(np.uint8)

    def _place_values(self) -> np.ndarray:
        return self.levels ** np.arange(self.digits, dtype=np.int64)[:, None, None]
