"""Frames to tokens and back. Convolutional, so one model serves any multiple of the patch.

A token stands for one 4×4 patch. It is a few digits, each rounded to a few levels: finite scalar
quantization (FSQ), which needs no codebook.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from models.layers import Residual

PATCH = 4
Width = Annotated[int, Field(ge=4, le=1024)]
Depth = Annotated[int, Field(ge=0, le=64)]


@dataclass(frozen=True)
class TokenizerConfig:
    digits: Annotated[int, Field(ge=1, le=53)] = 20
    levels: Annotated[int, Field(ge=2, le=64)] = 6
    width: Width = 64
    encoder_blocks: Depth = 2
    decoder_blocks: Depth = 3
    # With 1, a token depends on its own patch alone, and changes only when that does.
    encoder_kernel: Literal[1, 3] = 1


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

    def each_value(self, device: torch.device) -> Tensor:
        """[levels, 1, 1, 1]"""
        return self.values(torch.arange(self.levels, device=device)).view(-1, 1, 1, 1)

    def pack(self, digits_NDHW: np.ndarray) -> np.ndarray:
        """One int64 per token; the first digit counts least."""
        return (digits_NDHW.astype(np.int64) * self._place_values()).sum(axis=-3)

    def unpack(self, tokens_NHW: np.ndarray) -> np.ndarray:
        digits = tokens_NHW[..., None, :, :] // self._place_values() % self.levels
        return digits.astype(np.uint8)

    def _place_values(self) -> np.ndarray:
        return self.levels ** np.arange(self.digits, dtype=np.int64)[:, None, None]


class Tokenizer(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.config, self.fsq = config, FSQ(config.digits, config.levels)
        width, patch_values = config.width, 3 * PATCH**2
        self.encoder = nn.Sequential(
            nn.Conv2d(3, width, PATCH, stride=PATCH),
            *(Residual(width, config.encoder_kernel) for _ in range(config.encoder_blocks)),
            nn.Conv2d(width, config.digits, 1),
        )
        self.decoder = nn.Sequential(
            nn.Conv2d(config.digits, width, 3, padding=1),
            *(Residual(width) for _ in range(config.decoder_blocks)),
            nn.Conv2d(width, patch_values, 1),
            nn.PixelShuffle(PATCH),
        )

    def encode(self, pixels_N3HW: Tensor) -> Tensor:
        """The digits' values, [N, digits, H/PATCH, W/PATCH]."""
        return self.fsq.quantize(self.encoder(pixels_N3HW))

    def decode(self, values_NDHW: Tensor) -> Tensor:
        return self.decoder(values_NDHW).float().clamp(-1, 1)

    def loss(self, pixels_N3HW: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        decoded = self.decoder(self.encode(pixels_N3HW)).float()
        # Overshooting pure black or white costs nothing, since decoding clamps.
        harmless = (pixels_N3HW.abs() > 0.999) & (decoded * pixels_N3HW > 1)
        squared = F.mse_loss(decoded, pixels_N3HW, reduction="none").masked_fill(harmless, 0)
        error_N = squared.mean(dim=(1, 2, 3))
        # The root keeps busy frames from drowning out plain ones; the log keeps the gradient's
        # size steady while the error falls a thousandfold.
        loss = (error_N + 1e-6).sqrt().mean().log()
        return loss, {"psnr": 10 * (4 / (error_N.mean() + 1e-10)).log10()}
