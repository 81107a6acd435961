"""The dynamics: one step of a dream, as a pure function of tensors, and the loss that teaches it.

    state, frame, reward, end = step(dynamics, tokenizer, state, action, noise)

1. A U-Net reads the last frame's tokens, how the pixels have been changing, and the actions.
2. It guesses the next frame: the last one, warped by an optical flow, and painted over.
3. What no guess can know is a discrete latent code for each cell of 8×8 pixels, as in a VAE.
   In training the posterior reads them off the guess's error; in a dream the prior draws them.
4. A decoder corrects the guess by the codes.

Shapes are in the names: N dreams, T frames of context, C channels, K codes, and H×W pixels, tokens
or cells. Features have their channels last, where most layers are plain matrix products.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, FiniteFloat
from torch import Tensor, nn

from models.layers import one_hot, start_at_zero
from models.tokenizer import PATCH, Depth, Tokenizer, Width
from models.warping import warp

MOST_REWARDS = 16
Rewards = Annotated[tuple[FiniteFloat, ...], Field(min_length=1, max_length=MOST_REWARDS)]
CELL = 2 * PATCH  # pixels
CODE_DIGITS = 4  # each −1, 0 or 1. All zeros is code 0: the guess was right
CODES = 3**CODE_DIGITS
CONDITION = 64
OCTAVES = 4  # of the waves that tell a token where it is
HEADS, HEAD_SIZE = 6, 14  # of the attention pooling
STRIP = 16  # features that are pooled along each row, and as many along each column
CHANGE = [2, 5 * PATCH**2]  # what a token says of the next frame: its flow, and its patch's paint
# A smaller flow, in pixels, or paint is exactly none. So what stands still stays sharp for ever.
DEAD_FLOW, DEAD_PAINT = 0.1, 0.1

# The loss is in nats, and these weigh its terms against the rate of the codes.
PIXEL_NATS = 20  # for a pixel that is as wrong as can be; WEIGHTS are times that
LEAST_NATS = 160  # for the usual change of a step
WEIGHTS = {"frame": 1, "guess": 0.5, "contrast": 0.3, "colour": 0.5, "hue": 4, "idle": 0.2}
PRIOR_WEIGHT = 0.5
OUTCOME_WEIGHT, RARE_WEIGHT = 60, 4  # the second for a reward that is not the commonest
SHARPNESS = 3  # of the softmax through which the rate reaches the posterior


@dataclass(frozen=True)
class DynamicsConfig:
    context: Annotated[int, Field(ge=2, le=16)] = 4  # frames
    width: Width = 48  # on the grid of tokens
    coarse_width: Width = 80  # on a half and a quarter of that grid
    blocks: Depth = 1  # at each stage; twice as many at the first and at the bottom
    rewards: Rewards = (0.0,)  # that a step can give, the commonest first
    ends: bool = False  # whether an episode can end
    trunk: str = "unet"  # a name in TRUNKS


class State(NamedTuple):
    """All that a dream remembers, oldest first."""

    frames_NT3HW: Tensor  # in [-1, 1]
    actions_NT: Tensor  # those between the frames, so one fewer

    def after(self, action_N: Tensor, frame_N3HW: Tensor) -> "State":
        shown = ((frame_N3HW.clamp(-1, 1) + 1) * 127.5).round() / 127.5 - 1
        return State(
            torch.cat([self.frames_NT3HW[:, 1:], shown[:, None]], dim=1),
            torch.cat([self.actions_NT[:, 1:], action_N[:, None]], dim=1),
        )


class Truth(NamedTuple):
    frame_N3HW: Tensor
    reward_N: Tensor  # an index into the config's rewards
    end_N: Tensor  # if so, the frame belongs to another episode, and is not scored


class Prediction(NamedTuple):
    frame_N3HW: Tensor
    guess_N3HW: Tensor  # before the codes were known
    flow_N2HW: Tensor  # by token: how far right and down of itself a pixel is taken from
    guessed_flow_N2HW: Tensor
    paint_NHWC: Tensor
    codes_NHW: Tensor
    prior_NHWK: Tensor  # logits
    posterior_NHWK: Tensor | None
    reward_NR: Tensor  # these two are logits
    end_N: Tensor


def step(
    dynamics: "Dynamics", tokenizer: Tokenizer, state: State, action_N: Tensor, noise_NKHW: Tensor
) -> tuple[State, Tensor, Tensor, Tensor]:
    """The next state, its frame [N, 3, H, W], the reward [N], and whether the episode ended [N].

    `noise` is what `Dynamics.noise` draws.
    """
    prediction = dynamics(tokenizer.encode(state.frames_NT3HW[:, -1]), state, action_N, noise_NKHW)
    return settle(prediction, dynamics.config, state, action_N)


def settle(
    prediction: Prediction, config: DynamicsConfig, state: State, action_N: Tensor
) -> tuple[State, Tensor, Tensor, Tensor]:
    """The frame is rounded to bytes, and the likeliest reward is taken."""
    state = state.after(action_N, prediction.frame_N3HW)
    rewards = torch.tensor(config.rewards).to(action_N.device, non_blocking=True)
    end = prediction.end_N > (0 if config.ends else torch.inf)
    return state, state.frames_NT3HW[:, -1], rewards[prediction.reward_NR.argmax(dim=1)], end


class Dynamics(nn.Module):
    codebook_KC: Tensor

    def __init__(self, config: DynamicsConfig, token_digits: int, actions: int) -> None:
        super().__init__()
        self.config, self.actions = config, actions
        fine, coarse, patch = config.width, config.coarse_width, 3 * PATCH**2
        self.from_actions = nn.Linear(config.context * actions, CONDITION)
        nn.init.normal_(self.from_actions.weight, std=0.6)
        self.condition = nn.Sequential(nn.SiLU(), nn.Linear(CONDITION, CONDITION))
        self.from_colour = nn.Linear(3, CONDITION)
        self.from_tokens = nn.Linear(token_digits, fine)
        self.from_places = nn.Linear(2 + 4 * OCTAVES, fine)
        self.from_pixels = nn.Linear(config.context * patch, fine)
        self.trunk = TRUNKS[config.trunk](fine, coarse, config.blocks)
        self.guess = nn.Linear(fine, sum(CHANGE))
        self.pan = nn.Linear(CONDITION, 2)  # the flow that the whole picture shares
        self.outcome = Event(fine, len(config.rewards))  # the end, and each reward but the first

        self.from_guess = nn.Linear(patch, fine)
        self.to_cells = Down(fine, coarse)
        self.prior = nn.Linear(coarse, CODES)
        self.posterior = Posterior(fine, coarse)
        codebook = list(itertools.product((0.0, 1.0, -1.0), repeat=CODE_DIGITS))
        self.register_buffer("codebook_KC", torch.tensor(codebook))

        self.from_codes = nn.Linear(CODE_DIGITS, coarse)
        self.decode_cells = Blocks(coarse, config.blocks)
        self.to_tokens = Up(coarse, fine)
        self.decode_tokens = Blocks(fine, config.blocks)
        self.correction = nn.Linear(fine, sum(CHANGE))
        # Untrained, it copies the last frame.
        start_at_zero(self.guess, self.pan, self.prior, self.correction)

    def noise(self, rng: np.random.Generator, state: State, temperature: float) -> Tensor:
        """Gumbel noise times the temperature, for each code of each cell: [N, K, H, W].

        It is from numpy's generator, so that a seed gives the same noise on every device.
        """
        count, _, _, *sides = state.frames_NT3HW.shape
        waits = rng.standard_exponential((count, CODES, *(-(-n // CELL) for n in sides)), "f")
        return torch.from_numpy(-temperature * np.log(waits + 1e-20))

    def forward(
        self,
        tokens_NCHW: Tensor,
        state: State,
        action_N: Tensor,
        noise_NKHW: Tensor,
        truth: Truth | None = None,
        places_NHW2: Tensor | None = None,
    ) -> Prediction:
        """With the `truth`, the codes are the posterior's. A crop comes with its `places`."""
        frames, last = state.frames_NT3HW, state.frames_NT3HW[:, -1]
        actions = one_hot(torch.cat([state.actions_NT, action_N[:, None]], dim=1), self.actions)
        colour = last.mean(dim=(2, 3), keepdim=True)
        condition = self.condition(self.from_actions(actions) + self.from_colour(colour.flatten(1)))
        changes = 2 * (frames[:, 1:] - frames[:, :-1]).flatten(1, 2)
        x = self.from_pixels(patches(torch.cat([last - colour, changes], dim=1)))
        tokens = tokens_NCHW.permute(0, 2, 3, 1)
        x = x + self.from_tokens(tokens - tokens.mean(dim=(1, 2), keepdim=True))
        places = places_on(tokens_NCHW) if places_NHW2 is None else places_NHW2
        angles = torch.cat([math.pi * 2**n * places for n in range(OCTAVES)], dim=3)
        x = x + self.from_places(torch.cat([places, angles.sin(), angles.cos()], dim=3)) / 4
        x, cells, condition = self.trunk(x, places, condition)

        features = norm(x)
        flow, paint = (self.guess(features).float() / 2).split(CHANGE, dim=3)
        flow = (flow + self.pan(condition)[:, None, None]).permute(0, 3, 1, 2)
        guess = compose(last, flow, paint)
        outcome = self.outcome(features, guess.detach() - last)
        end, reward = outcome[:, 0], torch.cat([0 * outcome[:, :1], outcome[:, 1:]], dim=1)

        x = x + self.from_guess(patches(guess.detach() - colour))
        cells = cells + self.to_cells(x)
        outlook = norm(cells)
        # Until it has learned better, the prior expects the guess to be right.
        logits = self.prior(outlook).float() - 2 * self.codebook_KC.abs().sum(dim=1)
        codes, posterior = (logits + noise_NKHW.permute(0, 2, 3, 1)).argmax(dim=3), None
        digits = self.codebook_KC[codes]
        if truth:
            latents = self.posterior(truth.frame_N3HW - guess.detach(), features, outlook)
            nearness = 2 * latents @ self.codebook_KC.T - self.codebook_KC.square().sum(dim=1)
            posterior = (SHARPNESS * nearness).softmax(dim=3)
            codes = codes.where(truth.end_N[:, None, None], nearness.argmax(dim=3))
            digits = self.codebook_KC[codes] + (latents - latents.detach())  # straight through

        cells = self.decode_cells(cells + 3 * self.from_codes(digits), condition)
        x = norm(self.decode_tokens(self.to_tokens(cells, x), condition))
        more_flow, more_paint = (self.correction(x).float() / 2).split(CHANGE, dim=3)
        final, paint = flow + more_flow.permute(0, 3, 1, 2), paint + more_paint
        frame = compose(last, final, paint)
        return Prediction(frame, guess, final, flow, paint, codes, logits, posterior, reward, end)


