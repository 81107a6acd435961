"""The step of format 2.

A U-Net reads the last frames' tokens and the action, and gives logits for the next frame's digits,
in each of a few futures. One of those is drawn. Some worlds have up to three more parts:

- a camera, which predicts how the picture shifts, and reads the shifted picture from a map;
- a compositor, which keeps or moves a pixel wherever that is truer than drawing it from tokens;
- a painter, in painter.py, which invents the scenery that the map has not seen.

Shapes are in the names: N dreams, T frames of context, K futures, D digits of L levels, and H×W
pixels or tokens.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, FiniteFloat
from torch import Tensor, nn

from models.layers import Residual, start_at_zero, with_coordinates
from models.motion import QUARTERS, REACH, lanczos, resample, shifted
from models.readers.format2.painter import (
    RIM,
    Painter,
    PainterConfig,
    normals_needed,
    rms_norm,
    scroll_canvas,
)
from models.tokenizer import FSQ, PATCH, Depth, Tokenizer, Width

BINS = 2 * REACH * QUARTERS + 1
KEEP, MOVE, DRAW, ADDED = range(4)  # where a pixel can come from; added scenery is drawn too
FUTURE_TEMPERATURE = 3  # over that of the digits
_CONDITION = 128


@dataclass(frozen=True)
class DynamicsConfig:
    context: Annotated[int, Field(ge=2, le=16)] = 4  # frames
    width: Width = 48  # of the U-Net, on the grid of tokens
    coarse_width: Width = 80  # on a half and a quarter of that grid
    blocks: Depth = 2  # at each of its five stages
    futures: Annotated[int, Field(ge=1, le=16)] = 1
    camera: bool = False
    margin: Annotated[int, Field(ge=16, le=256)] = 16  # pixels of map on each side of the screen
    compositor: bool = False
    hindsight: bool = False  # whether the compositor sees how each pixel of the context moved
    painter: PainterConfig | None = None
    rewards: Annotated[tuple[FiniteFloat, ...], Field(min_length=1, max_length=16)] = (0.0,)
    ends: bool = False  # whether an episode can end


class State(NamedTuple):
    """All that a dream remembers. What only a missing part would read is one pixel large."""

    values_NTDHW: Tensor  # the last frames' digits, oldest first, as values in [-1, 1]
    actions_NT: Tensor  # those between the frames, so one fewer
    shifts_NT2: Tensor  # how the picture moved between them, right and down
    frame_N3HW: Tensor  # the last one, in [-1, 1]
    map_N4HW: Tensor  # the scenery on and around the screen, and 1 where it is known; it wraps
    position_N2: Tensor  # of the screen's corner on the map
    canvas_NCHW: Tensor  # the painter's
    hindsight_N2HW: Tensor  # from the real context; no step changes it


class Prediction(NamedTuple):
    reward_NR: Tensor  # these three are logits
    end_N: Tensor
    sources_N3HW: Tensor | None
    known_N1HW: Tensor  # where the map had the scenery


def step(
    dynamics: "Dynamics", tokenizer: Tokenizer, state: State, action_N: Tensor, noise_NLDHW: Tensor
) -> tuple[State, Tensor, Tensor, Tensor]:
    """The next state, its frame [N, 3, H, W], the reward [N], and whether the episode ended [N].

    `noise` is what `Dynamics.noise` draws.
    """
    shift = torch.zeros_like(state.position_N2)
    if dynamics.camera:
        shift = dynamics.camera.predict(state, action_N)
    state, prediction = advance(dynamics, tokenizer, state, action_N, shift, noise_NLDHW)
    frame = state.frame_N3HW if dynamics.compositor else tokenizer.decode(state.values_NTDHW[:, -1])
    rewards = torch.tensor(dynamics.config.rewards).to(frame.device)
    end = prediction.end_N > (0 if dynamics.config.ends else torch.inf)
    return state, frame, rewards[prediction.reward_NR.argmax(dim=1)], end


def advance(
    dynamics: "Dynamics",
    tokenizer: Tokenizer,
    state: State,
    action_N: Tensor,
    shift_N2: Tensor,
    noise_NLDHW: Tensor,
) -> tuple[State, Prediction]:
    """The step, once the shift is known."""
    levels = tokenizer.fsq.levels
    noise_NLDHW, normal = noise_NLDHW[:, :levels], noise_NLDHW[:, levels:].flatten(1)
    actions, shifts = (
        torch.cat([past, new[:, None]], dim=1)
        for past, new in ((state.actions_NT, action_N), (state.shifts_NT2, shift_N2))
    )
    frame, scenery, position = state.frame_N3HW, state.map_N4HW, state.position_N2
    moved, moved_values, known = frame, state.values_NTDHW[:, -1], torch.ones_like(frame[:, :1])
    canvas, clear = state.canvas_NCHW, dynamics.clear(frame)
    if dynamics.camera:
        if dynamics.painter:
            canvas, unseen = _invent(dynamics.painter, tokenizer, state, shift_N2, normal)
        else:
            unseen = shifted(frame, shift_N2)
        scenery, position = scroll_map(scenery, position, shift_N2, dynamics.config.margin)
        taps = map_taps(scenery, position, frame)
        moved, known = read_map(scenery, taps, unseen.where(clear > 0, frame))
        moved_values = tokenizer.encode(moved)

    features, reward, end, futures = dynamics(
        state.values_NTDHW, moved_values, known, actions, shifts
    )
    chance = FUTURE_TEMPERATURE * noise_NLDHW.flatten(1)[:, : futures.shape[1]]  # it serves twice
    future = (futures + chance).argmax(dim=1)[:, None]
    logits = dynamics.logits(features, state.values_NTDHW[:, -1], moved_values, future)[:, 0]
    values, sources = tokenizer.fsq.values((logits + noise_NLDHW).max(dim=1).indices), None

    if dynamics.compositor:
        candidates = torch.stack([frame, moved, tokenizer.decode(values)], dim=1)
        sources = dynamics.compositor(features, candidates, known, state.hindsight_N2HW)
        source = sources.max(dim=1, keepdim=True).indices
        frame = frame.where(source == KEEP, moved.where(source == MOVE, candidates[:, DRAW]))
        values = tokenizer.encode(frame)
        if dynamics.camera:
            scenery = write_map(scenery, taps, frame, source == DRAW, clear)
    prediction = Prediction(reward, end, sources, known)
    history = torch.cat([state.values_NTDHW[:, 1:], values[:, None]], dim=1)
    past = history, actions[:, 1:], shifts[:, 1:]
    return State(*past, frame, scenery, position, canvas, state.hindsight_N2HW), prediction


def _invent(
    painter: Painter, tokenizer: Tokenizer, state: State, shift_N2: Tensor, normal_NK: Tensor
) -> tuple[Tensor, Tensor]:
    """The canvas after the shift and one more pass, and its picture of the screen."""
    before, after = state.position_N2, state.position_N2 - shift_N2
    canvas = scroll_canvas(state.canvas_NCHW, before / QUARTERS, after / QUARTERS)
    canvas, values = painter.paint(canvas, after / QUARTERS, normal_NK)
    picture = shifted(tokenizer.decode(values), -(after % (PATCH * QUARTERS)))
    return canvas, F.pad(picture, (-RIM * PATCH,) * 4)


def first_state(
    dynamics: "Dynamics",
    values_NTDHW: Tensor,
    actions_NT: Tensor,
    shifts_NT2: Tensor,
    frames_NT3HW: Tensor,
) -> State:
    """From a real context: its tokens, what lay between them, and its frames. The canvas is left
    to `Painter.begin`.
    """
    config = dynamics.config
    frames = frames_NT3HW if config.compositor else frames_NT3HW[..., :1, :1]
    frame = frames[:, -1]
    scenery = F.pad(frame, (0, 0, 0, 0, 0, 1), value=1) * dynamics.clear(frame)
    scenery = F.pad(scenery, (0, 2 * config.margin) * 2) if config.camera else scenery[..., :1, :1]
    position, canvas = torch.zeros_like(shifts_NT2[:, 0]), torch.zeros_like(frame[:, :1, :1, :1])
    hindsight = _hindsight(frames, shifts_NT2) if config.hindsight else canvas.repeat(1, 2, 1, 1)
    return State(values_NTDHW, actions_NT, shifts_NT2, frame, scenery, position, canvas, hindsight)


def _hindsight(frames_NT3HW: Tensor, shifts_NT2: Tensor) -> Tensor:
    """[N, 2, H, W]: how wrong it would have been to keep each pixel, and to move it.

    One game's world knows its HUD by heart. A world for any game has to see it stay.
    """
    before, after = frames_NT3HW[:, :-1], frames_NT3HW[:, 1:]
    moved = shifted(before.flatten(0, 1), shifts_NT2.flatten(0, 1)).view_as(before)
    return torch.stack([_unlikeness(guess, after).mean(dim=1) for guess in (before, moved)], dim=1)


def _unlikeness(one_NS3HW: Tensor, other_NS3HW: Tensor) -> Tensor:
    return (1 + 8 * (one_NS3HW - other_NS3HW).abs().sum(dim=2)).log()


# The networks


class Dynamics(nn.Module):
    """The U-Net, with its heads. The other parts hang on it, where there are any."""

    def __init__(self, config: DynamicsConfig, fsq: FSQ, actions: int) -> None:
        super().__init__()
        self.config, self.fsq = config, fsq
        fine, coarse, context = config.width, config.coarse_width, config.context

        def stage(width: int, blocks: int = config.blocks) -> nn.ModuleList:
            return nn.ModuleList(Block(width) for _ in range(blocks))

        self.controls = Controls(actions, context, context)
        self.stem = nn.Conv2d((context + 1) * fsq.digits + 3, fine, 3, padding=1)
        self.descent = nn.ModuleList([stage(fine), stage(coarse, config.blocks // 2)])
        self.down = nn.ModuleList(nn.Conv2d(width, coarse, 2, stride=2) for width in (fine, coarse))
        self.overview = Overview(fine)
        self.bottom = stage(coarse)
        self.up = nn.ModuleList(nn.Conv2d(coarse, 4 * width, 1) for width in (coarse, fine))
        self.ascent = nn.ModuleList([stage(coarse, config.blocks // 2), stage(fine)])
        self.digits = nn.Conv2d(fine, (fsq.levels + 2) * fsq.digits, 1)
        self.outcome = _mlp(fine + _CONDITION, len(config.rewards) + 1)
        start_at_zero(self.digits, *self.up)
        self.futures = (
            Futures(fine, self.digits.out_channels, config.futures) if config.futures > 1 else None
        )
        self.camera = Camera(fsq, actions, context) if config.camera else None
        self.compositor = Compositor(fine, config.hindsight) if config.compositor else None
        self.painter = Painter(config.painter, fsq) if config.painter else None

    def noise(self, rng: np.random.Generator, state: State, temperature: float) -> Tensor:
        """For a step from `state`, [N, L + more, D, H, W]: Gumbel noise times the temperature for
        each level, and for a painter more planes of standard normal noise.

        It is from numpy's generator, so that a seed gives the same noise on every device.
        """
        count, _, *grid = state.values_NTDHW.shape
        waits = rng.standard_exponential((count, self.fsq.levels, *grid), "f")
        more = math.ceil(normals_needed(*grid) / math.prod(grid)) if self.painter else 0
        planes = (
            -temperature * np.log(waits + 1e-20),
            rng.standard_normal((count, more, *grid), "f"),
        )
        return torch.from_numpy(np.concatenate(planes, axis=1))

    def clear(self, frame_N3HW: Tensor) -> Tensor:
        """[1, 1, H, W]: 1 where the screen shows scenery, and 0 under the painter's overlay."""
        if self.painter:
            return 1 - self.painter.overlay_for(*frame_N3HW.shape[2:])
        return torch.ones_like(frame_N3HW[:1, :1])

    def forward(
        self,
        values_NTDHW: Tensor,
        moved_NDHW: Tensor,
        known_N1HW: Tensor,
        actions_NT: Tensor,
        shifts_NT2: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Features on the grid of tokens, and logits of the reward, the end and the future.

        `moved` has the last tokens after the shift.
        """
        last = values_NTDHW[:, -1]
        changes = (values_NTDHW[:, 1:] - values_NTDHW[:, :-1]).flatten(1, 2)
        known = F.avg_pool2d(known_N1HW, PATCH) if self.camera else torch.ones_like(last[:, :1])
        x = self.stem(with_coordinates([last, changes, moved_NDHW - last, 1 - known]))
        condition, skips = self.controls(actions_NT, shifts_NT2), []
        for blocks, down in zip(self.descent, self.down, strict=True):
            skips.append(x := _through(blocks, x, condition))
            x = down(F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2)))
        condition = condition + self.overview(skips[0], condition)
        x = _through(self.bottom, x, condition)
        for blocks, up, skip in zip(self.ascent, self.up, reversed(skips), strict=True):
            x = skip + F.pixel_shuffle(up(x), 2)[..., : skip.shape[2], : skip.shape[3]]
            x = _through(blocks, x, condition)
        summary = torch.cat([x.amax(dim=(2, 3)), condition], dim=1)
        outcome = self.outcome(summary).float()
        futures = (
            self.futures.chances(summary).float()
            if self.futures
            else torch.zeros_like(outcome[:, :1])
        )
        return x, outcome[:, 1:], outcome[:, 0] - 4, futures

    def logits(
        self, x_NCHW: Tensor, last_NDHW: Tensor, moved_NDHW: Tensor, futures_NK: Tensor
    ) -> Tensor:
        """Of the digits in these futures, [N, K, L, D, H, W].

        Most digits stay as they were. A gate pulls each towards its last and its moved value, and
        starts open, so an untrained world copies.
        """
        out = self.digits(x_NCHW).float().contiguous()[:, None]
        if self.futures:
            out = out + self.futures(x_NCHW, futures_NK)
        out = out.unflatten(2, (-1, self.fsq.digits))
        levels = self.fsq.each_value(out.device)
        logits = out[:, :, 2:]
        for gate, towards in ((out[:, :, :1] - 1, last_NDHW), (out[:, :, 1:2] + 1, moved_NDHW)):
            distance = (towards.contiguous()[:, None, None] - levels).abs() * (self.fsq.levels - 1)
            logits = logits - F.softplus(gate) * distance
        return logits


class Block(Residual):
    """A residual block with RMS norm, whose middle the condition scales and shifts (FiLM)."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.film = nn.Linear(_CONDITION, 2 * width)
        start_at_zero(self.film)

    def forward(self, x_NCHW: Tensor, condition_NC: Tensor) -> Tensor:  # type: ignore[override]
        scale, shift = self.film(condition_NC)[..., None, None].chunk(2, dim=1)
        middle = torch.addcmul(shift, self.spread(rms_norm(x_NCHW)), 1 + scale)
        return x_NCHW + self.mix(F.silu(middle))


class Controls(nn.Module):
    """The last actions and shifts, as one vector [N, condition]."""

    def __init__(self, actions: int, steps: int, shifts: int) -> None:
        super().__init__()
        self.action_embedding = nn.Embedding(actions, 16)
        self.mlp = _mlp(16 * steps + 6 * shifts, _CONDITION)

    def forward(self, actions_NT: Tensor, shifts_NT2: Tensor) -> Tensor:
        shifts = shifts_NT2.flatten(1).float()
        sizes = [shifts / 8, (shifts / 2).tanh(), (shifts == 0).float()]
        return self.mlp(torch.cat([self.action_embedding(actions_NT).flatten(1), *sizes], dim=1))


class Overview(nn.Module):
    """Attention pooling: a few heads each find one thing, such as the ball, and tell what and where
    it is. That lets one side of the screen answer to the other, to the pixel.
    """

    HEADS, SIZE = 6, 14

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = nn.Conv2d(width, self.HEADS + self.SIZE, 1)
        self.mlp = _mlp(self.HEADS * (self.SIZE + 2) + _CONDITION, _CONDITION)

    def forward(self, x_NCHW: Tensor, condition_NC: Tensor, prior_KHW: Tensor | int = 0) -> Tensor:
        scores, content = self.read(x_NCHW).split([self.HEADS, self.SIZE], dim=1)
        attention = (4 * scores + prior_KHW).flatten(2).softmax(dim=-1)
        found = attention @ with_coordinates([content], 4).flatten(2).transpose(1, 2)
        return self.mlp(torch.cat([found.flatten(1), condition_NC], dim=1))


class Futures(nn.Module):
    """A mixture: each future reads the digits from the features in a way of its own.

    One is drawn for the whole frame.
    """

    def __init__(self, width: int, outputs: int, count: int) -> None:
        super().__init__()
        self.offsets = nn.Parameter(0.01 * torch.randn(count, outputs, width))
        self.chances = _mlp(width + _CONDITION, count)

    def forward(self, x_NCHW: Tensor, futures_NK: Tensor) -> Tensor:
        """What each of them adds to the digits' head, [N, K, outputs, H, W]."""
        chosen = (
            futures_NK[..., None] == torch.arange(len(self.offsets), device=x_NCHW.device)
        ).float()
        weights = (chosen @ self.offsets.flatten(1)).view(len(x_NCHW), -1, x_NCHW.shape[1])
        # Multiplied this way round, the features' gradient keeps its channels last.
        added = (x_NCHW.flatten(2).transpose(1, 2) @ weights.transpose(1, 2)).transpose(1, 2)
        return added.reshape(*futures_NK.shape, -1, *x_NCHW.shape[2:])


class Camera(nn.Module):
    """Predicts the picture's shift under an action: inertia, gravity, and stopping at a wall."""

    WIDTH = 32

    def __init__(self, fsq: FSQ, actions: int, context: int) -> None:
        super().__init__()
        self.controls = Controls(actions, context, context - 1)
        self.stem = nn.Conv2d(fsq.digits + 2, self.WIDTH, 3, padding=1)
        self.block = Residual(self.WIDTH)
        self.overview = Overview(self.WIDTH)
        # Cameras follow the player, so the heads start out looking near the middle.
        self.focus = nn.Parameter(torch.tensor([60.0, 60, 30, 15, 8, 0]))
        self.action_prior = nn.Embedding(actions, 2 * BINS)
        self.head = nn.Linear(_CONDITION, 2 * (3 * BINS - 1))
        start_at_zero(self.action_prior, self.head)

    def forward(self, state: State, action_N: Tensor) -> Tensor:
        """Logits [N, 2, BINS]."""
        actions = torch.cat([state.actions_NT, action_N[:, None]], dim=1)
        condition = self.controls(actions, state.shifts_NT2)
        x = with_coordinates([state.values_NTDHW[:, -1]])
        prior = -self.focus[:, None, None] * x[:1, -2:].square().sum(dim=1)
        seen = self.overview(self.block(F.silu(self.stem(x))), condition, prior)
        out = self.head(F.silu(condition + seen)).float().unflatten(1, (2, -1))
        # "As fast as before" is one logit here, rather than one to learn for every speed.
        change = (
            torch.arange(BINS, device=out.device) + BINS // 2 - state.shifts_NT2[:, -1, :, None]
        )
        by_action = self.action_prior(action_N).unflatten(1, (2, -1))
        return by_action + out[..., :BINS] + out[..., BINS:].gather(-1, change)

    def predict(self, state: State, action_N: Tensor) -> Tensor:
        """The mean of the shifts within a pixel of the median, [N, 2]. A game that draws at whole
        pixels moves by 1 or by 2, and the median alone would never gather speed. But rest is exact,
        so a median of zero stands as it is.
        """
        chances = self(state, action_N).softmax(dim=-1)
        median = (chances.cumsum(dim=-1) < 0.5).long().sum(dim=-1, keepdim=True)
        bins = torch.arange(BINS, device=chances.device)
        near = chances * ((bins - median).abs() <= QUARTERS)
        mean = ((near * bins).sum(dim=-1) / near.sum(dim=-1)).round().long()
        return (mean - BINS // 2) * (median[..., 0] != BINS // 2)


class Compositor(nn.Module):
    """Logits of each pixel's source. It sees where a copy disagrees with what the digits say."""

    def __init__(self, width: int, hindsight: bool) -> None:
        super().__init__()
        self.from_features = nn.Conv2d(width, 3 * PATCH**2, 1)
        self.from_clues = nn.Conv2d(6 if hindsight else 4, 3, 3, padding=1)
        start_at_zero(self)
        self.weigh = None
        if hindsight:
            self.weigh = nn.Sequential(nn.Conv2d(6, width, PATCH, stride=PATCH), Residual(width))

    def forward(
        self,
        features_NCHW: Tensor,
        candidates_NS3HW: Tensor,
        known_N1HW: Tensor,
        hindsight_N2HW: Tensor,
    ) -> Tensor:
        apart = _unlikeness(candidates_NS3HW, candidates_NS3HW.roll(1, dims=1))
        clues = torch.cat([apart, 4 - 4 * known_N1HW], dim=1)
        if self.weigh:
            clues = torch.cat([clues, hindsight_N2HW], dim=1)
            features_NCHW = features_NCHW + self.weigh(clues)
        logits = F.pixel_shuffle(self.from_features(features_NCHW), PATCH) + self.from_clues(clues)
        untrained = torch.arange(3, device=logits.device)[:, None, None] == MOVE
        return logits.float() + untrained


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, _CONDITION), nn.SiLU(), nn.Linear(_CONDITION, outputs))


