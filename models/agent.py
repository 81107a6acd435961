"""The agent that learns in a dream: a policy and a value function, which share their features.

It reads what a dream's state is made of, the last few frames and actions. So nothing is decoded
for it, and it plays the real game without its world.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.dynamics import Down, patches, places_on
from models.layers import one_hot, zeroed
from models.tokenizer import PATCH

CONTEXT, SIDE = 4, 64  # the frames that it sees, and their size
GRID = SIDE // PATCH
LOOKS = 2 * (3 + CONTEXT - 1)  # of a patch: the most and the least of each colour and each change
WIDTH, HIDDEN = 24, 128
KEYPOINTS, SHARPNESS = 16, 24
STRIP = 8  # features that are pooled along each row, and along each column


class Agent(nn.Module):
    """A game is won by where things are. It reads that off the patches in three ways: as keypoints
    (a spatial softmax), as what lies in each row and column, and as a coarse map.
    """

    side = SIDE
    memory_size = 1 + (CONTEXT - 1) * SIDE**2 + CONTEXT - 2
    background_3HW: Tensor  # the mean frame, from which sprites stand out

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions
        self.register_buffer("background_3HW", torch.zeros(3, SIDE, SIDE))
        self.from_looks = nn.Linear(LOOKS, WIDTH)
        nn.init.zeros_(self.from_looks.bias)
        self.find = nn.Linear(WIDTH, KEYPOINTS + STRIP, bias=False)
        self.halves = nn.ModuleList([Down(WIDTH, WIDTH), Down(WIDTH, WIDTH)])
        self.from_keypoints = nn.Linear(KEYPOINTS * 2, HIDDEN)
        self.from_contents = nn.Linear(KEYPOINTS * LOOKS, HIDDEN)
        self.from_strips = nn.Linear(2 * GRID * STRIP, HIDDEN)
        self.from_map = nn.Linear(WIDTH * (GRID // 4) ** 2, HIDDEN)
        self.from_actions = nn.Linear((CONTEXT - 1) * actions, HIDDEN)
        self.hidden = nn.Linear(HIDDEN, HIDDEN)
        self.head = zeroed(nn.Linear(HIDDEN, 1 + actions))

    def observe(self, frames_NT3HW: Tensor) -> Tensor:
        return self._describe(frames_NT3HW[:, -1], frames_NT3HW.mean(dim=2).diff(dim=1))

    def forward(self, observation_NHWC: Tensor, actions_NT: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the next action, and the value."""
        x = F.relu(2 * self.from_looks(observation_NHWC[..., :LOOKS]))
        scores, marks = self.find(x).split([KEYPOINTS, STRIP], dim=3)
        attention = (SHARPNESS * scores).flatten(1, 2).transpose(1, 2).softmax(dim=2)
        contents, keypoints = (attention @ observation_NHWC.flatten(1, 2)).split([LOOKS, 2], dim=2)
        strips = torch.cat([marks.max(dim=axis).values for axis in (1, 2)], dim=1)
        for half in self.halves:
            x = F.relu(half(x))
        x = (
            self.from_keypoints(3 * keypoints.flatten(1))
            + self.from_contents(contents.flatten(1))
            + self.from_strips(strips.flatten(1))
            + self.from_map(x.flatten(1))
            + self.from_actions(one_hot(actions_NT, self.actions))
        )
        out = self.head(F.relu(self.hidden(F.relu(F.layer_norm(x, [HIDDEN])))))
        return out[:, 1:], out[:, 0]

    def act(self, frame_N3HW: Tensor, last_N: Tensor, memory_NC: Tensor) -> tuple[Tensor, Tensor]:
        """The logits frame by frame, and the next memory. Zeros begin an episode."""
        sizes = [1, SIDE**2, (CONTEXT - 2) * SIDE**2, CONTEXT - 2]
        begun, before, changes, actions = memory_NC.split(sizes, dim=1)
        grey = frame_N3HW.mean(dim=1).flatten(1)
        changes = torch.cat([changes, begun * (grey - before)], dim=1)
        actions = torch.cat([actions, begun * last_N[:, None]], dim=1)
        seen = self._describe(frame_N3HW, changes.view(-1, CONTEXT - 1, SIDE, SIDE))
        kept = torch.ones_like(begun), grey, changes[:, SIDE**2 :], actions[:, 1:]
        return self(seen, actions.long())[0], torch.cat(kept, dim=1)

    def _describe(self, frame_N3HW: Tensor, changes_NTHW: Tensor) -> Tensor:
        """For each patch, how it looks and where in it the sprite lies. Kept apart, a ball looks
        alike wherever it is, and so takes little play to find.
        """
        seen = torch.cat([frame_N3HW - self.background_3HW, changes_NTHW], dim=1)
        rows = seen.unflatten(2, (GRID, PATCH))
        extremes = torch.cat([rows.amax(dim=3), -rows.amin(dim=3)], dim=1)
        looks = (4 * F.max_pool2d(extremes, (1, PATCH)).relu()).tanh().movedim(1, 3)
        weights = patches(seen[:, :3].abs().sum(dim=1, keepdim=True) + 0.003)
        places = patches(places_on(seen).movedim(3, 1)).unflatten(3, (2, -1))
        centres = (weights[..., None, :] * places).sum(dim=4) / weights.sum(dim=3, keepdim=True)
        return torch.cat([looks, centres], dim=3)
