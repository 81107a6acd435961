"""A world encodes and decodes frames, infers actions, and starts dreams. numpy in, numpy out."""

import copy
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from models.actions import (
    Action,
    KeyReader,
    action_indices,
    assign_keys,
    nearest_code,
    one_action_each,
)
from models.config import Source, WorldConfig, check_temperature, check_trunk
from models.dynamics import (
    CELL,
    CODES,
    RARE_WEIGHT,
    Dynamics,
    State,
    by_pixel,
    painting,
    settle,
    step,
)
from models.motion import measure_motion
from models.search import encode_by_search
from models.tokenizer import PATCH, Tokenizer
from utils import trace
from utils.devices import autocast, choose_device
from utils.errors import WorldletError, printable, whole_number
from utils.frames import resize_frames
from utils.pixels import to_bytes, to_floats

KEPT, MOVED, DRAWN, CHANCE = range(4)  # where a pixel came from
_NONE = np.zeros((0, trace.WIDTH), np.float32)
_VISIBLE = 16 / 255  # a change of a value in [-1, 1]
_PIXELS_AT_ONCE = {"cpu": 2**17, "cuda": 2**24}  # a CPU is fastest within its cache


class Networks(nn.Module):
    """All that a world's model.safetensors holds."""

    starts: Tensor
    traces: Tensor  # of all the footage that it trained on, end to end

    def __init__(self, config: WorldConfig) -> None:
        super().__init__()
        check_trunk(config.dynamics.trunk)
        actions, context = len(config.actions), config.dynamics.context
        self.tokenizer = Tokenizer(config.tokenizer)
        self.dynamics = Dynamics(config.dynamics, config.tokenizer.digits, actions)
        self.key_reader = KeyReader(config.tokenizer.digits, actions) if not config.codes else None
        size = (config.starts, context, *config.frame_shapes[0], 3)
        self.register_buffer("starts", torch.zeros(size, dtype=torch.uint8))
        traced = sum(source.trace_frames for source in config.trained_on)
        self.register_buffer("traces", torch.zeros(traced, trace.WIDTH))

    def step(
        self, state: State, action_N: Tensor, noise: Tensor
    ) -> tuple[State, Tensor, Tensor, Tensor]:
        return step(self.dynamics, self.tokenizer, state, action_N, noise)