def _through(blocks: nn.Module, x: Tensor, condition: Tensor) -> Tensor:
    for block in blocks.children():
        x = block(x, condition)
    return x


# The map. Shifting the last frame again and again would melt it. On the map a pixel stays where it
# was drawn and the screen moves, so it is resampled twice however far it scrolls.


def scroll_map(
    map_N4HW: Tensor, position_N2: Tensor, shift_N2: Tensor, margin: int
) -> tuple[Tensor, Tensor]:
    """Moves the screen, and forgets what is now further from it than the margin."""
    inside = []
    for axis, size in enumerate(map_N4HW.shape[:1:-1]):
        cells = (torch.arange(size, device=shift_N2.device) + margin) * QUARTERS
        after = (cells - position_N2[:, axis, None]) % (size * QUARTERS) + shift_N2[:, axis, None]
        inside.append((after >= 0) & (after < size * QUARTERS))
    return map_N4HW * (inside[0][:, None] & inside[1][:, :, None])[:, None], position_N2 - shift_N2


def read_map(map_N4HW: Tensor, taps: list[Tensor], otherwise: Tensor) -> tuple[Tensor, Tensor]:
    """The picture under the screen, and [N, 1, H, W] where the map knows it."""
    seen = resample(map_N4HW, *taps)
    known = seen[:, 3:] > 0.6
    picture = (seen[:, :3] / seen[:, 3:].clamp(min=0.6)).clamp(-1, 1)
    return picture.where(known, otherwise), known.float()


