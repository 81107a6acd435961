"""A `World` and a `Dream` of format 1."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.readers.format1.canvas import Canvas
from models.readers.format1.config import Format1Config
from models.readers.format1.guide import Guide
from models.readers.format1.memory import CONTEXT, Memory
from models.readers.format1.networks import Format1Networks
from models.readers.format1.scenery import Pages
from models.readers.format2.dynamics import ADDED
from models.search import encode_carefully
from models.world import Dream, World
from utils.pixels import to_floats


class Format1World(World):
    config: Format1Config
    networks: Format1Networks  # type: ignore[assignment]
    networks_type = Format1Networks  # type: ignore[assignment]
    exportable = False
    about_a_step = (
        "A network decides for each pixel: keep it, move it, or draw it from the tokens that it "
        "predicts. Added is new scenery, which this older kind of world does not dream, but pastes "
        "from frames that it has stored or mirrors from the edge."
    )
    source_names = ("kept", "moved", "drawn", "added")
    _pages: Pages | None = None

    @property
    def context_length(self) -> int:
        return CONTEXT

    @property
    def starts(self) -> np.ndarray:
        return self.networks.album.starts.cpu().numpy()

    @property
    def rewards(self) -> tuple[float, ...]:
        return ()

    def _best_encoder(self) -> Callable[[Tensor], Tensor]:
        return functools.partial(encode_carefully, self.networks.tokenizer)

    def pages(self) -> Pages | None:
        """The album's frames, decoded at first use."""
        # Not cached_property: its lock, if held at a fork, would hang a GPU worker.
        if self._pages is None and self.config.album.pages:
            album = self.networks.album
            held = album.held[0, 0].cpu().numpy() / 255
            self._pages = Pages(self.decode(album.tokens()), held, self.config)
        return self._pages

    def _dream(self, clips: np.ndarray, actions: np.ndarray, seed: int, batched: bool) -> Dream:
        motions = np.stack([self.motions(clip) for clip in clips])
        values = self.fsq.values(self._tensor(self.encode_digits(clips)))
        pixels = to_floats(clips, self.device)
        memory = Memory.of(pixels, values, self._tensor(motions), self._tensor(actions))
        memory = memory.guessing_the_hud() if self.config.general else memory
        pages = self.pages() if clips.shape[2:4] == self.config.frame_shapes[0] else None
        return Format1Dream(self, memory, pages, seed=seed, batched=batched)


class Format1Dream(Dream):
    def __init__(
        self, world: Format1World, memory: Memory, pages: Pages | None, *, seed: int, batched: bool
    ) -> None:
        super().__init__(world, memory, seed=seed, batched=batched)
        self._networks, self._canvas = world.networks, Canvas(memory.pixels_N3HW)
        self._guide = Guide(world.networks, world.config, pages, memory.pixels_N3HW, self._rng)
        self._shared += [world.networks, pages]

    def __len__(self) -> int:
        return len(self.state.pixels_N3HW)

    def _flow(self) -> Any:
        return None

    def _sources(self) -> Tensor:
        return self._last[:, 0]

    def _advance(self, action_N: Tensor, temperature: float) -> Tensor:
        networks, memory = self._networks, self.state
        tokenizer, last_values = networks.tokenizer, memory.values_NTDHW[:, -1]
        noise = torch.from_numpy(self._rng.random(last_values.shape, np.float32))
        noise = noise.to(action_N.device)
        actions = torch.cat([memory.actions_NT, action_N[:, None]], dim=1)
        motion = networks.steering.predict(last_values, memory.motions_NT3, actions)
        recalled = self._guide.add_scenery(self._canvas.move(motion), motion, memory)
        moved = recalled.moved_N3HW
        plan = networks.dynamics.plan(memory, action_N, motion, moved, tokenizer.encode(moved))
        digits = networks.dynamics.draw(self._guide.lean(plan, moved), noise, temperature)
        drawn = tokenizer.decode(tokenizer.fsq.values(digits))
        choice = plan.choose(self._guide.copy_bias(motion, memory))
        choice, drawn = self._guide.overrule(choice, memory.pixels_N3HW, recalled, drawn)
        pixels = self._canvas.paint(choice, drawn)
        self._last = choice.masked_fill(recalled.shown_N1HW, ADDED)
        self.state = memory.after(action_N, motion, moved, pixels, tokenizer.encode(pixels))
        return pixels