class Dream:
    """A state and a random generator, made by `World.start`.

    With a batch of contexts it takes one action, or one for each, and `reward` and `ended` are
    arrays. Those two are of the last step, and 0 and False if the footage had none.
    """

    def __init__(self, world: "World", state: Any, *, seed: int, batched: bool) -> None:
        self.world, self.state, self._batched = world, state, batched
        self._rng = np.random.default_rng(seed)
        self._last: Any = None  # what `sources` needs of the last step
        self._reward_logits: Tensor | None = None
        self._shared: list[object] = [world]  # what a fork does not copy
        self._rewards, self._ends = np.zeros(len(self), np.float32), np.zeros(len(self), bool)

    def __len__(self) -> int:
        return len(self.state[0])

    @property
    def reward(self) -> Any:
        return self._rewards if self._batched else float(self._rewards[0])

    @property
    def ended(self) -> Any:
        return self._ends if self._batched else bool(self._ends[0])

    @torch.inference_mode()
    def expected_rewards(self) -> np.ndarray:
        """[N]: the mean of the last step's rewards by their probabilities, which tells a near miss
        from a far one. A world of an earlier format gives the likeliest.
        """
        if self._reward_logits is None:
            return self._rewards
        logits = self._reward_logits.float().cpu().numpy()
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds[:, 0] *= RARE_WEIGHT  # which the loss gave to all the others
        return odds @ np.array(self.world.config.dynamics.rewards, "f") / odds.sum(axis=1)

    def fork(self) -> "Dream":
        """A copy that goes on alike under the same actions. It shares the weights."""
        with torch.inference_mode():
            return copy.deepcopy(self, {id(each): each for each in self._shared})

    @torch.inference_mode()
    def replace(self, rows: np.ndarray, other: "Dream") -> None:
        """The dreams of `other` take the place of these rows of a batch."""
        if not self.world.exportable:
            raise WorldletError(f"In {self.world.name}, single rows cannot begin anew.")
        at = torch.from_numpy(np.arange(len(self))[rows]).to(self.world.device)
        self.state = type(self.state)(
            *(a.index_copy(0, at, b) for a, b in zip(self.state, other.state, strict=True))
        )

    @torch.inference_mode()
    def step(
        self, action: Action | Sequence[Action] | np.ndarray, *, temperature: float | None = None
    ) -> np.ndarray:
        """The next frame, uint8 [H, W, 3], or [N, H, W, 3] for a batch."""
        config, device = self.world.config, self.world.device
        temperature = config.temperature if temperature is None else check_temperature(temperature)
        action_N = one_action_each(action, config.actions, len(self), device)
        with autocast(device):
            pixels = self._advance(action_N, temperature)
        frames = to_bytes(pixels).cpu().numpy()
        return frames if self._batched else frames[0]

    @torch.inference_mode()
    def sources(self) -> np.ndarray | None:
        """uint8 [H, W], or [N, H, W]: where each pixel of the last step came from, as an index
        into the world's `source_names`.

        None before the first step, and for TinyWorlds' checkpoints.
        """
        if self._last is None:
            return None
        with autocast(self.world.device):
            sources = self._sources().byte().cpu().numpy()
        return sources if self._batched else sources[0]

    @torch.inference_mode()
    def flow(self) -> np.ndarray | None:
        """float32 [H, W, 2], or [N, H, W, 2]: how far right and down the last step moved what each
        pixel shows. None before the first step, and in a world of an earlier format.
        """
        with autocast(self.world.device):
            flow = None if self._last is None else self._flow()
        if flow is None:
            return None
        moves = -flow.movedim(1, 3).cpu().numpy()
        return moves if self._batched else moves[0]

    def _flow(self) -> Tensor | None:
        made = self._last[1]
        return by_pixel(made.flow_N2HW) * (1 - painting(made.paint_NHWC)[1])

    def _sources(self) -> Tensor:
        last, made = self._last
        changed = (self.state.frames_NT3HW[:, -1] - last).abs().amax(dim=1) > _VISIBLE
        colours, _, erased = painting(made.paint_NHWC)
        drawn = (colours.abs().amax(dim=1) > _VISIBLE) | (erased[:, 0] > 0.5)
        cells = (made.codes_NHW > 0).repeat_interleave(CELL, 1).repeat_interleave(CELL, 2)
        swayed = (made.frame_N3HW - made.guess_N3HW).abs().amax(dim=1) > _VISIBLE
        struck = swayed & cells[:, : last.shape[2], : last.shape[3]]
        return torch.where(drawn, DRAWN, MOVED).masked_fill(struck, CHANCE) * changed

    def _advance(self, action_N: Tensor, temperature: float) -> Tensor:
        """The parts of `step`, one by one, so that the prediction can be looked into."""
        networks, last = self.world.networks, self.state.frames_NT3HW[:, -1]
        noise = networks.dynamics.noise(self._rng, self.state, temperature).to(action_N.device)
        made = networks.dynamics(networks.tokenizer.encode(last), self.state, action_N, noise)
        self._last, self._reward_logits = (last, made), made.reward_NR
        self.state, pixels, reward, end = settle(
            made, self.world.config.dynamics, self.state, action_N
        )
        self._rewards = reward.cpu().numpy()
        self._ends = end.cpu().numpy()
        return pixels