def places_on(grid_NCHW: Tensor) -> Tensor:
    """[1, H, W, 2]: the row and the column of each token, from −1 to 1."""
    axes = (torch.linspace(-1, 1, int(n), device=grid_NCHW.device) for n in grid_NCHW.shape[2:])
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=2)[None]


def compose(last_N3HW: Tensor, flow_N2HW: Tensor, paint_NHWC: Tensor) -> Tensor:
    """The last frame, warped and painted over. One mask keeps pixels from the warp, so that a
    sprite can move and leave its background where it is; the other erases them.
    """
    warped = warp(last_N3HW, by_pixel(flow_N2HW))
    colours, keep, erase = painting(paint_NHWC)
    moved = warped + keep * (last_N3HW - warped)
    return moved + erase * (last_N3HW.mean(dim=(2, 3), keepdim=True) - moved) + colours


def painting(paint_NHWC: Tensor) -> tuple[Tensor, ...]:
    """For each pixel, the colours to add and the two masks."""
    colours, masks = pixels(shrink(paint_NHWC, DEAD_PAINT)).split([3, 2], dim=1)
    masks = Saturate.apply(masks) if masks.requires_grad else masks.clamp(0, 1)
    return colours, *masks.chunk(2, dim=1)


class Saturate(torch.autograd.Function):
    """Clamps to [0, 1], so that a mask is easily exact. From beyond, a gradient can lead back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.clamp(0, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return gradient * ((x - x.clamp(0, 1)) * gradient >= 0)


def by_pixel(flow_N2HW: Tensor) -> Tensor:
    flow = shrink(flow_N2HW.contiguous(), DEAD_FLOW)
    return F.interpolate(flow, scale_factor=PATCH, mode="bilinear")


def pixel_nats(last_N3HW: Tensor, next_N3HW: Tensor) -> Tensor:
    """More in footage where little changes, or one faint ball would never be worth a code."""
    change = squared_error(last_N3HW, next_N3HW).mean()
    return (LEAST_NATS / change.clamp(min=0.1)).clamp(min=PIXEL_NATS)


def loss(
    prediction: Prediction, truth: Truth, beta: Tensor, pixel: Tensor | float = PIXEL_NATS
) -> dict[str, Tensor]:
    """Its terms in nats, each [N]: the distortion and the rate of a VAE, and the outcome.

    The rate's gradient goes to the posterior with the weight `beta`, and to the prior with a
    weight of its own (KL balancing).
    """
    assert prediction.posterior_NHWK is not None
    true, log_prior = truth.frame_N3HW, prediction.prior_NHWK.log_softmax(dim=3)
    # What the dead zones hide is pulled to zero, or it would linger at their edge and leak.
    hidden = (
        prediction.paint_NHWC.clamp(-DEAD_PAINT, DEAD_PAINT),
        prediction.flow_N2HW.clamp(-DEAD_FLOW, DEAD_FLOW),
    )
    # A sprite that is a pixel off hardly changes a patch's mean, and a tint that spreads does.
    colours = PATCH * F.avg_pool2d(prediction.frame_N3HW - true, PATCH)
    errors = {
        "frame": squared_error(prediction.frame_N3HW, true),
        "guess": squared_error(prediction.guess_N3HW, true),
        "contrast": squared_error(contrast(prediction.frame_N3HW), contrast(true)),
        "colour": squared_error(colours, 0 * colours),
        "hue": squared_error(colours, colours.mean(dim=1, keepdim=True).expand_as(colours)),
        "idle": torch.stack([each.square().sum(dim=(1, 2, 3)) for each in hidden]).sum(dim=0) / 12,
    }
    terms = {name: pixel * WEIGHTS[name] * error for name, error in errors.items()}
    # Only its gradient counts: the rate itself is what the prior's term measures.
    rate = -(prediction.posterior_NHWK * log_prior.detach()).sum(dim=(1, 2, 3))
    nats = -log_prior.gather(3, prediction.codes_NHW[..., None]).sum(dim=(1, 2, 3))
    terms["rate"] = beta * (rate - rate.detach()) + PRIOR_WEIGHT * nats
    reward = F.cross_entropy(prediction.reward_NR, truth.reward_N, reduction="none")
    reward = reward.where(truth.reward_N == 0, RARE_WEIGHT * reward)
    end = F.binary_cross_entropy_with_logits(
        prediction.end_N, truth.end_N.float(), reduction="none"
    )
    terms = {name: term * ~truth.end_N for name, term in terms.items()}
    return terms | {"outcome": OUTCOME_WEIGHT * (reward + end)}


def squared_error(one_NCHW: Tensor, other_NCHW: Tensor) -> Tensor:
    """[N], in pixels that are as wrong as can be."""
    errors = F.mse_loss(one_NCHW, other_NCHW, reduction="none")
    return errors.sum(dim=(1, 2, 3)) / (4 * errors.shape[1])


def contrast(frame_N3HW: Tensor) -> Tensor:
    """How strong the edges are in each patch, wherever they lie. The squared error alone is least
    for a blur, if an edge may be a pixel off.
    """
    grey = frame_N3HW.mean(dim=1, keepdim=True)
    edges = grey.diff(dim=2)[..., 1:].square() + grey.diff(dim=3)[..., 1:, :].square()
    return (PATCH**2 * F.avg_pool2d(edges, PATCH, ceil_mode=True) + 0.04).sqrt()


class UNet(nn.Module):
    """Features for each token and each cell; and the condition, which has now seen all of them."""

    def __init__(self, fine: int, coarse: int, blocks: int) -> None:
        super().__init__()
        self.tokens_in, self.to_cells = Blocks(fine, 2 * blocks), Down(fine, coarse)
        self.strips = StripPooling(fine)
        self.cells_in, self.to_bottom = Blocks(coarse, blocks), Down(coarse, coarse)
        self.bottom, self.overview = Blocks(coarse, 2 * blocks), Overview(fine, coarse)
        self.from_bottom, self.cells_out = Up(coarse, coarse), Blocks(coarse, blocks)
        self.from_cells, self.tokens_out = Up(coarse, fine), Blocks(fine, blocks)

    def forward(
        self, x_NHWC: Tensor, places_NHW2: Tensor, condition_NC: Tensor
    ) -> tuple[Tensor, ...]:
        tokens = self.strips(self.tokens_in(x_NHWC, condition_NC))
        cells = self.cells_in(self.to_cells(tokens), condition_NC)
        bottom = self.bottom(self.to_bottom(cells), condition_NC)
        condition = condition_NC + self.overview(tokens, places_NHW2, bottom, condition_NC)
        cells = self.cells_out(self.from_bottom(bottom, cells), condition)
        return self.tokens_out(self.from_cells(cells, tokens), condition), cells, condition


TRUNKS: dict[str, type[nn.Module]] = {"unet": UNet}  # add your own: docs/changing-the-model.md


class StripPooling(nn.Module):
    """Tells each token what lies in its row and its column, and by running sums what lies above it
    and to its left. So a paddle knows whether the ball is level with it, however far away.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = nn.Linear(width, 2 * STRIP)
        self.rows, self.columns = nn.Linear(2 * STRIP, width), nn.Linear(2 * STRIP, width)

    def forward(self, x_NHWC: Tensor) -> Tensor:
        parts = self.read(norm(x_NHWC)).chunk(2, dim=3)
        for part, write, axis in zip(parts, (self.rows, self.columns), (1, 2), strict=True):
            strips = part.amax(dim=3 - axis, keepdim=True)
            strips = strips - strips.mean(dim=axis, keepdim=True)
            x_NHWC = x_NHWC + write(torch.cat([strips, strips.cumsum(dim=axis) / 2], dim=3))
        return x_NHWC


