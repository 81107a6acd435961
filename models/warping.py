"""Moves a picture's pixels along an optical flow, and keeps it sharp."""

import torch
import torch.nn.functional as F
from torch import Tensor


def warp(picture_NCHW: Tensor, flow_N2HW: Tensor) -> Tensor:
    """Each pixel is taken from so far right and down of itself.

    Between two pixels, bilinear sampling blurs with a variance of f(1 − f), where f is the
    fraction. A dream would lose its detail within a few steps of scrolling. Taking that much of the
    second derivative out again is about as sharp as cubic sampling.
    """
    height, width = map(int, picture_NCHW.shape[2:])
    rows, columns = (torch.arange(n, device=flow_N2HW.device) + 0.5 for n in (height, width))
    xs = (flow_N2HW[:, 0] + columns) * (2 / width)
    ys = (flow_N2HW[:, 1] + rows[:, None]) * (2 / height)
    grid = torch.stack([xs, ys], dim=3) - 1
    warped = F.grid_sample(picture_NCHW, grid, padding_mode="border", align_corners=False)

    fraction = flow_N2HW.detach() - flow_N2HW.detach().floor()
    across, down = (fraction * (1 - fraction) / 2).chunk(2, dim=1)
    padded = F.pad(warped.detach(), (1, 1, 1, 1), mode="replicate")
    twice = 2 * warped.detach()
    across = across * (twice - padded[..., 1:-1, :-2] - padded[..., 1:-1, 2:])
    return warped + across + down * (twice - padded[..., :-2, 1:-1] - padded[..., 2:, 1:-1])
