"""A `World` and a `Dream` of format 2."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from models.actions import KeyReader
from models.motion import camera_shifts
from models.readers.format2.config import Format2Config
from models.readers.format2.dynamics import (
    ADDED,
    DRAW,
    KEEP,
    Dynamics,
    State,
    advance,
    first_state,
    step,
)
from models.readers.format2.painter import FIRST_PASSES, normals_needed
from models.search import encode_by_search, encode_carefully
from models.tokenizer import PATCH, Tokenizer
from models.world import Dream, World
from utils.devices import autocast
from utils.pixels import to_floats


class Format2Networks(nn.Module):
    starts: Tensor

    def __init__(self, config: Format2Config) -> None:
        super().__init__()
        actions, context = len(config.actions), config.dynamics.context
        self.tokenizer = Tokenizer(config.tokenizer)
        self.dynamics = Dynamics(config.dynamics, self.tokenizer.fsq, actions)
        self.key_reader = KeyReader(config.tokenizer.digits, actions) if not config.codes else None
        size = (config.starts, context, *config.frame_shapes[0], 3)
        self.register_buffer("starts", torch.zeros(size, dtype=torch.uint8))

    def step(
        self, state: State, action_N: Tensor, noise: Tensor
    ) -> tuple[State, Tensor, Tensor, Tensor]:
        return step(self.dynamics, self.tokenizer, state, action_N, noise)


class Format2World(World):
    config: Format2Config
    networks: Format2Networks  # type: ignore[assignment]
    networks_type = Format2Networks  # type: ignore[assignment]
    about_a_step = (
        "A network decides for each pixel: keep it, move it with the camera, or draw it from the "
        "tokens that it predicts. Added is what it had to invent, where new scenery came into view."
    )
    source_names = ("kept", "moved", "drawn", "added")

    @property
    def gumbel_planes(self) -> int:
        return self.fsq.levels

    def motions(self, frames: np.ndarray) -> np.ndarray:
        if self.config.dynamics.camera or self.config.codes is not None:
            return super().motions(frames)
        return np.zeros((len(frames) - 1, 3), np.int64)

    def _best_encoder(self) -> Callable[[Tensor], Tensor]:
        search = encode_by_search if self.config.tokenizer.wide else encode_carefully
        return functools.partial(search, self.networks.tokenizer)

    def _dream(self, clips: np.ndarray, actions: np.ndarray, seed: int, batched: bool) -> Dream:
        dynamics, shifts = self.networks.dynamics, np.zeros((*actions.shape, 2), np.int64)
        if dynamics.camera:
            shifts = camera_shifts(np.stack([self.motions(clip) for clip in clips]))
        values = self.fsq.values(self._tensor(self.encode_digits(clips)))
        frames = to_floats(clips, self.device)
        state = first_state(dynamics, values, self._tensor(actions), self._tensor(shifts), frames)
        if dynamics.painter:
            shape = FIRST_PASSES, len(clips), normals_needed(*values.shape[2:])
            normal = self._tensor(np.random.default_rng([seed, 1]).standard_normal(shape, "f"))
            with autocast(self.device):
                state = state._replace(canvas_NCHW=dynamics.painter.begin(values[:, -1], normal))
        return Format2Dream(self, state, seed=seed, batched=batched)


class Format2Dream(Dream):
    world: Format2World

    def _flow(self) -> Any:
        return None

    def _sources(self) -> Tensor:
        networks, (before, action, noise) = self.world.networks, self._last
        if not networks.dynamics.compositor:  # then a patch is kept if its token is
            now, last = self.state.values_NTDHW[:, -1], before.values_NTDHW[:, -1]
            changed = ((now - last).abs() > 1e-3).any(dim=1)
            return (
                torch.where(changed, DRAW, KEEP)
                .repeat_interleave(PATCH, 1)
                .repeat_interleave(PATCH, 2)
            )
        shift = self.state.shifts_NT2[:, -1]
        made = advance(networks.dynamics, networks.tokenizer, before, action, shift, noise)[1]
        assert made.sources_N3HW is not None
        chosen = made.sources_N3HW.argmax(dim=1)
        return chosen.masked_fill((chosen == DRAW) & (made.known_N1HW[:, 0] == 0), ADDED)

    def _advance(self, action_N: Tensor, temperature: float) -> Tensor:
        networks = self.world.networks
        noise = networks.dynamics.noise(self._rng, self.state, temperature)
        self._last = self.state, action_N, noise.to(action_N.device)
        self.state, pixels, reward, end = networks.step(*self._last)
        self._rewards = reward.cpu().numpy() * bool(self.world.rewards)
        self._ends = end.cpu().numpy()
        return pixels