class Overview(nn.Module):
    """Attention pooling: a few heads each find one thing, such as the ball, and tell what and where
    it is. That lets one side of the screen answer to the other, to the pixel.
    """

    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        self.read, found = nn.Linear(fine, HEADS + HEAD_SIZE), HEADS * (HEAD_SIZE + 2)
        self.hidden = nn.Linear(found + coarse + CONDITION, 2 * CONDITION)
        self.out = nn.Linear(2 * CONDITION, CONDITION)

    def forward(self, tokens: Tensor, places: Tensor, bottom: Tensor, condition: Tensor) -> Tensor:
        scores, content = self.read(norm(tokens)).flatten(1, 2).split([HEADS, HEAD_SIZE], dim=2)
        attention = (4 * scores).transpose(1, 2).softmax(dim=2)
        found = attention @ content, attention @ (4 * places).flatten(1, 2)
        parts = [*(each.flatten(1) for each in found), norm(bottom).mean(dim=(1, 2)), condition]
        return self.out(F.silu(self.hidden(torch.cat(parts, dim=1))))


class Posterior(nn.Module):
    """Latents [N, H, W, digits], which round to a code. It has no bias: no error gives code 0."""

    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        hidden = 2 * fine // 3
        self.from_error = nn.Linear(3 * PATCH**2, hidden, bias=False)
        self.token_gate, self.cell_gate = nn.Linear(fine, hidden), nn.Linear(coarse, coarse)
        self.to_cells = Down(hidden, coarse, bias=False)
        self.head = nn.Linear(coarse, CODE_DIGITS, bias=False)

    def forward(self, error_N3HW: Tensor, tokens_NHWC: Tensor, cells_NHWC: Tensor) -> Tensor:
        x = self.from_error(patches(4 * error_N3HW)) * (1 + self.token_gate(tokens_NHWC))
        x = F.silu(self.to_cells(x)) * (1 + self.cell_gate(cells_NHWC))
        return 1.49 * self.head(x).float().tanh()


