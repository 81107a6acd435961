"""What the dynamics remembers of the frames so far."""

import dataclasses
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from models.readers.format1.canvas import shift

HISTORY = 3  # how many past frames' tokens, motions and actions are held
CONTEXT = HISTORY + 1  # the frames that it takes to fill them


@dataclass(frozen=True)
class Memory:
    pixels_N3HW: Tensor  # the last frame
    values_NTDHW: Tensor  # tokens, oldest first
    motions_NT3: Tensor  # what led into each of those frames
    actions_NT: Tensor
    misses_N2HW: Tensor  # how wrong keeping and moving each pixel would have been, last step
    anchored_N1HW: Tensor  # towards 1 where pixels stay put, as a HUD does; -1 where they scroll

    @classmethod
    def of(
        cls, pixels_NT3HW: Tensor, values_NTDHW: Tensor, motions_NT3: Tensor, actions_NT: Tensor
    ) -> "Memory":
        """From CONTEXT frames with their tokens, and the HISTORY motions and actions between."""
        misses = anchored = torch.zeros_like(pixels_NT3HW[:, 0, :1])
        for t in range(HISTORY):
            before, after = pixels_NT3HW[:, t], pixels_NT3HW[:, t + 1]
            misses, anchored = _weigh(anchored, before, shift(before, motions_NT3[:, t]), after)
        return cls(after, values_NTDHW[:, 1:], motions_NT3, actions_NT, misses, anchored)

    def after(
        self, action: Tensor, motion: Tensor, moved: Tensor, pixels: Tensor, values: Tensor
    ) -> "Memory":
        """One frame later. `moved` is the last frame under `motion`; `pixels` the new frame."""
        return Memory(
            pixels,
            _push(self.values_NTDHW, values),
            _push(self.motions_NT3, motion),
            _push(self.actions_NT, action),
            *_weigh(self.anchored_N1HW, self.pixels_N3HW, moved, pixels),
        )

    def guessing_the_hud(self) -> "Memory":
        """Until the camera has moved, nothing tells the HUD from scenery. Small marks on a plain
        band at the very top are taken for it, unless they have been seen to scroll.
        """
        band = self.pixels_N3HW[:, :, : self.pixels_N3HW.shape[2] // 7]
        marks = (difference(band, band.median(dim=3, keepdim=True).values) > 0.4).float()
        plain = marks.mean(dim=(1, 2, 3)) < 0.45
        scrolled = (self.anchored_N1HW[:, :, : band.shape[2]] * marks).mean(dim=(1, 2, 3)) < 0
        guess = F.max_pool2d(marks, 3, 1, 1) * (plain & ~scrolled)[:, None, None, None]
        guess = F.pad(guess, (0, 0, 0, self.pixels_N3HW.shape[2] - band.shape[2]))
        return dataclasses.replace(self, anchored_N1HW=self.anchored_N1HW.lerp(guess, guess))


def difference(one_N3HW: Tensor, other_N3HW: Tensor) -> Tensor:
    """Per pixel, from 0 to about 2, on a scale that gives faint differences room too."""
    return (one_N3HW - other_N3HW).abs().sum(dim=1, keepdim=True).mul(8).log1p() / 2


def _weigh(anchored: Tensor, kept: Tensor, moved: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """A step that cannot tell keeping from moving leaves `anchored` alone, so it outlasts stops."""
    keep_miss, move_miss = difference(kept, truth), difference(moved, truth)
    verdict = move_miss - keep_miss
    anchored = anchored.lerp(verdict.sign(), verdict.abs().clamp(max=0.7))
    return torch.cat([keep_miss, move_miss], dim=1), anchored


def _push(history_NT: Tensor, newest_N: Tensor) -> Tensor:
    return torch.cat([history_NT[:, 1:], newest_N[:, None]], dim=1)
