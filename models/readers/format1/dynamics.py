"""The second half of a step: the next frame's tokens, and which pixels need them at all.

Most of a game's next frame is the last one, kept or moved. The dynamics says where that holds,
and draws the rest as tokens, a few digits at a time so that later ones agree with earlier ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers import (
    MOTION_FEATURES,
    Residual,
    mlp,
    motion_features,
    one_hot,
    with_coordinates,
    zeroed,
)
from models.readers.format1.canvas import DRAW, uncovered
from models.readers.format1.memory import HISTORY, Memory, difference
from models.tokenizer import FSQ, PATCH

KNOWN_BEFORE_PASS = (0, 1, 4, 9)  # in sixteenths of all digits
_CLUES = 5
_CONDITION = 64


@dataclass(frozen=True)
class DynamicsConfig:
    width: int = 80
    fine_blocks: int = 2
    coarse_blocks: int = 3
    pass_blocks: int = 2


class Plan(NamedTuple):
    """The work that all passes of one step share."""

    features_NCHW: Tensor
    condition_NC: Tensor
    distances_2NLDHW: Tensor  # of every level from the kept and from the moved token's digit
    source_logits_N3HW: Tensor  # per pixel: KEEP, MOVE, DRAW
    leaning_NLDHW: Tensor | float = 0  # added to the logits of the digits

    def choose(self, copy_bias: float | Tensor = 0) -> Tensor:
        """[N, 1, H, W]: each pixel's source. Copying is crisp, so a world may lean towards it."""
        # Neighbours vote: a lone pixel that is kept by mistake would stay on screen for ever.
        votes = F.avg_pool2d(self.source_logits_N3HW, 3, 1, 1, count_include_pad=False)
        copied, drawn = votes.split(DRAW, dim=1)
        return torch.cat([copied + copy_bias, drawn], dim=1).max(dim=1, keepdim=True).indices


class Conditioned(Residual):
    """A residual block whose middle the condition scales and shifts (FiLM)."""

    def __init__(self, width: int, condition: int) -> None:
        super().__init__(width)
        self.film = zeroed(nn.Linear(condition, 2 * width))

    def forward(self, x_NCHW: Tensor, condition_NC: Tensor) -> Tensor:  # type: ignore[override]
        scale, shift = self.film(condition_NC)[..., None, None].chunk(2, dim=1)
        return x_NCHW + self.mix(F.silu(torch.addcmul(shift, self.spread(x_NCHW), 1 + scale)))