class Event(nn.Module):
    """Logits [N, outputs] of something that may happen at any token, and starts out rare.

    It looks first where the picture changes: a coin that goes, a sprite that runs into another.
    """

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.from_features, self.from_change = nn.Linear(width, 32), nn.Linear(3 * PATCH**2, 32)
        self.head = nn.Linear(32, outputs)
        start_at_zero(self.head)

    def forward(self, x_NHWC: Tensor, change_N3HW: Tensor) -> Tensor:
        change = patches(change_N3HW)
        logits = 3 * self.head(F.silu(self.from_features(x_NHWC) + self.from_change(2 * change)))
        attention = (change.square().mean(dim=3, keepdim=True) + 1e-4).log()
        return (logits.float() + attention).flatten(1, 2).logsumexp(dim=1) - 3


class Block(nn.Module):
    """A residual block with layer norm, whose middle the condition scales and shifts (FiLM)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.film, self.mix = nn.Linear(CONDITION, 2 * width), nn.Linear(width, width, bias=False)
        start_at_zero(self.film, self.mix)

    def forward(self, x_NHWC: Tensor, condition_NC: Tensor) -> Tensor:
        scale, shift = self.film(condition_NC)[:, None, None].chunk(2, dim=3)
        spread = self.spread(norm(x_NHWC).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return x_NHWC + self.mix(F.silu(torch.addcmul(shift, spread, 1 + scale)))


class Blocks(nn.ModuleList):
    def __init__(self, width: int, count: int) -> None:
        super().__init__(Block(width) for _ in range(count))

    def forward(self, x_NHWC: Tensor, condition_NC: Tensor) -> Tensor:
        for block in self:
            x_NHWC = block(x_NHWC, condition_NC)
        return x_NHWC


class Down(nn.Linear):
    """Halves the grid."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(4 * inputs, outputs, bias=bias)

    def forward(self, x_NHWC: Tensor) -> Tensor:
        _, height, width, _ = x_NHWC.shape
        if height % 2 or width % 2:
            x_NHWC = F.pad(x_NHWC, (0, 0, 0, width % 2, 0, height % 2))
        fours = x_NHWC.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3)
        return super().forward(fours.flatten(3))


