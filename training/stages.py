"""What each network of a world trains on: the tokenizer on frames, the camera and the reader of
keys on real contexts, and the dynamics on a pool of its own dreams.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import dynamics
from models.dynamics import BINS, QUARTERS, State, Truth
from models.tokenizer import PATCH, hidden_weights
from models.world import World
from training.augment import disguise, graft, patchwork, wipe_overlay
from training.data import TrainingSet, Transitions
from training.distributed import Distributed
from training.loop import Batch, Losses, Stage
from training.settings import BATCHES
from utils.pixels import to_floats

_CROP = 64  # the tokenizer is convolutional, so parts of a large frame teach it as much
PATCHED = 2 / 3  # the share of one game's frames that wide tokens get as patchworks
CAMERA_EPOCHS = 10
POOL_BATCHES = 4  # the pool's size
LIFETIMES = (1.2, 100)  # the mean steps of its shortest-lived dream, and of its longest
GRAFTED = 0.1  # the share of its new dreams that begin with a flaw
STRAYED = 3  # a dream this many times as wrong as a usual first step has slipped
UNLIKE = 0.25  # the squared error of a patch that shows another thing than the truth does
OUTCOME_WEIGHTS = (0.1, 0.5)  # in the loss; the second beside lossy tokens, whose own stays high
SKIDDED, SKID = 0.17, 1.6  # how often a dream skids on each axis, and by how many pixels at most
RARE = 5  # how much more often a reward or an end is drawn, until its loss is known
PRIORITIES = (0.3, 20)  # how much less, and more, a step can be drawn for its loss


def tokenizer_stage(
    world: World, data: TrainingSet, batch_size: int, rank: int, patched: float = PATCHED
) -> Stage:
    tokenizer, patch = world.networks.tokenizer, world.patch_size
    chances = np.divide(data.ratios, sum(data.ratios))
    side = min(_CROP, *itertools.chain(*world.config.frame_shapes))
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
            if world.config.tokenizer.wide:  # such tokens can learn colours by heart
                general = world.config.general
                frames = disguise(frames, rng) if general else patchwork(frames, patched, rng)
            yield {"frames": torch.from_numpy(frames)}

    def loss(batch: Batch, _: np.random.Generator) -> Losses:
        return tokenizer.loss(to_floats(batch["frames"]))

    return Stage("tokenizer", tokenizer, hidden_weights(tokenizer), loss, batches)


def actions_stage(world: World, groups: Sequence[Transitions], batch_size: int) -> Stage | None:
    """The camera and the reader of keys, if it has either. Both are small and read no pixels."""
    camera, reader = world.networks.dynamics.camera, world.networks.key_reader
    groups = [group._replace(frames=group.frames[:, :1, :1]) for group in groups]
    shares, totals = _shares(groups), [group.weights.cumsum(0) for group in groups]

    def loss(_: Batch, rng: np.random.Generator) -> Losses:
        number = rng.choice(len(groups), p=shares)
        steps = groups[number]
        at = _draw(totals[number], _uniform(rng, steps.digits.device, batch_size))
        losses: list[Tensor] = []
        logs: dict[str, Tensor] = {}
        if camera:
            state = steps.state_before(at, world)
            losses.append(camera.loss(state, steps.actions[at], steps.shifts[at]))
        if reader:
            pair = torch.stack([at - 1, at], dim=1)
            values = world.fsq.values(steps.digits[pair])
            key_loss, logs = reader.loss(values, steps.motions[pair], steps.actions[at])
            losses.append(key_loss)
        return torch.stack(losses).sum(), logs

    model = nn.ModuleList(part for part in (camera, reader) if part)
    return Stage("actions", model, hidden_weights(model), loss) if model else None


def most_camera_steps(world: World, groups: Sequence[Transitions]) -> float:
    """Of the actions stage, in a run by the clock. A camera that is inherited would learn a short
    clip by heart, and forget what it knew.
    """
    camera = world.networks.dynamics.camera
    if world.networks.key_reader or not (camera and camera.action_prior.weight.any()):
        return math.inf
    return CAMERA_EPOCHS * sum(len(steps.weights) for steps in groups) / BATCHES["actions"]


def count_shifts(world: World, groups: Sequence[Transitions], ranks: Distributed) -> None:
    """Starts a new camera from how each action moved the picture, so that it obeys at once."""
    camera = world.networks.dynamics.camera
    if camera and not camera.action_prior.weight.any():
        counts = torch.zeros(len(world.actions) * 2 * BINS, device=world.device)
        for steps in groups:
            at = steps.weights.nonzero()[:, 0]
            bins = steps.shifts[at] + BINS // 2 + torch.tensor([0, BINS]).to(at.device)
            cells = steps.actions[at, None] * 2 * BINS + bins
            counts += cells.flatten().bincount(minlength=len(counts))
        logits = (ranks.share(counts.cpu()) + 0.02).log()
        camera.action_prior.weight.data.copy_(logits.view(len(world.actions), -1))


def dynamics_stage(world: World, groups: Sequence[Transitions], batch_size: int) -> Stage:
    pools = nn.ModuleList(Pool(world, steps, batch_size) for steps in groups)
    shares = _shares(groups)

    def loss(_: Batch, rng: np.random.Generator) -> Losses:
        return pools[rng.choice(len(pools), p=shares)](rng)

    parts = world.networks.dynamics.named_children()
    done = ("painter",) if _can_skid(world) else ("painter", "camera")
    model = nn.ModuleDict({name: part for name, part in parts if name not in done})
    return Stage("dynamics", model, hidden_weights(model), loss, state=pools)


class Pool(nn.Module):
    """Dreams that run beside the real footage, under its keys.

    A training step advances a batch of them by one frame, scores that against the truth, and
    keeps it as their context. So the model meets its own mistakes, at no extra cost. A dream starts
    anew at random, at its shot's end, or when it has strayed too far to be scored; and it starts
    most often at the steps that had the highest loss, which are the bounces and the points.

    Beside a painter, the camera learns here too. Now and then a dream skids by a pixel, unknown to
    it, and its next shift must make up for that. So it learns to get out of a wall.

    It is all tensors on the device, and nothing here waits for one.
    """

    at_N: Tensor  # the step that each dream takes next
    slips_N: Tensor  # for how many steps running it has been far from the truth
    skids_N2: Tensor  # how far its last shift was from the true one
    priorities: Tensor
    usual: Tensor  # running means: of the loss, and of a first step's error

    def __init__(self, world: World, steps: Transitions, batch_size: int) -> None:
        super().__init__()
        self._world, self._steps, self._batch_size = world, steps, batch_size
        device, count = steps.digits.device, POOL_BATCHES * batch_size
        self._lifetimes = torch.from_numpy(np.geomspace(*LIFETIMES, batch_size)).float().to(device)
        first = torch.full((count,), world.context_length, device=device)
        for name, part in steps.state_before(first, world)._asdict().items():
            self.register_buffer(name, part.contiguous())
        self.register_buffer("at_N", first)
        self.register_buffer("slips_N", torch.full_like(first, 2))
        self.register_buffer("skids_N2", torch.zeros_like(steps.shifts[first]))
        self._can_skid = _can_skid(world)
        self.register_buffer("priorities", 1.0 + (RARE - 1) * ((steps.rewards > 0) | steps.ends))
        self.register_buffer("usual", torch.ones(2, device=device))

    def forward(self, rng: np.random.Generator) -> Losses:
        world, steps, count = self._world, self._steps, self._batch_size
        networks, device = world.networks, self.at_N.device
        rows = slice(first := count * int(rng.integers(POOL_BATCHES)), first + count)
        at, anew, grafted, real = self._restart(rows, _uniform(rng, device, count, 7))
        state = State(
            *(
                part.where(anew.view(-1, *[1] * (part.ndim - 1)), self.get_buffer(name)[rows])
                for name, part in real._asdict().items()
            )
        )

        digits, shift = steps.digits[at].long(), steps.shifts[at]
        noise = _uniform(rng, device, count, world.fsq.levels, *digits.shape[1:])
        noise = -world.config.temperature * (-(noise + 1e-20).log()).log()
        frame = to_floats(steps.frames[at], contiguous=True)  # as the candidates are laid out
        truth = Truth(digits, frame, steps.rewards[at], steps.ends[at])
        outcome_weight: Tensor | float = OUTCOME_WEIGHTS[0]
        if networks.dynamics.compositor:  # a coin in another lane has not earned the truth's reward
            outcome_weight = OUTCOME_WEIGHTS[1] * same_things(state.frame_N3HW, real.frame_N3HW)
        camera_loss, skids = torch.zeros((), device=device), torch.zeros_like(shift)
        if self._can_skid and networks.dynamics.camera:
            shift = (shift - self.skids_N2[rows] * ~anew[:, None]).clamp(-(BINS // 2), BINS // 2)
            camera_loss = networks.dynamics.camera.loss(state, steps.actions[at], shift)
            skids = _draw_skids(_uniform(rng, device, 2, count, 2))
        state, prediction = dynamics.advance(
            networks.dynamics,
            networks.tokenizer,
            state,
            steps.actions[at],
            shift + skids,
            noise,
            truth,
        )
        state.shifts_NT2[:, -1] = steps.shifts[at]
        picture, outcome = dynamics.loss(networks.dynamics, prediction, truth, steps.digits[at - 1])
        level = ~skids.any(dim=1)
        loss_N = picture * level + outcome_weight * outcome

        with torch.no_grad():
            miss = state.values_NTDHW[:, -1] - world.fsq.values(digits)
            if networks.dynamics.painter:  # errors of the shifts add up, and show best in pixels
                miss = state.frame_N3HW - truth.frame_N3HW
            error = miss.square().mean(dim=(1, 2, 3))
            slips = torch.where(anew, grafted.long(), self.slips_N[rows])
            sound = (slips == 0) & level
            means = [
                (figure * mask).sum() / mask.sum().clamp(min=1)
                for figure, mask in ((loss_N, sound), (error, sound & anew))
            ]
            self.usual.lerp_(torch.stack(means), 0.05)
            priority = (loss_N / self.usual[0]).clamp(*PRIORITIES)
            self.priorities[at] = priority.where(sound, self.priorities[at])
            self.slips_N[rows] = (slips + 1) * (error > STRAYED * self.usual[1]) * level
            self.skids_N2[rows] = skids
            self.at_N[rows] = at + 1
            for name, part in state._asdict().items():
                self.get_buffer(name)[rows] = part
        return loss_N.mean() + camera_loss, {
            "error": means[1],
            "own_context": (~anew).float().mean(),
        }

    def _restart(self, rows: slice, uniform_N7: Tensor) -> tuple[Tensor, Tensor, Tensor, State]:
        """The step that each of these dreams takes, which of them start anew, which of those with
        a flaw, and the real contexts of the steps, with the flaws.
        """
        world, steps, networks = self._world, self._steps, self._world.networks
        at = self.at_N[rows] % len(steps.weights)
        # In a game with chance, a slip may be a sound dream that went another way. To be scored
        # against the truth would teach it to rub out what it has drawn.
        patience = 1 if networks.dynamics.futures else 2
        anew = (steps.weights[at] == 0) | (self.slips_N[rows] >= patience)
        anew = anew | (uniform_N7[:, 0] * self._lifetimes < 1)
        at = _draw((steps.weights * self.priorities).cumsum(0), uniform_N7[:, 1]).where(anew, at)
        # In a game never seen, what looks out of place may be the HUD.
        grafted = anew & (uniform_N7[:, 2] < GRAFTED * (not world.config.general))
        real = graft(steps.state_before(at, world), grafted, uniform_N7[:, 3:])
        if networks.dynamics.painter:
            clear = networks.dynamics.clear(real.frame_N3HW)
            real = wipe_overlay(real, grafted, clear, networks.tokenizer)
        return at, anew, grafted, real


def same_things(one_N3HW: Tensor, other_N3HW: Tensor) -> Tensor:
    """[N]: whether no patch shows another thing. A blurred or slightly shifted one is the same."""
    apart = F.avg_pool2d((one_N3HW - other_N3HW).square(), PATCH)
    return apart.mean(dim=1).amax(dim=(1, 2)) < UNLIKE


def _can_skid(world: World) -> bool:
    painter = world.networks.dynamics.painter
    return bool(painter and painter.glides)


def _draw_skids(uniform_2N2: Tensor) -> Tensor:
    chance, length = uniform_2N2
    return ((2 * length - 1) * SKID * QUARTERS * (chance < SKIDDED)).round().long()


def _shares(groups: Sequence[Transitions]) -> np.ndarray:
    totals = np.array([float(group.weights.sum().cpu()) + 1e-9 for group in groups])
    return totals / totals.sum()


def _uniform(rng: np.random.Generator, device: torch.device, *shape: int) -> Tensor:
    generator = torch.Generator(device if device.type == "cuda" else "cpu")
    return torch.rand(
        shape, generator=generator.manual_seed(int(rng.integers(2**62))), device=device
    )


def _draw(totals: Tensor, uniform_N: Tensor) -> Tensor:
    """Indices, each as likely as its weight. `totals` is the running sum of the weights."""
    found = torch.searchsorted(totals, uniform_N * totals[-1], right=True)
    return found.clamp(max=len(totals) - 1)
