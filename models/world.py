"""A world: encodes and decodes frames, infers actions, and starts dreams. numpy in, numpy out."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.actions import keys_for, nearest_code
from models.config import WorldConfig
from models.dream import Action, Dream, action_indices
from models.memory import CONTEXT, HISTORY, Memory
from models.motion import measure_motion
from models.networks import Networks
from models.shelf import locate_world
from models.storage import read_config, read_networks, write_world
from models.tokenizer import PATCH
from utils.devices import autocast, choose_device
from utils.errors import WorldletError, whole_number
from utils.pixels import to_bytes, to_floats
from utils.resize import resize_frames

_PIXELS_AT_ONCE = {"cpu": 2**17, "cuda": 2**24}  # a CPU is fastest within its cache


class World:
    """Frames are uint8 [T, H, W, 3], or [N, T, H, W, 3] for a batch of clips."""

    patch_size = PATCH
    context_length = CONTEXT
    playable = True

    def __init__(
        self, config: WorldConfig, networks: Networks | None = None, *, name: str = ""
    ) -> None:
        self.config, self.name = config, name
        self.networks = networks or Networks(config)
        self.fsq = self.networks.tokenizer.fsq

    @classmethod
    def from_pretrained(
        cls, source: str | os.PathLike[str], *, device: str | torch.device | None = "cpu"
    ) -> "World":
        """`source` is a shipped world's name, a folder, a zip of one, or a Hub repo."""
        name, place = locate_world(source)
        config = read_config(place)
        return cls(config, read_networks(place, config).to(choose_device(device)), name=name)

    def save(self, folder: str | os.PathLike[str]) -> None:
        write_world(Path(folder), self.config, self.networks)

    def __repr__(self) -> str:
        return f"World({self.name!r}, device={self.device})"

    @property
    def device(self) -> torch.device:
        return self.networks.device

    @property
    def actions(self) -> list[str]:
        return list(self.config.actions)

    @property
    def keys(self) -> dict[str, list[str]]:
        """The keys to hold for each action, by the names that browsers give them."""
        return {action: keys_for(action) for action in self.actions}

    @property
    def fps(self) -> float | None:
        """Steps per second of the game's time; None for a world that steps at any rate."""
        return self.config.fps

    @property
    def frame_size(self) -> int:
        """The longer side of the frames that it was made for."""
        return max(self.config.frame_shapes[0])

    @property
    def bits_per_token(self) -> int:
        return math.ceil(math.log2(self.fsq.vocabulary))

    def fit(self, frames: np.ndarray) -> np.ndarray:
        """Resizes frames to the nearest size that this world was trained on."""
        shape = frames.shape[-3:-1]
        if shape in self.config.frame_shapes:
            return frames
        nearest = min(self.config.frame_shapes, key=lambda known: math.dist(known, shape))
        return resize_frames(frames, *nearest)

    def encode(self, frames: np.ndarray) -> np.ndarray:
        """int64 [T, H / patch, W / patch]."""
        return self.fsq.pack(self.encode_digits(frames))

    def encode_digits(self, frames: np.ndarray) -> np.ndarray:
        """The same tokens spelled out, uint8 [T, digits, H / patch, W / patch]."""

        def encode(part: Tensor) -> Tensor:
            return self.fsq.round(self.networks.tokenizer.encode(to_floats(part))).byte()

        frames = _checked(frames, 3)
        return self._in_parts(encode, frames, math.prod(frames.shape[-3:-1]))

    def decode(self, tokens: np.ndarray) -> np.ndarray:
        def decode(part: Tensor) -> Tensor:
            return to_bytes(self.networks.tokenizer.decode(self.fsq.values(part)))

        tokens = np.asarray(tokens)
        if tokens.ndim < 2 or tokens.dtype.kind not in "iu" or not tokens.size:
            raise WorldletError(f"Tokens must be integers [T, H, W], not {_describe(tokens)}.")
        if tokens.min() < 0 or tokens.max() >= self.fsq.vocabulary:
            raise WorldletError(f"This world's tokens run from 0 to {self.fsq.vocabulary - 1}.")
        digits = self.fsq.unpack(tokens.astype(np.int64))
        return self._in_parts(decode, digits, math.prod(tokens.shape[-2:]) * PATCH**2)

    def infer_actions(self, frames: np.ndarray) -> np.ndarray:
        """int64 [T - 1]: the action that best explains each step, from frame t to t + 1."""
        frames = _checked(frames, 4)
        if frames.ndim > 4:
            return np.stack([self.infer_actions(clip) for clip in frames])
        return self._infer(frames[None], measure_motion(frames)[None])[0]

    @torch.inference_mode()
    def start(
        self,
        context: np.ndarray,
        *,
        past_actions: Sequence[Any] | np.ndarray | None = None,
        seed: int = 0,
    ) -> Dream:
        """A dream that goes on from `context`. `past_actions` lie between the context's frames."""
        context = _checked(context, 3)
        if context.ndim > 5:
            raise WorldletError(f"A context has at most one batch axis, not {_describe(context)}.")
        clips = context.reshape((1,) * (5 - context.ndim) + context.shape)
        given = clips.shape[1]
        clips = clips[:, np.arange(given - CONTEXT, given).clip(0)]
        motions = np.stack([measure_motion(clip) for clip in clips])
        if past_actions is None or given < CONTEXT:
            actions = self._infer(clips, motions)
        else:
            actions = np.zeros((len(clips), HISTORY), np.int64)
        if past_actions is not None:
            past = action_indices(past_actions, self.config.actions)
            if past.shape not in ((given - 1,), (len(clips), given - 1)):
                raise WorldletError(
                    f"A context of {given} frames needs {given - 1} past actions, "
                    f"not {list(past.shape)}."
                )
            known = min(given - 1, HISTORY)
            actions[:, HISTORY - known :] = past[..., given - 1 - known :]
        values = self.fsq.values(self._tensor(self.encode_digits(clips)))
        pixels = to_floats(clips, self.device)
        memory = Memory.of(pixels, values, self._tensor(motions), self._tensor(actions))
        seed = whole_number("seed", seed, 0)
        return Dream(self.networks, self.config, memory, seed=seed, batched=context.ndim == 5)

    def rollout(
        self,
        context: np.ndarray,
        actions: Sequence[Action] | Sequence[Sequence[Action]] | np.ndarray,
        *,
        past_actions: Sequence[Any] | np.ndarray | None = None,
        seed: int = 0,
        temperature: float | None = None,
    ) -> np.ndarray:
        """One dreamed frame per action. For a batch, `actions` is [steps] or [N, steps]."""
        steps = action_indices(actions, self.config.actions)
        if steps.ndim == 0 or steps.size == 0:
            raise WorldletError("A rollout needs a list of at least one action.")
        dream = self.start(context, past_actions=past_actions, seed=seed)
        return np.stack([dream.step(step, temperature=temperature) for step in steps.T], axis=-4)

    @torch.inference_mode()
    def _infer(self, clips_NTHW3: np.ndarray, motions_NT3: np.ndarray) -> np.ndarray:
        reader = self.networks.key_reader
        if reader is None or not motions_NT3.size:
            return nearest_code(motions_NT3, self.config.codes or ((0, 0, 0),))
        digits = self.encode_digits(clips_NTHW3)
        inferred = []
        for start in range(0, motions_NT3.shape[1], 256):
            steps = np.arange(start, min(start + 256, motions_NT3.shape[1]))[:, None]
            values = self.fsq.values(self._tensor(digits[:, steps + np.arange(2)])).flatten(0, 1)
            motions = self._tensor(motions_NT3[:, (steps + np.arange(-1, 1)).clip(0)]).flatten(0, 1)
            with autocast(self.device):
                inferred.append(reader(values, motions).argmax(dim=1).view(len(digits), -1))
        return torch.cat(inferred, dim=1).cpu().numpy()

    @torch.inference_mode()
    def _in_parts(
        self, network: Callable[[Tensor], Tensor], array: np.ndarray, pixels: int
    ) -> np.ndarray:
        """Runs `network` over the last three axes of `array`, in bounded memory."""
        items = array.reshape(-1, *array.shape[-3:])
        size = max(1, _PIXELS_AT_ONCE["cpu" if self.device.type == "cpu" else "cuda"] // pixels)
        with autocast(self.device):
            parts = [
                network(self._tensor(items[start : start + size])).cpu().numpy()
                for start in range(0, len(items), size)
            ]
        return np.concatenate(parts).reshape(*array.shape[:-3], *parts[0].shape[1:])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.device)


def _checked(frames: np.ndarray, least_axes: int) -> np.ndarray:
    frames = np.asarray(frames)
    if (
        frames.dtype != np.uint8
        or frames.ndim < least_axes
        or frames.shape[-1] != 3
        or not frames.size
    ):
        raise WorldletError(f"Frames must be uint8 [T, H, W, 3], not {_describe(frames)}.")
    height, width = frames.shape[-3:-1]
    if height % PATCH or width % PATCH:
        raise WorldletError(
            f"Frames of {width}×{height} do not divide into patches of {PATCH}. "
            "Resize them with world.fit(frames)."
        )
    return frames


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} {list(array.shape)}"