class World:
    """Frames are uint8 [T, H, W, 3], or [N, T, H, W, 3] for a batch of clips."""

    networks_type = Networks
    patch_size = PATCH
    playable = True
    holds_out = True  # it never trained on the last tenth of its footage
    step_cost = 1.0  # of a step, roughly, in steps of a shipped world
    exportable = True  # its step is a pure function of a state of tensors
    source_names = ("kept", "moved", "drawn", "chance")
    about_a_step = (
        "The network moves the last frame's pixels along a flow, and draws what that leaves. "
        "Chance marks where it also drew lots, as nothing on the screen told it what would come."
    )

    def __init__(
        self, config: WorldConfig, networks: Networks | None = None, *, name: str = ""
    ) -> None:
        self.config, self.name = config, printable(name)
        self.place: Path | None = None  # where it was read from
        self.networks = (networks or self.networks_type(config)).eval()  # so no dropout
        self.fsq = self.networks.tokenizer.fsq
        for module in self.networks.modules():
            if isinstance(module, nn.Conv2d):  # they are fastest with their channels last in memory
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def from_pretrained(
        cls, source: str | os.PathLike[str], *, device: str | torch.device | None = "cpu"
    ) -> "World":
        """`source` is a shipped world's name, a folder, a zip of one, a Hub repo, or a folder of
        TinyWorlds' checkpoints.
        """
        from models.storage import open_world  # it builds on this module

        return open_world(source, choose_device(device))

    def require(self, ability: str) -> None:
        """Raises if it cannot `dream`, `be played` and so on. Our own worlds can do it all."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        from models.storage import write_world

        write_world(Path(folder), self)

    def __repr__(self) -> str:
        return f"World({self.name!r}, device={self.device})"

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    @property
    def format_version(self) -> int | None:
        return self.config.format_version

    @property
    def context_length(self) -> int:
        return self.config.dynamics.context

    @property
    def rewards(self) -> tuple[float, ...]:
        """That a step can give. None in a general world, which cannot know a game's rewards."""
        rewards = self.config.dynamics.rewards
        return rewards if any(rewards) and not self.config.general else ()

    @property
    def game(self) -> str:
        """The one that it plays, if that is known by name. Its start may have seen many others."""
        if self.config.general or not self.config.trained_on:
            return ""
        return self.config.trained_on[0].game or ""

    @property
    def gumbel_planes(self) -> int:
        """Of the step's noise, along its second axis."""
        return CODES

    def traces(self) -> Iterator[tuple[Source, np.ndarray]]:
        """Each footage that it trained on, with its trace, which may be empty."""
        start = 0
        for source in self.config.trained_on:
            part, start = slice(start, start + source.trace_frames), start + source.trace_frames
            yield source, self.networks.traces[part].cpu().numpy() if source.trace_frames else _NONE

    @property
    def module(self) -> torch.nn.Module:
        """All of its weights."""
        return self.networks

    @property
    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.module.parameters())

    @property
    def starts(self) -> np.ndarray:
        """A few real clips that it keeps, [clips, context_length, H, W, 3], to dream from."""
        return self.networks.starts.cpu().numpy()

    @property
    def actions(self) -> list[str]:
        return list(self.config.actions)

    @property
    def keys(self) -> dict[str, list[str]]:
        """The keys to hold for each action, by the names that browsers give them."""
        return assign_keys(self.actions)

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
        return self.fsq.pack(self._digits(self._best_encoder(), frames))

    def _best_encoder(self) -> Callable[[Tensor], Tensor]:
        return functools.partial(encode_by_search, self.networks.tokenizer)

    def encode_digits(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [T, digits, H / patch, W / patch], as the dynamics sees them."""
        return self._digits(self.networks.tokenizer.encode, frames)

    def _digits(self, encoder: Callable[[Tensor], Tensor], frames: np.ndarray) -> np.ndarray:
        def encode(part: Tensor) -> Tensor:
            return self.fsq.round(encoder(to_floats(part))).byte()

        frames = self._checked(frames, 3)
        return self._in_parts(encode, frames, math.prod(frames.shape[-3:-1]))

    def decode(self, tokens: np.ndarray) -> np.ndarray:
        def decode(part: Tensor) -> Tensor:
            return to_bytes(self.networks.tokenizer.decode(self.fsq.values(part)))

        tokens = self._checked_tokens(tokens)
        return self._in_parts(
            decode, self.fsq.unpack(tokens), math.prod(tokens.shape[-2:]) * PATCH**2
        )

    def motions(self, frames: np.ndarray) -> np.ndarray:
        """int64 [T - 1, 3]: how the picture moved in each step; or the player, in its lane."""
        return self.config.lane.measure(frames) if self.config.lane else measure_motion(frames)

    def infer_actions(self, frames: np.ndarray) -> np.ndarray:
        """int64 [T - 1]: the action that best explains each step, from frame t to t + 1."""
        frames = self._checked(frames, 4)
        if frames.ndim > 4:
            return np.stack([self.infer_actions(clip) for clip in frames])
        return self._infer(frames[None], self.motions(frames)[None])[0]

    @torch.inference_mode()
    def start(
        self,
        context: np.ndarray,
        *,
        past_actions: Sequence[Any] | np.ndarray | None = None,
        seed: int = 0,
    ) -> Dream:
        """A dream that goes on from `context`. `past_actions` lie between the context's frames."""
        self.require("dream")
        clips, actions = self._opening(context, past_actions)
        return self._dream(clips, actions, whole_number("seed", seed, 0), np.ndim(context) == 5)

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
        return np.stack([dream.step(each, temperature=temperature) for each in steps.T], axis=-4)

    def _dream(self, clips: np.ndarray, actions: np.ndarray, seed: int, batched: bool) -> Dream:
        state = State(to_floats(clips, self.device, contiguous=True), self._tensor(actions))
        return Dream(self, state, seed=seed, batched=batched)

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

    def _opening(self, context: np.ndarray, past_actions: Any) -> tuple[np.ndarray, np.ndarray]:
        """A batch of clips of exactly `context_length` frames, and the actions between those."""
        context = self._checked(context, 3)
        if context.ndim > 5:
            raise WorldletError(f"A context has at most one batch axis, not {_describe(context)}.")
        clips = context.reshape((1,) * (5 - context.ndim) + context.shape)
        given, history = clips.shape[1], self.context_length - 1
        clips = clips[:, np.arange(given - self.context_length, given).clip(0)]
        if past_actions is None or given <= history:
            actions = self.infer_actions(clips)
        else:
            actions = np.zeros((len(clips), history), np.int64)
        if past_actions is not None:
            past = action_indices(past_actions, self.config.actions)
            if past.shape not in ((given - 1,), (len(clips), given - 1)):
                raise WorldletError(
                    f"A context of {given} frames needs {given - 1} past actions, "
                    f"not {list(past.shape)}."
                )
            known = min(given - 1, history)
            actions[:, history - known :] = past[..., given - 1 - known :]
        return clips, actions

    def _checked(self, frames: np.ndarray, least_axes: int) -> np.ndarray:
        frames = np.asarray(frames)
        if (
            frames.dtype != np.uint8
            or frames.ndim < least_axes
            or frames.shape[-1] != 3
            or not frames.size
        ):
            raise WorldletError(f"Frames must be uint8 [T, H, W, 3], not {_describe(frames)}.")
        height, width = frames.shape[-3:-1]
        if height % self.patch_size or width % self.patch_size:
            raise WorldletError(
                f"Frames of {width}×{height} do not divide into patches of {self.patch_size}. "
                "Resize them with world.fit(frames)."
            )
        return frames

    def _checked_tokens(self, tokens: np.ndarray) -> np.ndarray:
        tokens = np.asarray(tokens)
        if tokens.ndim < 2 or tokens.dtype.kind not in "iu" or not tokens.size:
            raise WorldletError(f"Tokens must be integers [T, H, W], not {_describe(tokens)}.")
        if tokens.min() < 0 or tokens.max() >= self.fsq.vocabulary:
            raise WorldletError(f"This world's tokens run from 0 to {self.fsq.vocabulary - 1}.")
        return tokens.astype(np.int64)


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} {list(array.shape)}"
