"""What the player did between two frames."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers import MOTION_FEATURES, Glance, mlp, motion_features
from models.motion import heading

Code = tuple[float, float, float]  # pixels right and down per step, and 1 if the camera follows

DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_KEYS = {name: f"Arrow{name.title()}" for name in DIRECTIONS} | {
    "jump": "ArrowUp",
    "fast": "Shift",
    "faster": "c",
    "slow": "z",
    "step": "x",
    "scroll": "x",
}


def keys_for(action: str) -> list[str]:
    """An action's name spells its keys: `up-right-fast` is two arrows and Shift."""
    return [_KEYS[word] for word in action.split("-") if word in _KEYS]


def general_codes() -> dict[str, Code]:
    """Actions that fit any game: the camera at four speeds, diagonally, or a sprite's step."""
    codes: dict[str, Code] = {"none": (0, 0, 0)}
    for name, (x, y) in DIRECTIONS.items():
        for suffix, speed in (("-slow", 0.75), ("", 1.75), ("-fast", 3.25), ("-faster", 5.5)):
            codes[name + suffix] = (x * speed, y * speed, 1)
    for vertical in ("up", "down"):
        for horizontal in ("left", "right"):
            x, y = DIRECTIONS[horizontal][0], DIRECTIONS[vertical][1]
            codes[f"{vertical}-{horizontal}"] = (2 * x, 2 * y, 1)
    return codes | {f"step-{name}": (x, y, 0) for name, (x, y) in DIRECTIONS.items()}


def code_space(codes: np.ndarray) -> np.ndarray:
    """Where distances make sense: speeds compare by ratio, and camera and sprite lie far apart."""
    return np.concatenate([np.arcsinh(2 * codes[..., :2]), 4 * codes[..., 2:]], axis=-1)


def as_codes(motions: np.ndarray) -> np.ndarray:
    return np.concatenate([heading(motions), motions[..., 2:]], axis=-1)


def nearest_code(motions: np.ndarray, codes: tuple[Code, ...]) -> np.ndarray:
    """The actions of a world that had no keys to learn from."""
    offsets = code_space(as_codes(motions))[..., None, :] - code_space(np.array(codes, float))
    return np.square(offsets).sum(axis=-1).argmin(axis=-1)


class KeyReader(nn.Module):
    """The actions of a world that had: guesses the key from two frames and two motions."""

    def __init__(self, digits: int, actions: int) -> None:
        super().__init__()
        self.glance = Glance(2 * digits)
        self.head = mlp(Glance.SIZE + 2 * MOTION_FEATURES, 96, actions)

    def forward(self, values_N2DHW: Tensor, motions_N23: Tensor) -> Tensor:
        """Logits. The motions are those that led into each of the two frames."""
        seen = self.glance(values_N2DHW.flatten(1, 2))
        return self.head(torch.cat([seen, motion_features(motions_N23)], dim=1)).float()

    def loss(
        self, values_N2DHW: Tensor, motions_N23: Tensor, action_N: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        logits = self(values_N2DHW, motions_N23)
        accuracy = (logits.argmax(dim=1) == action_N).float().mean()
        return F.cross_entropy(logits, action_N), {"key_accuracy": accuracy}
