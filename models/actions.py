"""What the player did between two frames."""

import itertools
import re
import string
from collections.abc import Collection, Sequence
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from models.layers import MOTION_FEATURES, Glance, mlp, motion_features
from models.motion import heading
from utils.errors import WorldletError, quoted
from utils.names import IDLE

Action = str | int
_Part = Annotated[float, Field(ge=-100, le=100)]
Code = tuple[_Part, _Part, _Part]  # pixels right and down per step, and 1 if the camera follows

DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
SPEEDS = {"-slower": 0.5, "-slow": 1.25, "": 2.25, "-fast": 3.5, "-faster": 5, "-fastest": 7}
_KEYS = {name: f"Arrow{name.title()}" for name in DIRECTIONS} | {
    "jump": "ArrowUp",
    "use": " ",
    "fire": " ",
    "space": " ",
    "fast": "Shift",
    "faster": "c",
    "fastest": "v",
    "slow": "z",
    "slower": "q",
    "step": "x",
    "scroll": "x",
}
# Keys by their own names, as recorders write them, and then as browsers do.
_KEYS |= {name.lower(): name for name in ("Shift", "Control", "Alt", "Enter", "Tab", "Escape")}
_KEYS |= {"ctrl": "Control", "return": "Enter", "esc": "Escape"}
_KEYS |= {name.lower(): name for name in ("PageUp", "PageDown", "Home", "End", "Insert", "Delete")}
_KEYS |= {"page_up": "PageUp", "page_down": "PageDown"} | {f"f{n}": f"F{n}" for n in range(1, 13)}
_WORD = "|".join(sorted(_KEYS, key=len, reverse=True))
_DECORATION = r"^(key|digit|arrow|k_)[._ ]?(?=.)|^'(?=.'$)|(?<=^'.)'$|(?<=..)_[lr]$"


def action_indices(actions: Any, names: Sequence[str]) -> np.ndarray:
    """Names or indices, in an array of any shape, as indices."""

    def index(action: object) -> int:
        if isinstance(action, str) and action in names:
            return names.index(action)
        if isinstance(action, (int, np.integer)) and 0 <= action < len(names):
            return int(action)
        raise WorldletError(f"Unknown action {quoted(action)}. This world has {', '.join(names)}.")

    given = np.array(actions.tolist() if hasattr(actions, "tolist") else actions, object)
    return np.array([index(action) for action in given.ravel()], np.int64).reshape(given.shape)


def one_action_each(action: Any, names: Sequence[str], count: int, device: torch.device) -> Tensor:
    indices = action_indices(action, names)
    if indices.shape not in ((), (count,)):
        raise WorldletError(f"Give one action, or one for each of {count} dreams.")
    return torch.from_numpy(indices).to(device).expand(count)


def assign_keys(actions: Sequence[str]) -> dict[str, list[str]]:
    """A name spells its keys: `w-d` is W and D, `up-right-fast` two arrows and Shift, and `UPFIRE`
    an arrow and Space. Others get a spare key. One action needs none, and is played when none is
    held: the one that does nothing, or else the first, if its name spells nothing.
    """
    spelled = {action: _spell(action.lower()) for action in actions}
    idle = min(actions, key=lambda name: (IDLE + (name.lower(),)).index(name.lower()))
    if idle.lower() in IDLE or not spelled[idle]:
        spelled[idle] = []
    taken = {key for keys in (*spelled.values(), _KEYS.values()) for key in keys}
    spare = (key for key in string.digits[1:] + string.ascii_lowercase if key not in taken)
    keys: dict[str, list[str]] = {}
    for action, own in spelled.items():
        clashes = set(own) in map(set, keys.values()) or not (own or action == idle)
        keys[action] = list(itertools.islice(spare, 1)) if clashes else own
    return keys


def _spell(name: str) -> list[str]:
    words = [re.sub(_DECORATION, "", word) for word in re.split(r"(?<=.)[-+](?=.)", name)]
    if re.fullmatch(rf"((arrow|{_WORD})[-_+ ]*)+", name):
        words = re.findall(_WORD, name)
    return list(dict.fromkeys(_KEYS.get(w, w) for w in words if w in _KEYS or len(w) == 1))


def action_for(keys: dict[str, list[str]], held: Collection[str]) -> int:
    """The action that uses most of the held keys, and needs no others. Failing that, the first."""
    used = [len(needed) if set(needed) <= set(held) else -1 for needed in keys.values()]
    return used.index(max(used))


def general_codes() -> dict[str, Code]:
    """Actions that fit any game: the camera at six speeds, diagonally, or a sprite's step."""
    codes: dict[str, Code] = {"none": (0, 0, 0)}
    for name, (x, y) in DIRECTIONS.items():
        for suffix, speed in SPEEDS.items():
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
