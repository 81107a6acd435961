"""The painter invents the scenery that a moving camera is about to see, and remembers it after.

It is a diffusion model over digits, on a canvas much larger than the screen. Noise fades with
nearness to the screen: a token far ahead is pure noise, and one at the screen's edge is decided.
So one denoising pass in each step of the dream paints a wide band at once, at a steady cost.

A cell of the canvas holds its `progress` from 0 to 1, and for each digit the `evidence` so far:
the true value times a precision, plus noise of that variance. An empty cell is all zeros.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from models.layers import Residual, start_at_zero
from models.tokenizer import FSQ, PATCH, Depth, Width

BAND = 8  # tokens from the screen's edge to pure noise
RIM = 1  # tokens around the screen that are decoded with it
MOST_TILE = 12  # pixels
FIRST_PASSES = 16
_PRECISIONS = (0.02, 30)  # the scale of the first evidence, and that of a decided digit
# A fast camera leaves a token few passes. Their means would blend two things into a smudge, and
# lean towards the plainest one. So late passes have sharper logits and less noise, and a long
# stride has more noise.
_SHARPENING, _BOLDNESS = 8, 0.8
_OVERLAY_SIDE = 64


@dataclass(frozen=True)
class PainterConfig:
    width: Width = 48  # of the U-Net, on the grid of tokens
    coarse_width: Width = 96  # on a half and a quarter of that grid
    blocks: Depth = 2  # at the bottom and at each stage going up; half as many going down
    margin: Annotated[int, Field(ge=BAND, le=64)] = (
        20  # tokens of canvas on each side of the screen
    )


class Painter(nn.Module):
    # These two are counted in the footage.
    overlay: Tensor  # 1 where the screen shows what rides with the camera: the player, the HUD
    tile: Tensor  # the pixels of one move, if the camera always moves by as many; otherwise 1

    def __init__(self, config: PainterConfig, fsq: FSQ) -> None:
        super().__init__()
        self.config, self.fsq = config, fsq
        fine, coarse = config.width, config.coarse_width

        def stage(width: int, blocks: int) -> nn.Sequential:
            return nn.Sequential(*(NormedResidual(width) for _ in range(blocks)))

        many, few = config.blocks, config.blocks // 2
        self.stem = nn.Conv2d(fsq.digits + 1, fine, 3, padding=1)
        self.phases = nn.Parameter(torch.zeros(2, MOST_TILE, fine))  # of a token within its tile
        self.descent = nn.ModuleList([stage(fine, few), stage(coarse, few)])
        self.down = nn.ModuleList(nn.Conv2d(width, coarse, 2, stride=2) for width in (fine, coarse))
        self.bottom = stage(coarse, many)
        self.up = nn.ModuleList(nn.Conv2d(coarse, 4 * width, 1) for width in (coarse, fine))
        self.ascent = nn.ModuleList([stage(coarse, many), stage(fine, many)])
        self.digits = nn.Conv2d(fine, fsq.levels * fsq.digits, 1)
        start_at_zero(self.digits, *self.up)
        self.register_buffer("overlay", torch.zeros(1, 1, _OVERLAY_SIDE, _OVERLAY_SIDE))
        self.register_buffer("tile", torch.tensor(1))

    def forward(self, evidence_NDHW: Tensor, progress_N1HW: Tensor, corner_N2: Tensor) -> Tensor:
        """Logits of the true digits, [N, L, D, H, W]. `corner` is the first token's x and y, in
        pixels from the corner of the first frame.
        """
        precision = precision_at(progress_N1HW)
        scaled = evidence_NDHW * (precision.square() + precision + 0.01).rsqrt()
        x = torch.cat([scaled, progress_N1HW], dim=1).contiguous(memory_format=torch.channels_last)
        columns, rows = (
            self.phases[axis][
                (corner_N2[:, axis, None] + PATCH * torch.arange(side, device=x.device)) % self.tile
            ]
            for axis, side in enumerate(x.shape[:1:-1])
        )
        x, skips = self.stem(x) + (rows[:, :, None] + columns[:, None]).permute(0, 3, 1, 2), []
        for blocks, down in zip(self.descent, self.down, strict=True):
            skips.append(x := blocks(x))
            x = down(F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2)))
        x = self.bottom(x)
        for blocks, up, skip in zip(self.ascent, self.up, reversed(skips), strict=True):
            x = blocks(skip + F.pixel_shuffle(up(x), 2)[..., : skip.shape[2], : skip.shape[3]])
        prior = self.digits(x).float().contiguous().unflatten(1, (self.fsq.levels, -1))
        # The network gives the prior. The likelihood of the evidence needs no learning.
        levels = self.fsq.each_value(self.tile.device)
        return prior + levels * (evidence_NDHW[:, None] - levels / 2 * precision[:, None])

    def paint(
        self, canvas_NCHW: Tensor, place_N2: Tensor, normal_NK: Tensor, lag: float = 0
    ) -> tuple[Tensor, Tensor]:
        """One pass around the screen, whose corner is at `place`, in pixels. It gives the canvas,
        and the values of the tokens on the screen and its RIM.
        """
        rest = self.config.margin - BAND
        window = F.pad(canvas_NCHW, (-rest,) * 4)
        evidence, before = window[:, :-1], window[:, -1:]
        first = (place_N2 / PATCH).floor()
        logits = self(evidence, before, (first.long() - BAND) * PATCH)

        start = BAND + place_N2 / PATCH - first
        screen = torch.tensor(window.shape[:1:-1]).to(start.device) - 2 * BAND
        after = nearness(start, start + screen, *window.shape[2:]) - lag
        after = torch.maximum(before, after)
        # More evidence, as if the logits' mean were the truth.
        chances = (logits * (1 + _SHARPENING * before[:, None].square())).softmax(dim=1)
        mean, more = (
            (chances * self.fsq.each_value(self.tile.device)).sum(dim=1),
            precision_at(after) - precision_at(before),
        )
        normal = normal_NK[:, : math.prod(mean.shape[1:])].view_as(mean)
        boldness = 1 + _BOLDNESS * (after - before) - before.square()
        added = more * mean + more.sqrt() * boldness * normal
        canvas = canvas_NCHW + F.pad(torch.cat([added, after - before], dim=1), (rest,) * 4)
        return canvas, self.fsq.values(F.pad(logits, (RIM - BAND,) * 4).max(dim=1).indices)

    def begin(self, values_NDHW: Tensor, normal_PNK: Tensor) -> Tensor:
        """The canvas around a real frame's tokens, after FIRST_PASSES."""
        clear = 1 - F.max_pool2d(
            self.overlay_for(*(PATCH * n for n in values_NDHW.shape[2:])), PATCH
        )
        known = clear.expand_as(values_NDHW[:, :1])
        canvas = torch.cat([precision_at(known) * values_NDHW, known], dim=1)
        canvas = F.pad(canvas, (self.config.margin,) * 4)
        for done, normal in enumerate(normal_PNK, 1):
            place = torch.zeros(len(canvas), 2, device=canvas.device)
            canvas, _ = self.paint(canvas, place, normal, lag=1 - done / len(normal_PNK))
        return canvas

    def overlay_for(self, height: int, width: int) -> Tensor:
        return F.interpolate(self.overlay, (height, width))


