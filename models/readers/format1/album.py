"""Real footage that a world keeps with it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from models.readers.format1.memory import CONTEXT
from models.tokenizer import FSQ, PATCH

MOST_PAGE_PIXELS = 1024 * 64 * 64  # of all pages together
SMALLEST_FIELD = 32
HELD = 0.65  # a pixel is the HUD's or the player's if it stayed put in this share of the moves


@dataclass(frozen=True)
class AlbumConfig:
    starts: int = 0  # clips to begin a dream from, so that a world can be played on its own
    pages: int = 0  # frames, as tokens, that new scenery is recalled from
    field: tuple[int, int, int, int] = (0, 0, 0, 0)  # what scrolls: top, bottom, left, right
    follows: bool = False  # every move that a key makes is the camera's


class Album(nn.Module):
    starts: Tensor
    pages: Tensor
    held: (
        Tensor  # 255 where a pixel stays put as the camera moves, like the HUD; 0 where it scrolls
    )

    def __init__(self, config: AlbumConfig, shape: tuple[int, int], fsq: FSQ) -> None:
        super().__init__()
        self._grid, self._fsq = (shape[0] // PATCH, shape[1] // PATCH), fsq
        token_bytes = math.ceil(math.log2(fsq.vocabulary) / 8)
        for name, size in {
            "starts": (config.starts, CONTEXT, *shape, 3),
            "pages": (config.pages, *self._grid, token_bytes),
            "held": (min(config.pages, 1), 1, *shape),
        }.items():
            # An empty one is not stored, so it must be real even when only shapes are built.
            blank = torch.zeros(size, dtype=torch.uint8, device=None if size[0] else "cpu")
            self.register_buffer(name, blank, persistent=size[0] > 0)

    def tokens(self) -> np.ndarray:
        spelled = self.pages.cpu().numpy().astype(np.int64)
        return (spelled << 8 * np.arange(spelled.shape[-1])).sum(axis=-1) % self._fsq.vocabulary
