"""A `World` made of TinyWorlds' models."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from models.config import Source, WorldConfig
from models.readers.tinyworlds.assembly import Parts
from models.readers.tinyworlds.checkpoints import find_checkpoints
from models.readers.tinyworlds.parts import PASSES, pack, unpack
from models.world import Dream, World
from utils.devices import autocast
from utils.errors import WorldletError
from utils.pixels import to_bytes, to_floats

FPS, TEMPERATURE = 15, 0.5  # TinyWorlds' defaults; its checkpoints store neither reliably
_PATCHES_AT_ONCE = 2**13


def action_names(count: int) -> tuple[str, ...]:
    """Its actions are learned codes, with no known meaning."""
    return tuple(f"code{number}" for number in range(count))


class TinyWorld(World):
    """Its tokenizer looks back in time, so frames go through it in clips of the trained length."""

    playable = exportable = False
    holds_out = False
    step_cost = 25.0

    def __init__(self, place: Path, device: torch.device, *, name: str = "") -> None:
        try:
            self.parts = Parts(find_checkpoints(place)).to(device)
        except WorldletError as error:
            raise WorldletError(f"Cannot open the TinyWorlds world {name}: {error}") from None
        parts, self.name, self.place = self.parts, name, place
        self.fsq, self.patch_size = parts.tokenizer.fsq, parts.tokenizer.patch
        names = action_names(parts.dynamics.action_fsq.vocabulary if parts.dynamics else 0)
        self.config = WorldConfig(
            actions=names,
            codes=((0, 0, 0),) * len(names),  # as opposed to recorded keys
            fps=FPS,
            frame_shapes=((parts.frame_size, parts.frame_size),),
            temperature=TEMPERATURE,
            trained_on=(Source(parts.game, parts.game),) if parts.game else (),
        )

    @property
    def format_version(self) -> None:
        return None

    @property
    def context_length(self) -> int:
        return self.parts.dynamics_clip - 1

    @property
    def rewards(self) -> tuple[float, ...]:
        return ()

    @property
    def module(self) -> torch.nn.Module:
        return self.parts

    @property
    def starts(self) -> np.ndarray:
        return np.empty((0, self.context_length, *self.config.frame_shapes[0], 3), np.uint8)

    def require(self, ability: str) -> None:
        if ability != "dream":
            raise WorldletError(
                f"{self.name} is a TinyWorlds world. It can reconstruct, roll out and be scored, "
                f"but not {ability}."
            )
        if missing := self.parts.missing:
            raise WorldletError(
                f"{self.name} has no {' and no '.join(missing)} checkpoint, "
                "so it can only reconstruct."
            )

    def save(self, folder: str | os.PathLike[str]) -> None:
        self.require("be saved or pushed")

    def encode(self, frames: np.ndarray) -> np.ndarray:
        def encode(clips: Tensor) -> Tensor:
            return pack(self.fsq, self.parts.tokenizer.encode(to_floats(clips)))

        return self._by_clips(encode, self._checked(frames, 3), 3, self.parts.tokenizer_clip)

    def encode_digits(self, frames: np.ndarray) -> np.ndarray:
        return self.fsq.unpack(self.encode(frames))

    def decode(self, tokens: np.ndarray) -> np.ndarray:
        def decode(clips: Tensor) -> Tensor:
            return to_bytes(self.parts.tokenizer.decode(unpack(self.fsq, clips)))

        return self._by_clips(decode, self._checked_tokens(tokens), 2, self.parts.tokenizer_clip)

    def infer_actions(self, frames: np.ndarray) -> np.ndarray:
        self.require("dream")
        encoder, frames = self.parts.actions, self._checked(frames, 4)
        assert encoder
        if frames.shape[-4] == 1:
            return np.zeros((*frames.shape[:-4], 0), np.int64)
        return self._by_clips(
            lambda clips: encoder(to_floats(clips)), frames, 3, self.parts.action_clip, overlap=1
        )

    def _dream(self, clips: np.ndarray, actions: np.ndarray, seed: int, batched: bool) -> Dream:
        state = to_floats(clips, self.device), self._tensor(actions)
        return TinyDream(self, state, seed=seed, batched=batched)

    @torch.inference_mode()
    def _by_clips(
        self,
        network: Callable[[Tensor], Tensor],
        array: np.ndarray,
        frame_axes: int,
        length: int,
        overlap: int = 0,
    ) -> np.ndarray:
        """Runs `network` over clips of `length` frames along time, in bounded memory."""
        leading, frame = array.shape[:-frame_axes], array.shape[-frame_axes:]
        videos = array.reshape(-1, leading[-1] if leading else 1, *frame)
        patches = (self.frame_size // self.patch_size) ** 2
        size = max(1, _PATCHES_AT_ONCE // (patches * length))

        def run(some: np.ndarray) -> np.ndarray:
            starts = range(0, some.shape[1] - overlap, length - overlap)
            clips = (self._tensor(some[:, start : start + length]) for start in starts)
            return np.concatenate([network(clip).cpu().numpy() for clip in clips], axis=1)

        with autocast(self.device):
            out = np.concatenate([run(videos[n : n + size]) for n in range(0, len(videos), size)])
        return out.reshape(*leading[:-1], *out.shape[1:]) if leading else out[0, 0]


class TinyDream(Dream):
    """Like TinyWorlds, it decodes the new frame with its context, then encodes them again.

    With `plain` set, every pass runs the whole clip: slower, and otherwise the same.
    """

    world: TinyWorld
    plain = False

    def _advance(self, action_N: Tensor, temperature: float) -> Tensor:
        tokenizer, dynamics = self.world.parts.tokenizer, self.world.parts.dynamics
        assert dynamics
        pixels, past_actions = self.state
        actions = torch.cat([past_actions, action_N[:, None]], dim=1)
        context = tokenizer.encode(pixels)
        count, _, rows, columns, _ = context.shape
        noise = torch.from_numpy(self._rng.random((PASSES, count, rows * columns), np.float32))
        frame = dynamics.draw(
            context, actions, noise.to(pixels.device), temperature, plain=self.plain
        )
        pixels = tokenizer.decode(torch.cat([context, frame], dim=1))
        self.state = pixels[:, 1:], actions[:, 1:]
        return pixels[:, -1]
