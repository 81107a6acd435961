"""Layers that several networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Residual(nn.Module):
    """Convolution, SiLU, 1×1 convolution. It starts as the identity."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, kernel, padding=kernel // 2)
        self.mix = nn.Conv2d(width, width, 1)
        start_at_zero(self.mix)

    def forward(self, x_NCHW: Tensor) -> Tensor:
        return x_NCHW + self.mix(F.silu(self.spread(x_NCHW)))


def with_coordinates(maps: list[Tensor], extent: float = 1) -> Tensor:
    """Joins feature maps along the channels, and adds two that tell each cell where it is."""
    count, _, height, width = maps[0].shape
    axes = [torch.linspace(-extent, extent, n, device=maps[0].device) for n in (height, width)]
    places = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(count, -1, -1, -1)
    return torch.cat([*maps, places], dim=1).contiguous(memory_format=torch.channels_last)


def start_at_zero(*layers: nn.Module) -> None:
    for parameter in nn.ModuleList(layers).parameters():
        nn.init.zeros_(parameter)


def zeroed(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    start_at_zero(layer)
    return layer


class Glance(nn.Module):
    """Sums up a token grid of any size in one vector, by attending to a few places in it."""

    HEADS, WIDTH = 4, 32
    SIZE = HEADS * WIDTH

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(channels + 2, self.WIDTH, 3, padding=1)
        self.block = Residual(self.WIDTH)
        self.interest = nn.Conv2d(self.WIDTH, self.HEADS, 1)
        # Cameras follow the player, so the heads start out looking near the middle.
        self.focus = nn.Parameter(torch.tensor([60.0, 30.0, 8.0, 0.0]))

    def forward(self, maps_NCHW: Tensor) -> Tensor:
        placed = with_coordinates([maps_NCHW])
        features = self.block(F.silu(self.stem(placed)))
        off_centre = placed[:, -2:].square().sum(dim=1, keepdim=True)
        interest = self.interest(features) - self.focus[:, None, None] * off_centre
        return (interest.flatten(2).softmax(dim=-1) @ features.flatten(2).mT).flatten(1)


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    layers = nn.Linear(inputs, width), nn.Linear(width, width), nn.Linear(width, outputs)
    return nn.Sequential(layers[0], nn.SiLU(), layers[1], nn.SiLU(), layers[2])


MOTION_FEATURES = 7


def motion_features(motions_NT3: Tensor) -> Tensor:
    """[N, T · MOTION_FEATURES]: each shift, its logarithm, whether there is one, and the camera."""
    shifts, camera = motions_NT3[..., :2].float(), motions_NT3[..., 2:].float()
    return torch.cat([shifts / 8, torch.asinh(shifts) / 2, shifts.eq(0), camera], -1).flatten(1)


def one_hot(indices_NT: Tensor, count: int) -> Tensor:
    """[N, T · count]. torch's own waits for the device to check the range."""
    return (
        (indices_NT[..., None] == torch.arange(count, device=indices_NT.device)).flatten(1).float()
    )
