"""What each model of a world trains on."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from datasets.sampler import BucketSampler
from datasets.tokens import TokenFolder
from datasets.windows import Windows, collate
from models.actions import nearest_code
from models.format1.memory import CONTEXT, HISTORY
from models.world import World
from training.augment import disguise, graft, patchwork, press_in_vain
from training.distributed import Team
from training.loop import Batch, Losses, Stage
from training.material import UNROLL, Material
from utils.pixels import to_floats

_CROP = 64  # the tokenizer is convolutional, so parts of a large frame teach it as much
_GPU_BATCH_FACTOR = 8


def tokenizer_stage(world: World, material: Material, team: Team) -> Stage:
    tokenizer, patch = world.networks.tokenizer, world.patch_size
    chances = np.divide(material.ratios, sum(material.ratios))
    side = min(_CROP, *itertools.chain(*world.config.frame_shapes))
    moving = [footage.shots(footage.training, moving=True) for footage in material.footages]
    ends = [np.cumsum([len(shot) for shot in shots]) for shots in moving]

    def crop(source: int, rng: np.random.Generator) -> np.ndarray:
        place = rng.integers(ends[source][-1])
        number = np.searchsorted(ends[source], place, "right")
        frame = world.fit(
            material.footages[source][moving[source][number][place - ends[source][number]]]
        )
        top, left = (rng.integers((full - side) // patch + 1) * patch for full in frame.shape[:2])
        return frame[top : top + side, left : left + side]

    def batches(start: int) -> Iterator[Batch]:
        for step in itertools.count(start):
            rng = np.random.default_rng([material.seed, step, team.rank, 0])
            sources = rng.choice(len(chances), _batch_size(16, team), p=chances)
            frames = np.stack([crop(source, rng) for source in sources])
            if world.config.tokenizer.wide:  # such tokens can learn colours by heart
                frames = (patchwork if world.fps else disguise)(frames, rng)
            yield {"frames": torch.from_numpy(frames)}

    def loss(batch: Batch, _: np.random.Generator) -> Losses:
        return tokenizer.loss(to_floats(batch["frames"]))

    return Stage("tokenizer", tokenizer, loss, batches)


def actions_stage(
    world: World, material: Material, team: Team, folders: Sequence[TokenFolder]
) -> Stage:
    """The steering, and the key reader if there is one. Both are small and read no pixels."""
    steering, reader = world.networks.steering, world.networks.key_reader

    def loss(batch: Batch, _: np.random.Generator) -> Losses:
        def recent(array_NT: Tensor, count: int) -> Tensor:
            """For each target frame, the `count` entries that end at it."""
            return array_NT.unfold(1, count, 1)[:, -UNROLL:].movedim(-1, 2).flatten(0, 1)

        pair = world.fsq.values(recent(batch["digits"], 2))
        motions, actions = (recent(batch[name], HISTORY + 1) for name in ("motions", "actions"))
        total, logs = steering.loss(pair[:, 0], motions, actions)
        if reader is not None:
            key_loss, key_logs = reader.loss(pair, recent(batch["seen_motions"], 2), actions[:, -1])
            total, logs = total + key_loss, logs | key_logs
        return total, logs

    model = nn.ModuleList([steering] if reader is None else [steering, reader])
    batches = functools.partial(clip_batches, world, material, team, folders, size=20, pixels=False)
    return Stage("actions", model, loss, batches)


def dynamics_stage(
    world: World, material: Material, team: Team, folders: Sequence[TokenFolder]
) -> Stage:
    dynamics, tokenizer = world.networks.dynamics, world.networks.tokenizer

    def loss(batch: Batch, rng: np.random.Generator) -> Losses:
        frames, digits = batch["frames"], batch["digits"]
        if world.fps:  # in a game never seen, what looks out of place may be the HUD
            frames, digits = graft(frames, digits, rng)
        clips = to_floats(frames), digits, batch["motions"], batch["actions"]
        return dynamics.loss(tokenizer, *clips, rng, world.config.copy_bias)

    batches = functools.partial(clip_batches, world, material, team, folders, size=8, pixels=True)
    return Stage("dynamics", dynamics, loss, batches)


def clip_batches(
    world: World,
    material: Material,
    team: Team,
    folders: Sequence[TokenFolder],
    start: int,
    *,
    size: int,
    pixels: bool,
) -> Iterator[Batch]:
    """Clips of CONTEXT + UNROLL frames, with the motions and actions between them."""
    windows = Windows(folders, length=UNROLL, history=CONTEXT, pad=False, seed=material.seed)
    sampler = BucketSampler(
        windows.shapes,
        windows.sources,
        _batch_size(size, team),
        ratios=material.ratios,
        rank=team.rank,
        world_size=team.size,
        seed=material.seed,
    )
    names = [
        f.action_names if material.has_keys(n) else material.codes
        for n, f in enumerate(material.footages)
    ]
    tables = [np.array([world.actions.index(name) for name in each]) for each in names]
    for keys in sampler.forever(start):
        samples = collate([windows[key] for key in keys])
        history, target, sources = samples["history"], samples["target"], samples["source"]
        clips = {name: torch.cat([history[name], target[name]], dim=1) for name in target}
        motions, pressed = clips["motions"][:, 1:], clips["keys"][:, 1:].numpy()
        coded = (
            nearest_code(motions.numpy(), tuple(material.codes.values()))
            if material.codes
            else pressed
        )
        actions = [
            tables[s][(pressed if material.has_keys(s) else coded)[n]]
            for n, s in enumerate(sources)
        ]
        if world.config.lane and world.config.codes:
            rng = np.random.default_rng([material.seed, *keys[0], 5])
            actions = [press_in_vain(each, len(world.actions), rng) for each in actions]
        batch = {
            "digits": clips["digits"],
            "motions": motions,
            "seen_motions": clips["seen_motions"][:, 1:],
            "actions": torch.from_numpy(np.stack(actions)),
            "frame_indices": clips["frame_indices"],
        }
        if pixels:  # for choosing between keeping, moving and drawing each one
            places = zip(sources, clips["frame_indices"].numpy(), strict=True)
            frames = [world.fit(material.footages[source][indices]) for source, indices in places]
            batch["frames"] = torch.from_numpy(np.stack(frames))
        yield batch


def _batch_size(on_cpu: int, team: Team) -> int:
    return on_cpu * (_GPU_BATCH_FACTOR if team.device.type == "cuda" else 1)
