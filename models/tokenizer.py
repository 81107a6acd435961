"""Frames to tokens and back. Convolutional, so one model serves any multiple of the patch."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.fsq import FSQ
from models.layers import Residual

PATCH = 4


@dataclass(frozen=True)
class TokenizerConfig:
    digits: int = 8
    levels: int = 4
    width: int = 64
    encoder_blocks: int = 2
    decoder_blocks: int = 4

    @property
    def wide(self) -> bool:
        """Whether its tokens have the bits for any game, and not just for one."""
        return bool(self.levels**self.digits > 2**32)


class Tokenizer(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.fsq = FSQ(config.digits, config.levels)
        width, patch_values = config.width, 3 * PATCH**2
        self.encoder = nn.Sequential(
            nn.Conv2d(3, width, PATCH, stride=PATCH),
            *(Residual(width) for _ in range(config.encoder_blocks)),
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

    def encode_carefully(self, pixels_N3HW: Tensor) -> Tensor:
        """Tries again, overstating what the first try lost, and takes whichever is nearer."""
        first = self.encode(pixels_N3HW)
        lost = pixels_N3HW - self.decode(first)
        second = self.encode(pixels_N3HW + lost / 4)
        errors = (
            e.square().mean((1, 2, 3), True) for e in (lost, pixels_N3HW - self.decode(second))
        )
        return first.where(torch.le(*errors), second)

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
