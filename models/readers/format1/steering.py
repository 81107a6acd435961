"""The first half of a step: how the picture will move under an action."""

import numpy as np
import torch
from torch import Tensor, nn

from models.actions import Code, as_codes, code_space, nearest_code
from models.layers import MOTION_FEATURES, Glance, mlp, motion_features, one_hot
from models.motion import SHIFTS
from models.readers.format1.memory import HISTORY

_BINS = len(SHIFTS)
_RULED_OUT, _PENALTY_UNIT = 100.0, 64


class Steering(nn.Module):
    """Learns the camera's physics: inertia, gravity, and stopping at a wall."""

    penalties: Tensor | None

    def __init__(
        self, digits: int, actions: int, codes: tuple[Code, ...] | None, *, walls: bool = False
    ) -> None:
        """With `walls`, an action that stands for a motion may also come to nothing."""
        super().__init__()
        self.actions = actions
        penalties = None if codes is None else torch.from_numpy(_penalties(codes, walls))
        self.register_buffer("penalties", penalties, persistent=False)
        self.glance = Glance(digits)
        inputs = Glance.SIZE + HISTORY * MOTION_FEATURES + (HISTORY + 1) * actions
        self.head = mlp(inputs, 192, 2 * (3 * _BINS - 1) + 1)

    def forward(
        self, values_NDHW: Tensor, motions_NT3: Tensor, actions_NT: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits of the shift, [N, 2, bins], and of the camera, [N]. The new action comes last."""
        past = [motion_features(motions_NT3), one_hot(actions_NT, self.actions)]
        out = self.head(torch.cat([self.glance(values_NDHW), *past], dim=1)).float()
        absolute, change = out[:, 1:].unflatten(1, (2, -1)).split([_BINS, 2 * _BINS - 1], dim=-1)
        # "As fast as before" is one logit here, rather than one to learn for every speed.
        bins = torch.arange(_BINS, device=out.device) + _BINS // 2 - motions_NT3[:, -1, :2, None]
        shift, camera = absolute + change.gather(-1, bins), out[:, 0]
        if self.penalties is None:
            return shift, camera
        penalties = self.penalties[actions_NT[:, -1]] / _PENALTY_UNIT
        return shift - penalties[:, :2], camera + penalties[:, 2, 0] - penalties[:, 2, 1]

    def predict(self, values_NDHW: Tensor, motions_NT3: Tensor, actions_NT: Tensor) -> Tensor:
        return _median_motion(*self(values_NDHW, motions_NT3, actions_NT))


def _penalties(codes: tuple[Code, ...], walls: bool) -> np.ndarray:
    """[action, (dx, dy, camera), bin]. An action that stands for a motion must be obeyed, whatever
    came before: motions of other actions are ruled out, and those near its own are favoured.
    """
    motions = np.stack(np.meshgrid(SHIFTS, SHIFTS, [0, 1]), axis=-1).reshape(-1, 3)
    actions = nearest_code(motions, codes)
    distances = np.square(
        code_space(as_codes(motions)) - code_space(np.array(codes, float))[actions]
    )
    penalties = np.full((len(codes), 3, _BINS), _RULED_OUT)
    for axis, bins in enumerate((motions + [_BINS // 2, _BINS // 2, 0]).T):
        np.minimum.at(penalties[:, axis], (actions, bins), 4 * distances.sum(axis=1))
    if walls:
        penalties[:, :2, _BINS // 2] = penalties[:, :2, _BINS // 2].clip(max=1)
    # Whole numbers, so that no cast of the weights rounds them.
    return (penalties * _PENALTY_UNIT).round().astype(np.int32)


def _median_motion(shift_logits: Tensor, camera_logits: Tensor) -> Tensor:
    shift = (shift_logits.softmax(dim=-1).cumsum(dim=-1) < 0.5).sum(dim=-1) - _BINS // 2
    return torch.cat([shift, (camera_logits > 0)[:, None]], dim=1)
