"""The autopilot: a small recurrent policy that plays from the picture."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from models.layers import one_hot, zeroed
from models.storage import WEIGHTS, read_weights
from utils.errors import WorldletError, quoted
from utils.files import ASSETS
from utils.frames import resize_frames
from utils.pixels import to_floats

SHIPPED = ASSETS / "autopilots"
AGENT = "agent.json"
SIDE, HIDDEN = 32, 64
_THINGS = 8


class Policy(nn.Module):
    """It sees where a few learned colours lie along each axis, which takes little play to learn."""

    def __init__(self, actions: int = 3) -> None:
        super().__init__()
        self.actions = actions
        self.colours = nn.Linear(3, _THINGS)
        self.profiles = nn.Linear(2 * SIDE * _THINGS + actions, 2 * HIDDEN)
        self.norm = nn.LayerNorm(2 * HIDDEN)
        self.memory = nn.GRUCell(2 * HIDDEN, HIDDEN)
        self.head = zeroed(nn.Linear(3 * HIDDEN, actions + 1))

    def forward(
        self, frames_TNHW3: Tensor, last_actions_TN: Tensor, masks_TN: Tensor, hidden_NH: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, values and the next hidden state. A mask of 0 begins an episode, and forgets."""
        things = F.relu(self.colours(to_floats(frames_TNHW3).permute(0, 1, 3, 4, 2)) * 2)
        profiles = torch.stack([things.amax(dim=2), things.amax(dim=3)], dim=2)
        profiles = profiles - profiles.mean(dim=3, keepdim=True)
        last = one_hot(last_actions_TN.flatten()[:, None], self.actions).view(*masks_TN.shape, -1)
        seen = F.silu(self.norm(self.profiles(torch.cat([profiles.flatten(2), last], dim=-1))))
        states = []
        for now, mask in zip(seen, masks_TN, strict=True):
            states.append(hidden_NH := self.memory(now, hidden_NH * mask[:, None]))
        out = self.head(torch.cat([seen, torch.stack(states)], dim=-1))
        return out[..., 1:], out[..., 0], hidden_NH


def glimpse(frames: np.ndarray) -> Tensor:
    """Frames as the policy takes them."""
    return torch.from_numpy(resize_frames(frames, SIDE, SIDE))


class Autopilot:
    """A driver: it sees only frames, so it plays a real game and a dream of it alike."""

    def __init__(self, policy: Policy, seed: int = 0) -> None:
        self._policy, self._rng = policy, np.random.default_rng(seed)
        self._hidden, self._last = torch.zeros(1, HIDDEN), 0

    @classmethod
    def for_game(cls, game: str, seed: int = 0) -> "Autopilot":
        if game not in autopilot_games():
            raise WorldletError(
                f"{quoted(game)} has no autopilot. These have: {', '.join(autopilot_games())}. "
                "Any game can be recorded with --driver random."
            )
        return cls(shipped_policy(game), seed)

    @classmethod
    def from_folder(cls, folder: Path, actions: Sequence[str], seed: int = 0) -> "Autopilot":
        """One that `agent` wrote, for a game with these actions."""
        return cls(read_agent(folder, actions), seed)

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray, cut: bool = False) -> int:
        last, mask = torch.tensor([[self._last]]), torch.tensor([[float(not cut)]])
        logits, _, self._hidden = self._policy(glimpse(frame[None, None]), last, mask, self._hidden)
        self._last = int(np.argmax(logits[0, 0].numpy() + self._rng.gumbel(size=logits.shape[-1])))
        return self._last


def read_agent(folder: Path, actions: Sequence[str]) -> Policy:
    try:
        known = json.loads((folder / AGENT).read_bytes())["actions"]
        policy = read_weights(folder / WEIGHTS, lambda: Policy(len(known)))
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError):
        raise WorldletError(
            f"{quoted(folder)} is no folder that `agent` wrote. "
            "A driver may also be random, scripted or autopilot."
        ) from None
    if known != list(actions):
        raise WorldletError(
            f"{folder.name} plays {quoted(known)}, and this game has {', '.join(actions)}."
        )
    return policy


def autopilot_games() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.safetensors"))


@functools.cache
def shipped_policy(game: str) -> Policy:
    return read_weights(SHIPPED / f"{game}.safetensors", Policy)
