"""How `World.encode` improves on the encoder's tokens, by asking the decoder.

The encoder rounds each digit alone, and a search gains 1 to 2 dB over that. The step does without:
it has the pixels too.
"""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.tokenizer import PATCH, Tokenizer

SEARCHES = 4


def encode_carefully(tokenizer: Tokenizer, pixels_N3HW: Tensor) -> Tensor:
    """Tries again, overstating what the first try lost, and takes whichever is nearer."""
    first = tokenizer.encode(pixels_N3HW)
    lost = pixels_N3HW - tokenizer.decode(first)
    second = tokenizer.encode(pixels_N3HW + lost / 4)
    errors = (
        e.square().mean((1, 2, 3), True) for e in (lost, pixels_N3HW - tokenizer.decode(second))
    )
    return first.where(torch.le(*errors), second)


def encode_by_search(tokenizer: Tokenizer, pixels_N3HW: Tensor) -> Tensor:
    """A few times, each token moves its most promising digit by one level, and keeps that if its
    patch gains.
    """
    values, level = encode_carefully(tokenizer, pixels_N3HW), 2 / (tokenizer.fsq.levels - 1)
    for _ in range(SEARCHES):
        lost, slope = _error_and_slope(tokenizer, values, pixels_N3HW)
        slope = slope * ((values + level * slope.sign()).abs() < 1 + level / 2)
        tried = values + level * slope.sign() * (slope.abs() == slope.abs().amax(1, True))
        gain = lost.square() - (pixels_N3HW - tokenizer.decode(tried)).square()
        values = tried.where(F.avg_pool2d(gain.mean(1, True), PATCH) > 0, values)
    return values


def _error_and_slope(
    tokenizer: Tokenizer, values_NDHW: Tensor, pixels_N3HW: Tensor
) -> tuple[Tensor, Tensor]:
    """What decoding loses, and how fast each digit would lessen its square.

    It backpropagates by hand: autograd starts threads that a forked GPU worker cannot have.
    """
    first, *blocks, last, shuffle = cast(list[Any], tokenizer.decoder)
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


def _backwards(layer: nn.Conv2d, slope_NCHW: Tensor) -> Tensor:
    return F.conv_transpose2d(slope_NCHW, layer.weight, padding=layer.kernel_size[0] // 2)
