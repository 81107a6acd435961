"""A running dream: holds the picture and the memory, and makes one frame per action."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.format1.canvas import Canvas
from models.format1.config import WorldConfig, check_temperature
from models.format1.guide import Guide
from models.format1.memory import Memory
from models.format1.networks import Networks
from models.format1.scenery import Pages
from utils.devices import autocast
from utils.errors import WorldletError, quoted
from utils.pixels import to_bytes

Action = str | int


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


class Dream:
    """Made by `World.start`. With a batch of contexts it takes one action, or one for each."""

    def __init__(
        self,
        networks: Networks,
        config: WorldConfig,
        memory: Memory,
        pages: Pages | None,
        *,
        seed: int,
        batched: bool,
    ) -> None:
        self.networks, self._config, self._memory = networks, config, memory
        self._batched = batched
        self._canvas = Canvas(memory.pixels_N3HW)
        # numpy's generator, so that a seed draws the same noise on every device.
        self._rng = np.random.default_rng(seed)
        self._guide = Guide(networks, config, pages, memory.pixels_N3HW, self._rng)

    @torch.inference_mode()
    def step(
        self, action: Action | Sequence[Action], *, temperature: float | None = None
    ) -> np.ndarray:
        """The next frame, uint8 [H, W, 3], or [N, H, W, 3] for a batch."""
        networks, memory, device = self.networks, self._memory, self.networks.device
        tokenizer, last_values = networks.tokenizer, memory.values_NTDHW[:, -1]
        heat = self._config.temperature if temperature is None else check_temperature(temperature)
        action_N = one_action_each(action, self._config.actions, len(last_values), device)
        noise = torch.from_numpy(self._rng.random(last_values.shape, np.float32)).to(device)

        with autocast(device):
            actions = torch.cat([memory.actions_NT, action_N[:, None]], dim=1)
            motion = networks.steering.predict(last_values, memory.motions_NT3, actions)
            recalled = self._guide.add_scenery(self._canvas.move(motion), motion, memory)
            moved = recalled.moved_N3HW
            plan = networks.dynamics.plan(memory, action_N, motion, moved, tokenizer.encode(moved))
            digits = networks.dynamics.draw(self._guide.lean(plan, moved), noise, heat)
            drawn = tokenizer.decode(tokenizer.fsq.values(digits))
            choice = plan.choose(self._guide.copy_bias(motion, memory))
            choice, drawn = self._guide.overrule(choice, memory.pixels_N3HW, recalled, drawn)
            pixels = self._canvas.paint(choice, drawn)
            self._memory = memory.after(action_N, motion, moved, pixels, tokenizer.encode(pixels))
        frames = to_bytes(pixels).cpu().numpy()
        return frames if self._batched else frames[0]