def rms_norm(x_NCHW: Tensor) -> Tensor:
    return x_NCHW * ((x_NCHW * x_NCHW).sum(dim=1, keepdim=True) / x_NCHW.shape[1] + 1e-4).rsqrt()


class NormedResidual(Residual):
    def forward(self, x_NCHW: Tensor) -> Tensor:
        return x_NCHW + self.mix(F.silu(self.spread(rms_norm(x_NCHW))))


def precision_at(progress: Tensor) -> Tensor:
    first, last = _PRECISIONS
    return first * ((progress * math.log(1 + last / first)).exp() - 1)


def nearness(start_N2: Tensor, stop_N2: Tensor, height: int, width: int) -> Tensor:
    """[N, 1, H, W]: 1 within a box, given by x and y in tokens; 0 at BAND from it; less beyond."""
    apart = []
    for axis, side in enumerate((width, height)):
        middles = torch.arange(side, device=start_N2.device) + 0.5
        apart.append(
            torch.maximum(start_N2[:, axis, None] - middles, middles - stop_N2[:, axis, None])
        )
    return 1 - torch.maximum(apart[0][:, None], apart[1][:, :, None]).clamp(min=0)[:, None] / BAND


def scroll_canvas(canvas_NCHW: Tensor, before_N2: Tensor, after_N2: Tensor) -> Tensor:
    """Follows the screen from one place to another, by whole tokens. What falls off is lost."""
    moves = ((after_N2 / PATCH).floor() - (before_N2 / PATCH).floor()).long()
    for axis, dim in enumerate((3, 2)):
        side = canvas_NCHW.shape[dim]
        origins = torch.arange(side, device=moves.device) + moves[:, axis, None]
        origins = origins[:, None, None].transpose(3, dim)
        taken = canvas_NCHW.gather(dim, origins.clamp(0, side - 1).expand_as(canvas_NCHW))
        canvas_NCHW = taken * ((origins >= 0) & (origins < side))
    return canvas_NCHW


def normals_needed(digits: int, height: int, width: int) -> int:
    """By one pass around a screen of so many tokens."""
    return digits * (height + 2 * BAND) * (width + 2 * BAND)
