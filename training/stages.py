"""What each network of a world trains on: the tokenizer on frames, the inverse model on pairs of
them, and the dynamics on a pool of its own dreams.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import dynamics
from models.dynamics import CELL, Prediction, State, Truth, places_on
from models.motion import QUARTERS
from models.tokenizer import PATCH
from models.warping import warp
from models.world import World
from training.augment import disguise, patchwork
from training.data import TrainingSet, Transitions
from training.loop import Batch, Losses, Stage
from utils.pixels import to_bytes, to_floats

TOKENIZER_CROP = 64  # the tokenizer is convolutional, so parts of a large frame teach it as much
PATCHED = 1 / 8  # the share of its frames that are patchworks, lest it learn colours by heart

CROP, CROPS = 32, 3  # the side of a crop for the dynamics, and how many take the time of a frame
POOL_BATCHES = 8  # the pool's size
LIFETIMES = (1.2, 50)  # the mean steps of its shortest-lived dream, and of its longest
STRAYED = 4  # a dream that is this many times as wrong as usual starts anew
OUTCOME_SHARE, MOST_BOOST = 0.3, 60  # of the starts are at a reward, and as many at an end
PRIORITIES = (0.3, 10)  # how much less, and more, a step is started at for its last loss
TINTED, TINT = 0.3, 2  # the share of real contexts that are tinted, by so many usual errors
HEIRS, FAINT = 4, 32  # one dream in so many inherits the errors of up to so many grey levels
CHANGES_SEEN = 512  # steps, from which the usual change is measured
# A ramp has the shares of the training at which it begins and ends, and its values there.
CROP_RAMP = (0.2, 0.6), (1, 0)  # the share of the steps that train on crops
BETA_RAMP = (0.1, 0.4), (0, 1)  # at first codes cost nothing, so that they come into use


def tokenizer_stage(world: World, data: TrainingSet, batch_size: int, rank: int) -> Stage:
    tokenizer, patch = world.networks.tokenizer, world.patch_size
    chances = np.divide(data.ratios, sum(data.ratios))
    side = min(TOKENIZER_CROP, *itertools.chain(*world.config.frame_shapes))
    moving = [footage.shots(footage.training, moving=True) for footage in data.footages]
    ends = [np.cumsum([len(shot) for shot in shots]) for shots in moving]

    def crop(source: int, rng: np.random.Generator) -> np.ndarray:
        place = rng.integers(ends[source][-1])
        number = np.searchsorted(ends[source], place, "right")
        frame = world.fit(
            data.footages[source][moving[source][number][place - ends[source][number]]]
        )
        top, left = (rng.integers((full - side) // patch + 1) * patch for full in frame.shape[:2])
        return frame[top : top + side, left : left + side]

    def batches(start: int) -> Iterator[Batch]:
        for step in itertools.count(start):
            rng = np.random.default_rng([data.seed, step, rank, 0])
            sources = rng.choice(len(chances), batch_size, p=chances)
            frames = np.stack([crop(source, rng) for source in sources])
            general = world.config.general
            frames = disguise(frames, rng) if general else patchwork(frames, PATCHED, rng)
            yield {"frames": torch.from_numpy(frames)}

    def loss(batch: Batch) -> Losses:
        return tokenizer.loss(to_floats(batch["frames"]))

    return Stage("tokenizer", tokenizer, loss, batches, replayable=True)


def actions_stage(
    world: World, groups: Sequence[Transitions], batch_size: int, count: int
) -> Stage:
    """The inverse model, which tells the key from two frames. Only a world of keys has one.

    It also reads the measured motion, which is slow to get. So it learns from `count` steps.
    """
    reader, shares, samples = world.networks.key_reader, _shares(groups), []
    assert reader
    for steps, share in zip(groups, shares, strict=True):
        frames = steps.frames[: max(64, int(share * count))].cpu().numpy()
        motions = np.insert(world.motions(frames), 0, 0, axis=0)
        parts = (torch.from_numpy(each) for each in (world.encode_digits(frames), motions))
        totals = (steps.weights * ~steps.ends)[: len(frames)].cumsum(0)
        samples.append((*(part.to(world.device) for part in parts), steps.actions, totals))

    def draw(rng: np.random.Generator, _: float) -> Batch:
        return {"group": rng.choice(len(samples), p=shares), "lots": _uniform(rng, batch_size)}

    def loss(batch: Batch) -> Losses:
        digits, motions, actions, totals = samples[batch["group"]]
        at = _draw(totals, batch["lots"])
        pair = torch.stack([at - 1, at], dim=1)
        return reader.loss(world.fsq.values(digits[pair]), motions[pair], actions[at])

    return Stage("actions", reader, loss, draw=draw, replayable=True)


def dynamics_stage(
    world: World, groups: Sequence[Transitions], batch_size: int, head_start: float = 0
) -> Stage:
    pools = [Pool(world, steps, batch_size) for steps in groups]
    shares = _shares(groups)

    def draw(rng: np.random.Generator, spent: float) -> Batch:
        spent = head_start + spent * (1 - head_start)
        group = rng.choice(len(pools), p=shares)
        on_crops = rng.random() < np.interp(spent, *CROP_RAMP)
        count = batch_size * (CROPS if on_crops else 1)
        return {
            "group": group,
            "on_crops": on_crops,
            "part": torch.tensor(rng.integers(POOL_BATCHES)),
            "lots": _uniform(rng, 2, count),
            "tints": (2 * _uniform(rng, count, 3, 4, 4) - 1)
            * (_uniform(rng, count, 1, 1, 1) < TINTED),
            "beta": torch.tensor(np.interp(spent, *BETA_RAMP), dtype=torch.float32),
        }

    def loss(batch: Batch) -> Losses:
        pool, drawn = pools[batch["group"]], (batch["lots"], batch["tints"], batch["beta"])
        terms = pool.crops(*drawn) if batch["on_crops"] else pool.advance(batch["part"], *drawn)
        means = {name: term.mean() for name, term in terms.items()}
        return torch.stack([*means.values()]).sum(), means

    model, state = world.networks.dynamics, nn.ModuleList(pools)
    return Stage("dynamics", model, loss, draw=draw, replayable=True, state=state)


class Pool(nn.Module):
    """Dreams that run beside the real footage, under its keys.

    A training step advances a batch of them by one frame, scores that against the truth, and keeps
    it as their context. So the model meets its own mistakes, at no extra cost, and the posterior
    keeps each dream on the footage's course whatever chance does. A dream starts anew at random,
    at its shot's end, or when it has strayed; and most often at a reward, at an end, or where the
    guess was most wrong.

    It is all tensors on the device, and nothing here waits for one.
    """

    frames_NTHW3: Tensor
    at_N: Tensor  # the step that each dream takes next
    strayed_N: Tensor
    priorities: Tensor  # of every step of the footage
    usual: Tensor  # the running mean of a frame's loss

    def __init__(self, world: World, steps: Transitions, batch_size: int) -> None:
        super().__init__()
        self._world, self._steps = world, steps
        device, count = steps.frames.device, POOL_BATCHES * batch_size
        self._lifetimes = torch.from_numpy(np.geomspace(*LIFETIMES, batch_size)).float().to(device)
        self._heirs = (torch.arange(batch_size, device=device) % HEIRS == 1).view(-1, 1, 1, 1, 1)
        rare = torch.stack([steps.rewards > 0, steps.ends]).float()
        boosts = (OUTCOME_SHARE / rare.mean(dim=1, keepdim=True)).clamp(max=MOST_BOOST)
        evenly = torch.arange(0.5, CHANGES_SEEN, device=device) / CHANGES_SEEN
        at = _draw((steps.weights * ~steps.ends).cumsum(0), evenly)
        self._pixel_nats = dynamics.pixel_nats(*to_floats(steps.frames[torch.stack([at - 1, at])]))
        self._odds = steps.weights * (1 + (rare * boosts).amax(dim=0))
        self.register_buffer("priorities", torch.ones_like(self._odds))
        first = torch.full((count,), world.context_length, device=device)
        self.register_buffer("frames_NTHW3", steps.context(first, world.context_length)[0])
        self.register_buffer("at_N", first)
        self.register_buffer("strayed_N", torch.ones_like(first, dtype=torch.bool))
        self.register_buffer("usual", torch.full((), 50.0, device=device))

    def advance(
        self, part: Tensor, lots_2N: Tensor, tints_N3HW: Tensor, beta: Tensor
    ) -> dict[str, Tensor]:
        """The terms of the loss, for one part of the dreams. Lots are uniform in [0, 1)."""
        steps, (ending, place) = self._steps, lots_2N
        rows = part * len(place) + torch.arange(len(place), device=place.device)
        at = self.at_N[rows] % len(steps.weights)
        anew = (steps.weights[at] == 0) | self.strayed_N[rows] | (ending * self._lifetimes < 1)
        at = _draw((self._odds * self.priorities).cumsum(0), place).where(anew, at)
        real, actions = steps.context(at, self._world.context_length)
        starts = self._inherited(real, rows).where(self._heirs, self._tinted(real, tints_N3HW))
        frames = starts.where(anew.view(-1, 1, 1, 1, 1), self.frames_NTHW3[rows])
        dreamed, terms = self._step(at, frames, actions, steps.frames[at], beta)

        with torch.no_grad():
            self.usual.lerp_(terms["frame"].mean(), 0.02)
            self.strayed_N[rows] = terms["frame"] > STRAYED * self.usual
            self.at_N[rows] = at + 1
            self.frames_NTHW3[rows] = torch.cat([frames[:, 1:], to_bytes(dreamed)[:, None]], dim=1)
            priorities = (terms["guess"] / (terms["guess"].mean() + 1e-9)).sqrt().clamp(*PRIORITIES)
            self.priorities[at] = priorities.where(~steps.ends[at], 1)
        return terms

    def crops(self, lots_2N: Tensor, tints_N3HW: Tensor, beta: Tensor) -> dict[str, Tensor]:
        """The same for real clips, cropped to where something happens. Most of a frame stands
        still, so these teach how things look and move several times as fast.
        """
        steps, device = self._steps, self.at_N.device
        at = _draw(self._odds.cumsum(0), lots_2N[0])
        frames, actions = steps.context(at, self._world.context_length)
        clips = torch.cat([frames, steps.frames[at, None]], dim=1)
        change = (clips[:, -1, ::2, ::2, :].short() - clips[:, -2, ::2, ::2, :]).abs().sum(dim=3)
        chosen = _draw((change + 0.1).flatten(1).cumsum(1), lots_2N[1, :, None])[:, 0]
        middles, lines = (2 * (chosen // change.shape[2]), 2 * (chosen % change.shape[2])), []
        for middle, side in zip(middles, clips.shape[2:4], strict=True):
            first = ((middle - (CROP - CELL) // 2) // CELL * CELL).clamp(0, max(0, side - CROP))
            lines.append(first[:, None] + torch.arange(min(CROP, side), device=device))
        each = torch.arange(len(at), device=device)[:, None, None]
        clips = clips[each, :, lines[0][:, :, None], lines[1][:, None]].movedim(3, 1)
        whole = places_on(frames[..., ::PATCH, ::PATCH, 0])[0]
        places = whole[lines[0][:, ::PATCH, None] // PATCH, lines[1][:, None, ::PATCH] // PATCH]
        context = self._tinted(clips[:, :-1], tints_N3HW)
        terms = self._step(at, context, actions, clips[:, -1], beta, places)[1]
        return terms | {"outcome": 0 * terms["outcome"]}  # its cause may lie outside the crop

    def _inherited(self, frames_NTHW3: Tensor, rows_N: Tensor) -> Tensor:
        """Faint errors pile up in what stands still, for longer than any dream of the pool lives.
        So some starts keep those of the dream before them, wherever the two scenes are alike.
        """
        truth = self._steps.frames[self.at_N[rows_N] - 1, None].short()
        errors = self.frames_NTHW3[rows_N, -1:] - truth
        apart = (frames_NTHW3 - truth).abs().maximum(errors.abs()).amax(dim=4, keepdim=True)
        return (frames_NTHW3 + errors * (apart <= FAINT)).clamp(0, 255).byte()

    def _tinted(self, frames_NTHW3: Tensor, tints_N3HW: Tensor) -> Tensor:
        """Colours drift over hundreds of steps, and the pool's dreams are too short to show that.
        So some contexts get a smooth tint, as strong as the model's usual error, to take out.
        """
        pixels = self.frames_NTHW3[0, 0, ..., 0].numel()
        strength = TINT * 255 * (self.usual / (self._pixel_nats * pixels)).sqrt()
        tints = F.interpolate(
            tints_N3HW, frames_NTHW3.shape[2:4], mode="bilinear", align_corners=True
        )
        return (frames_NTHW3 + strength * tints.movedim(1, 3)[:, None]).round().clamp(0, 255).byte()

    def _step(
        self,
        at_N: Tensor,
        frames_NTHW3: Tensor,
        actions_NT: Tensor,
        true_NHW3: Tensor,
        beta: Tensor,
        places_NHW2: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        steps, networks = self._steps, self._world.networks
        state = State(to_floats(frames_NTHW3, contiguous=True), actions_NT)
        truth = Truth(to_floats(true_NHW3, contiguous=True), steps.rewards[at_N], steps.ends[at_N])
        noise = torch.zeros(1, 1, 1, 1, device=at_N.device)  # past an end, the likeliest codes
        with torch.no_grad():
            tokens = networks.tokenizer.encode(to_floats(frames_NTHW3[:, -1].contiguous()))
        prediction = networks.dynamics(
            tokens, state, steps.actions[at_N], noise, truth, places_NHW2
        )
        terms = dynamics.loss(prediction, truth, beta, self._pixel_nats)
        hint = torch.zeros_like(terms["frame"])
        if places_NHW2 is not None:  # so it fades out with the crops
            hint = shift_loss(prediction, state, truth, steps.shifts[at_N])
        return prediction.frame_N3HW, terms | {"shift": self._pixel_nats * hint}


def shift_loss(prediction: Prediction, state: State, truth: Truth, shift_N2: Tensor) -> Tensor:
    """[N]: the error that the measured shift would save, by how far each token's flow is from it.

    A photometric loss leads the flow only from a pixel or two away, so a camera that jumps by a
    tile would never be learned. This counts by the share of the picture that moved along.
    """
    last, true = state.frames_NT3HW[:, -1], truth.frame_N3HW
    measured = -shift_N2[..., None, None] / QUARTERS  # as a flow
    still, moved = (
        (each - true).square() / 4
        for each in (last, warp(last, measured.expand(-1, -1, *last.shape[2:])))
    )
    saved = PATCH**2 * F.avg_pool2d((still - moved).mean(dim=1), PATCH)
    along, length = (saved > 1e-3).float().mean(dim=(1, 2)), measured.abs().sum(dim=(1, 2, 3))
    flows = torch.stack([prediction.guessed_flow_N2HW, prediction.flow_N2HW])
    away = ((flows - measured).abs() - 0.25).relu().sum(dim=(0, 2))
    return along * (saved.relu() * away).sum(dim=(1, 2)) / length.clamp(min=1)


def _shares(groups: Sequence[Transitions]) -> np.ndarray:
    totals = np.array([float(group.weights.sum().cpu()) + 1e-9 for group in groups])
    return totals / totals.sum()


def _uniform(rng: np.random.Generator, *shape: int) -> Tensor:
    """From numpy's generator, which is the same on every device."""
    return torch.from_numpy(rng.random(shape, np.float32))


def _draw(totals: Tensor, uniform_N: Tensor) -> Tensor:
    """Indices, each as likely as its weight. `totals` is the running sum of the weights."""
    found = torch.searchsorted(totals, uniform_N * totals[..., -1:], right=True)
    return found.clamp(max=totals.shape[-1] - 1)