def write_map(
    map_N4HW: Tensor, taps: list[Tensor], frame: Tensor, drawn_N1HW: Tensor, clear: Tensor
) -> Tensor:
    """Takes in what was drawn and what is new, where the view is `clear`. Behind a kept pixel, the
    scenery stays.
    """
    columns, rows = (each.transpose(1, 2) for each in taps)
    layers = torch.cat([frame, torch.ones_like(frame[:, :1]), drawn_N1HW.float()], dim=1)
    new = resample(layers * clear, columns, rows)
    cover = new[:, 3:4]
    fresh = (cover > 0.6) & ((new[:, 4:] > 0.3) | (map_N4HW[:, 3:] < 0.5))
    return (new[:, :4] / cover.clamp(min=0.6)).where(fresh, map_N4HW)


def map_taps(map_N4HW: Tensor, position_N2: Tensor, screen: Tensor) -> list[Tensor]:
    """For columns and for rows, [N, screen, map]: how much of each map cell lies in each pixel."""
    matrices = []
    for axis, (side, size) in enumerate(
        zip(screen.shape[:1:-1], map_N4HW.shape[:1:-1], strict=True)
    ):
        apart = torch.arange(1 - size, side, device=screen.device) * QUARTERS
        around = size * QUARTERS
        taps = lanczos((apart + position_N2[:, axis, None] + around // 2) % around - around // 2)
        pixels, cells = (torch.arange(n, device=screen.device) for n in (side, size))
        matrices.append(taps[:, pixels[:, None] - cells + size - 1])
    return matrices