class Up(nn.Linear):
    """Doubles the grid, and adds the skip connection."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, 4 * outputs)

    def forward(self, x_NHWC: Tensor, skip_NHWC: Tensor) -> Tensor:  # type: ignore[override]
        fours = super().forward(x_NHWC).unflatten(3, (2, 2, -1))
        doubled = fours.transpose(2, 3).flatten(3, 4).flatten(1, 2)
        if doubled.shape != skip_NHWC.shape:
            doubled = doubled[:, : skip_NHWC.shape[1], : skip_NHWC.shape[2]]
        return skip_NHWC + doubled


def patches(pixels_NCHW: Tensor) -> Tensor:
    """[N, H / PATCH, W / PATCH, C · PATCH²]"""
    count, channels, height, width = pixels_NCHW.shape
    split = pixels_NCHW.reshape(count, channels, height // PATCH, PATCH, width // PATCH, PATCH)
    return split.permute(0, 2, 4, 1, 3, 5).flatten(3)


def pixels(patches_NHWC: Tensor) -> Tensor:
    """The inverse of `patches`."""
    count, height, width, _ = patches_NHWC.shape
    split = patches_NHWC.reshape(count, height, width, -1, PATCH, PATCH)
    return split.permute(0, 3, 1, 4, 2, 5).reshape(count, -1, height * PATCH, width * PATCH)


def shrink(x: Tensor, threshold: float) -> Tensor:
    """Soft thresholding, whose gradient passes straight through."""
    return x - x.detach().clamp(-threshold, threshold)


def norm(x_NHWC: Tensor) -> Tensor:
    return F.layer_norm(x_NHWC, [int(x_NHWC.shape[3])])
