"""The first half of a step: how the picture will move under an action."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers import MOTION_FEATURES, Glance, mlp, motion_features, one_hot
from models.memory import HISTORY
from models.motion import QUARTERS, SHIFTS

_BINS = len(SHIFTS)


class Steering(nn.Module):
    """Learns the camera's physics: inertia, gravity, and stopping at a wall."""

    def __init__(self, digits: int, actions: int) -> None:
        super().__init__()
        self.actions = actions
        self.glance = Glance(digits)
        inputs = Glance.SIZE + HISTORY * MOTION_FEATURES + (HISTORY + 1) * actions
        self.head = mlp(inputs, 192, 2 * (3 * _BINS - 1) + 1)

    def forward(
        self, values_NDHW: Tensor, motions_NT3: Tensor, actions_NT: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits of the shift, [N, 2, bins], and of the camera, [N]. The last action is the new one."""
        past = [motion_features(motions_NT3), one_hot(actions_NT, self.actions)]
        out = self.head(torch.cat([self.glance(values_NDHW), *past], dim=1)).float()
        absolute, change = out[:, 1:].unflatten(1, (2, -1)).split([_BINS, 2 * _BINS - 1], dim=-1)
        # "As fast as before" is one logit here, rather than one to learn for every speed.
        bins = torch.arange(_BINS, device=out.device) + _BINS // 2 - motions_NT3[:, -1, :2, None]
        return absolute + change.gather(-1, bins), out[:, 0]

    def predict(self, values_NDHW: Tensor, motions_NT3: Tensor, actions_NT: Tensor) -> Tensor:
        return _median_motion(*self(values_NDHW, motions_NT3, actions_NT))

    def loss(
        self, values_NDHW: Tensor, motions_NT3: Tensor, actions_NT: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The last of the motions is the one to predict."""
        shift, camera = self(values_NDHW, motions_NT3[:, :-1], actions_NT)
        truth = motions_NT3[:, -1]
        loss = F.cross_entropy(shift.mT, truth[:, :2] + _BINS // 2)
        loss = loss + F.binary_cross_entropy_with_logits(camera, truth[:, 2].float())
        miss = (_median_motion(shift, camera) - truth)[:, :2].abs().float().mean() / QUARTERS
        return loss, {"shift_error": miss}


def _median_motion(shift_logits: Tensor, camera_logits: Tensor) -> Tensor:
    shift = (shift_logits.softmax(dim=-1).cumsum(dim=-1) < 0.5).sum(dim=-1) - _BINS // 2
    return torch.cat([shift, (camera_logits > 0)[:, None]], dim=1)
