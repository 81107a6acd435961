"""The shipped autopilots' network: a small recurrent policy that plays from the picture."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers import one_hot, zeroed

SIDE, HIDDEN = 32, 64
_THINGS = 8


class Policy(nn.Module):
    """It sees where a few learned colours lie along each axis, which takes little play to learn."""

    side, memory_size = SIDE, HIDDEN

    def __init__(self, actions: int = 3) -> None:
        super().__init__()
        self.actions = actions
        self.colours = nn.Linear(3, _THINGS)
        self.profiles = nn.Linear(2 * SIDE * _THINGS + actions, 2 * HIDDEN)
        self.norm = nn.LayerNorm(2 * HIDDEN)
        self.memory = nn.GRUCell(2 * HIDDEN, HIDDEN)
        self.head = zeroed(nn.Linear(3 * HIDDEN, actions + 1))

    def forward(
        self, frames_TN3HW: Tensor, last_actions_TN: Tensor, masks_TN: Tensor, hidden_NH: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, values and the next hidden state. A mask of 0 begins an episode, and forgets."""
        things = F.relu(self.colours(frames_TN3HW.permute(0, 1, 3, 4, 2)) * 2)
        profiles = torch.stack([things.amax(dim=2), things.amax(dim=3)], dim=2)
        profiles = profiles - profiles.mean(dim=3, keepdim=True)
        last = one_hot(last_actions_TN.flatten()[:, None], self.actions).view(*masks_TN.shape, -1)
        seen = F.silu(self.norm(self.profiles(torch.cat([profiles.flatten(2), last], dim=-1))))
        states = []
        for now, mask in zip(seen, masks_TN, strict=True):
            states.append(hidden_NH := self.memory(now, hidden_NH * mask[:, None]))
        out = self.head(torch.cat([seen, torch.stack(states)], dim=-1))
        return out[..., 1:], out[..., 0], hidden_NH

    def act(self, frame_N3HW: Tensor, last_N: Tensor, memory_NC: Tensor) -> tuple[Tensor, Tensor]:
        """The logits frame by frame, and the next memory. Zeros begin an episode."""
        masks = torch.ones(1, len(last_N))
        logits, _, hidden = self(frame_N3HW[None], last_N[None], masks, memory_NC)
        return logits[0], hidden
