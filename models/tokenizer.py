"""Frames to tokens and back. Convolutional, so one model serves any multiple of the patch.

A token stands for one 4×4 patch. It is a few digits, each rounded to a few levels: finite scalar
quantization (FSQ), which needs no codebook.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

PATCH = 4
SEARCHES = 4  # rounds of `encode_by_search`
Width = Annotated[int, Field(ge=4, le=1024)]
Depth = Annotated[int, Field(ge=0, le=64)]


@dataclass(frozen=True)
class TokenizerConfig:
    digits: Annotated[int, Field(ge=1, le=53)] = 8
    levels: Annotated[int, Field(ge=2, le=64)] = 4
    width: Width = 64
    encoder_blocks: Depth = 2
    decoder_blocks: Depth = 4
    # With 1, a token depends on its own patch alone, and changes only when that does.
    encoder_kernel: Literal[1, 3] = 3
    texture: bool = False  # a grain that the tokens cannot hold is made up, and not smoothed away

    @property
    def wide(self) -> bool:
        """Whether its tokens have the bits for any game, and not just for one."""
        return bool(self.levels**self.digits > 2**32)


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


class Residual(nn.Module):
    """Convolution, SiLU, 1×1 convolution. It starts as the identity."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, kernel, padding=kernel // 2)
        self.mix = nn.Conv2d(width, width, 1)
        start_at_zero(self.mix)

    def forward(self, x_NCHW: Tensor) -> Tensor:
        return x_NCHW + self.mix(F.silu(self.spread(x_NCHW)))


def rms_norm(x_NCHW: Tensor) -> Tensor:
    # The gradient of `mean` would come back with its channels first, which is slow to mix in.
    return x_NCHW * ((x_NCHW * x_NCHW).sum(dim=1, keepdim=True) / x_NCHW.shape[1] + 1e-4).rsqrt()


def spectra(pixels_N3HW: Tensor) -> Tensor:
    """How strong each frequency is in windows of two patches a side. Without their phases, two
    pieces of one gravel are alike. The root lets a faint grain count beside an edge.
    """
    side = 2 * PATCH
    windows = pixels_N3HW.unfold(2, side, side).unfold(3, side, side)
    waves = torch.fft.rfft2(windows, norm="ortho")
    return (waves.real.square() + waves.imag.square() + 1e-5).sqrt().sqrt()


def _backwards(layer: nn.Conv2d, slope_NCHW: Tensor) -> Tensor:
    return F.conv_transpose2d(slope_NCHW, layer.weight, padding=layer.kernel_size[0] // 2)


def start_at_zero(*layers: nn.Module) -> None:
    for parameter in nn.ModuleList(layers).parameters():
        nn.init.zeros_(parameter)


def hidden_weights(model: nn.Module) -> list[Tensor]:
    """The matrices inside its residual blocks, which Muon trains."""
    blocks = [module for module in model.modules() if isinstance(module, Residual)]
    return [layer.weight for block in blocks for layer in (block.spread, block.mix)]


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

    def encode_carefully(self, pixels_N3HW: Tensor) -> Tensor:
        """Tries again, overstating what the first try lost, and takes whichever is nearer."""
        first = self.encode(pixels_N3HW)
        lost = pixels_N3HW - self.decode(first)
        second = self.encode(pixels_N3HW + lost / 4)
        errors = (
            e.square().mean((1, 2, 3), True) for e in (lost, pixels_N3HW - self.decode(second))
        )
        return first.where(torch.le(*errors), second)

    def encode_by_search(self, pixels_N3HW: Tensor) -> Tensor:
        """The encoder rounds each digit alone, and wide tokens have many. So, a few times, each
        token moves its most promising digit by one level, and keeps that if its patch gains.
        """
        values, level = self.encode_carefully(pixels_N3HW), 2 / (self.fsq.levels - 1)
        for _ in range(SEARCHES):
            lost, slope = self._error_and_slope(values, pixels_N3HW)
            slope = slope * ((values + level * slope.sign()).abs() < 1 + level / 2)
            tried = values + level * slope.sign() * (slope.abs() == slope.abs().amax(1, True))
            gain = lost.square() - (pixels_N3HW - self.decode(tried)).square()
            values = tried.where(F.avg_pool2d(gain.mean(1, True), PATCH) > 0, values)
        return values

    def _error_and_slope(self, values_NDHW: Tensor, pixels_N3HW: Tensor) -> tuple[Tensor, Tensor]:
        """What decoding loses, and how fast each digit would lessen its square.

        It backpropagates by hand: autograd starts threads that a forked GPU worker cannot have.
        """
        first, *blocks, last, shuffle = cast(list[Any], self.decoder)
        x, middles = first(values_NDHW), []
        for block in blocks:
            middles.append(block.spread(x))
            x = x + block.mix(F.silu(middles[-1]))
        lost = pixels_N3HW - shuffle(last(x)).float().clamp(-1, 1)
        slope = _backwards(last, F.pixel_unshuffle(lost, PATCH))
        for block, middle in zip(reversed(blocks), reversed(middles), strict=True):
            silu_slope = middle.sigmoid() * (1 + middle - F.silu(middle))
            slope = slope + _backwards(block.spread, _backwards(block.mix, slope) * silu_slope)
        return lost, _backwards(first, slope).float()

    def decode(self, values_NDHW: Tensor) -> Tensor:
        return self.decoder(values_NDHW).float().clamp(-1, 1)

    def loss(self, pixels_N3HW: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        decoded, texture = self.decoder(self.encode(pixels_N3HW)).float(), self.config.texture
        # Overshooting pure black or white costs nothing, since decoding clamps.
        harmless = (pixels_N3HW.abs() > 0.999) & (decoded * pixels_N3HW > 1)
        squared = F.mse_loss(decoded, pixels_N3HW, reduction="none").masked_fill(harmless, 0)
        error_N = squared.mean(dim=(1, 2, 3))
        unlike_N = torch.zeros_like(error_N)
        if texture:  # added within the log: with one of its own, a negative would do as well
            unlike_N = 2 * (spectra(decoded) - spectra(pixels_N3HW)).square().flatten(1).mean(dim=1)
        # The root keeps busy frames from drowning out plain ones; the log keeps the gradient's
        # size steady while the error falls a thousandfold.
        loss = (error_N + unlike_N + 1e-6).sqrt().mean().log()
        # The fourth power is all about the few worst pixels: a ball as it meets a paddle. Tokens
        # for any game, or for a grain, have no bits to spare for that.
        if not (self.config.wide or texture):
            loss = loss + (squared.square().mean() + 1e-12).log() / 4
        return loss, {"psnr": 10 * (4 / (error_N.mean() + 1e-10)).log10()}
