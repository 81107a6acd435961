"""Shifts pictures by quarter pixels, without the blur that builds up from doing so many times."""

import torch
import torch.nn.functional as F
from torch import Tensor

from models.motion import QUARTERS, REACH

KEEP, MOVE, DRAW = range(3)  # the three places that a dreamed pixel can come from
_LOBES = 3
_MATCHED, _BAND = 6, 9  # the columns and rows that are compared to find a like place
_NEAREST, _FAR = 3, 2e-5  # the shortest jump, and the misfit that each further pixel counts as


def shift(pixels_N3HW: Tensor, motion_N3: Tensor) -> Tensor:
    """Each picture moved by its motion, with the border repeated into the gap."""
    height, width = pixels_N3HW.shape[-2:]
    rows = _lanczos(_origins(height, motion_N3[:, 1], QUARTERS), height)
    columns = _lanczos(_origins(width, motion_N3[:, 0], QUARTERS), width)
    return _resample(pixels_N3HW, rows[:, None], columns[:, None])


def uncovered(motion_N3: Tensor, height: int, width: int) -> Tensor:
    """Bool [N, 1, H, W]: the pixels that the motion brings in from outside the picture."""
    rows, columns = (
        (_origins(side, amount, QUARTERS) - (side - 1) * QUARTERS / 2).abs() > side * QUARTERS / 2
        for side, amount in ((height, motion_N3[:, 1]), (width, motion_N3[:, 0]))
    )
    return (rows[:, :, None] | columns[:, None, :])[:, None]


def compose(choice_N1HW: Tensor, kept: Tensor, moved: Tensor, drawn: Tensor) -> Tensor:
    return torch.where(choice_N1HW == KEEP, kept, torch.where(choice_N1HW == MOVE, moved, drawn))


class Canvas:
    """A picture held at four times its size, where every quarter-pixel shift is exact.

    A pixel is interpolated once, when it is drawn, however far it scrolls afterwards.
    """

    def __init__(self, pixels_N3HW: Tensor) -> None:
        self._rows, self._columns = (
            _lanczos(torch.arange(side * QUARTERS, device=pixels_N3HW.device) - QUARTERS // 2, side)
            for side in pixels_N3HW.shape[-2:]
        )
        self._kept = self._moved = _resample(pixels_N3HW, self._rows, self._columns)

    def move(self, motion_N3: Tensor) -> Tensor:
        """The picture as it would be after the motion. `paint` then decides where it is used.

        The gap that opens at the border borrows scenery from the place that looks most like it.
        """
        across = _slide(self._kept, motion_N3[:, 0])
        self._moved = _slide(across.mT, motion_N3[:, 1]).mT
        return _pixels(self._moved)

    def paint(self, choice_N1HW: Tensor, drawn_N3HW: Tensor) -> Tensor:
        choice = choice_N1HW.to(torch.uint8).repeat_interleave(QUARTERS, 3)
        drawn = _resample(drawn_N3HW, self._rows, self._columns)
        self._kept = compose(choice.repeat_interleave(QUARTERS, 2), self._kept, self._moved, drawn)
        return _pixels(self._kept)


def _slide(large: Tensor, amount_N: Tensor) -> Tensor:
    """Moves a canvas along its last axis."""
    if amount_N.is_cpu and not amount_N.any():  # to ask this of a GPU would cost more than it saves
        return large
    width = large.shape[-1]
    origins = _origins(width, amount_N, 1)[:, None, None, :]
    if width > (_MATCHED + REACH) * QUARTERS:
        jumps = _likest_place(_pixels(large), amount_N).repeat_interleave(QUARTERS, dim=1)
        # Beyond the outermost pixel's centre, the canvas only repeats that pixel.
        way = (origins < QUARTERS // 2).long() - (origins > width - QUARTERS // 2).long()
        way = way * (way * amount_N[:, None, None, None] > 0)
        origins = origins + way * QUARTERS * jumps[:, None, :, None]
    return large.gather(3, origins.clamp(0, width - 1).expand(large.shape))


def _likest_place(pixels_N3HW: Tensor, amount_N: Tensor) -> Tensor:
    """[N, H]: for each row, how far inwards from the border that opens the picture repeats best.

    Copying from there carries a row of bricks on, and gives a half-seen object an end.
    """
    inwards = torch.where(amount_N[:, None, None, None] > 0, pixels_N3HW, pixels_N3HW.flip(-1))
    places = inwards.contiguous().unfold(-1, _MATCHED, 1)
    misfit = (places - places[..., :1, :]).square().mean(dim=(1, -1))
    misfit = F.avg_pool2d(misfit, (_BAND, 1), stride=1, padding=(_BAND // 2, 0))
    jumps = torch.arange(misfit.shape[-1], device=misfit.device)
    too_near = jumps * QUARTERS < amount_N.abs().clamp(min=_NEAREST * QUARTERS)[:, None, None]
    return (misfit + _FAR * jumps + 10 * too_near).argmin(dim=-1)


def _pixels(large: Tensor) -> Tensor:
    centres = slice(QUARTERS // 2, None, QUARTERS)
    return large[..., centres, centres].contiguous(memory_format=torch.channels_last)


def _origins(count: int, amount_N: Tensor, spacing: int) -> Tensor:
    """Where each of `count` places along an axis was before the shift, in quarter pixels."""
    return torch.arange(count, device=amount_N.device) * spacing - amount_N[:, None]


def _lanczos(places: Tensor, side: int) -> Tensor:
    """[..., side] weights that read an axis at `places`, given in quarter pixels."""
    inside = (places / QUARTERS).clamp(0, side - 1)[..., None]
    taps = inside.floor() + torch.arange(1 - _LOBES, 1 + _LOBES, device=places.device)
    weights = _sinc(taps - inside) * _sinc((taps - inside) / _LOBES)
    matrix = weights.new_zeros(*places.shape, side)
    matrix.scatter_add_(-1, taps.clamp(0, side - 1).long(), weights)
    return matrix / matrix.sum(-1, keepdim=True)


def _sinc(x: Tensor) -> Tensor:
    """On CUDA, torch's own is compiled at first use, in every new worker."""
    return torch.where(x == 0, 1, (torch.pi * x).sin() / (torch.pi * x))


def _resample(pixels: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    # Always in float32: bf16 cannot hold 256 shades, and kept pixels must come back exactly.
    with torch.autocast("cuda" if pixels.is_cuda else "cpu", enabled=False):
        return (rows @ (pixels.contiguous() @ columns.mT)).clamp(-1, 1)