class Dynamics(nn.Module):
    def __init__(self, config: DynamicsConfig, fsq: FSQ, actions: int) -> None:
        super().__init__()
        self.fsq, self.actions = fsq, actions
        width, digits = config.width, fsq.digits

        def blocks(count: int) -> nn.ModuleList:
            return nn.ModuleList(Conditioned(width, _CONDITION) for _ in range(count))

        self.condition = mlp(HISTORY * (actions + MOTION_FEATURES), _CONDITION, _CONDITION)
        self.stem = nn.Conv2d((HISTORY + 1) * digits + _CLUES * PATCH**2 + 2, width, 1)
        self.fine = blocks(config.fine_blocks)
        self.down = nn.Conv2d(width, width, 2, stride=2)
        self.coarse = blocks(config.coarse_blocks)
        self.overview = nn.Linear(width, _CONDITION)
        self.up = zeroed(nn.Conv2d(width, width, 1))
        self.merge = Conditioned(width, _CONDITION)
        self.sources = zeroed(nn.Conv2d(width, 3 * PATCH**2, 1))
        self.sources_from_clues = zeroed(nn.Conv2d(_CLUES, 3, 3, padding=1))
        self.known = nn.Conv2d(2 * digits, width, 1)
        self.passes = blocks(config.pass_blocks)
        self.head = zeroed(nn.Conv2d(width, (fsq.levels + 2) * digits, 1))

    def plan(
        self, memory: Memory, action: Tensor, motion: Tensor, moved: Tensor, moved_values: Tensor
    ) -> Plan:
        """`moved` is the last frame shifted by `motion`, and `moved_values` are its tokens."""
        actions = torch.cat([memory.actions_NT[:, 1:], action[:, None]], dim=1)
        motions = torch.cat([memory.motions_NT3[:, 1:], motion[:, None]], dim=1)
        condition = self.condition(
            torch.cat([one_hot(actions, self.actions), motion_features(motions)], dim=1)
        )
        gap = uncovered(motion, *moved.shape[-2:])
        at_stake = difference(moved, memory.pixels_N3HW)
        clues = torch.cat([memory.misses_N2HW, memory.anchored_N1HW, at_stake, gap], dim=1)
        inputs = [memory.values_NTDHW.flatten(1, 2), moved_values, F.pixel_unshuffle(clues, PATCH)]

        fine = _through(self.fine, self.stem(with_coordinates(inputs)), condition)
        height, width = fine.shape[-2:]
        coarse = self.down(F.pad(fine, (0, width % 2, 0, height % 2)))
        coarse = _through(self.coarse, coarse, condition)
        condition = condition + self.overview(coarse.mean(dim=(2, 3)))
        wide = F.interpolate(self.up(coarse), scale_factor=2)[..., :height, :width]
        features = self.merge(fine + wide, condition)

        sources = F.pixel_shuffle(self.sources(features), PATCH) + self.sources_from_clues(clues)
        distances = self.distances(torch.stack([memory.values_NTDHW[:, -1], moved_values]))
        return Plan(features, condition, distances, sources.float())

    def distances(self, values_DHW: Tensor) -> Tensor:
        """[..., levels, digits, H, W]: how far each level lies from the digit, in half levels."""
        levels = self.fsq.values(torch.arange(self.fsq.levels, device=values_DHW.device))
        apart = values_DHW.contiguous().unsqueeze(-4) - levels[:, None, None, None]
        return apart.abs() * (self.fsq.levels - 1)

    def logits(self, plan: Plan, digits_NDHW: Tensor, known_NDHW: Tensor) -> Tensor:
        """[N, levels, digits, H, W]: one small softmax per digit, given those already known."""
        given = torch.cat([self.fsq.values(digits_NDHW) * known_NDHW, known_NDHW], dim=1)
        given = self.known(given.contiguous(memory_format=torch.channels_last))
        hidden = _through(self.passes, plan.features_NCHW + given, plan.condition_NC)
        out = self.head(hidden).float().contiguous().unflatten(1, (-1, self.fsq.digits))
        # Copying a digit takes one learned pull towards it, not a mapping for every level.
        to_kept, to_moved = F.softplus(out[:, :2] - 1).split(1, dim=1)
        from_kept, from_moved = plan.distances_2NLDHW
        return out[:, 2:] - to_kept * from_kept - to_moved * from_moved

    def draw(self, plan: Plan, noise_NDHW: Tensor, temperature: float) -> Tensor:
        """Samples all digits, from uniform noise that the caller owns."""
        turns = _turns(noise_NDHW)
        digits = torch.zeros_like(turns)
        for count in KNOWN_BEFORE_PASS:
            known = turns < count
            logits = self.logits(plan, digits, known) + plan.leaning_NLDHW
            drawn = _sample(logits, noise_NDHW, temperature)
            digits = torch.where(known, digits, drawn)
        return digits


def _through(blocks: nn.ModuleList, x: Tensor, condition: Tensor) -> Tensor:
    for block in blocks:
        x = block(x, condition)
    return x


def _turns(like_NDHW: Tensor) -> Tensor:
    """Each digit's turn, 0 to 15. Digits with the same turn lie far apart, as in a dither."""
    digit, y, x = (torch.arange(n, device=like_NDHW.device) for n in like_NDHW.shape[1:])
    y = y[:, None]
    dither = (x + y) % 2 * 8 + y % 2 * 4 + (x // 2 + y // 2) % 2 * 2 + y // 2 % 2
    return ((dither + 7 * digit[:, None, None]) % 16).expand(like_NDHW.shape)


def _sample(logits_NLDHW: Tensor, noise_NDHW: Tensor, temperature: float) -> Tensor:
    shares = (logits_NLDHW / max(temperature, 1e-3)).softmax(dim=1).cumsum(dim=1)
    return (shares[:, :-1] < noise_NDHW[:, None]).sum(dim=1)
