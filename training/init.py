"""The world that a run begins with: seeded random weights, or a start's where they still apply."""

import dataclasses
import warnings

import numpy as np
import torch
from torch import nn

from models.actions import code_space
from models.config import Source, WorldConfig
from models.dynamics import DynamicsConfig
from models.tokenizer import TokenizerConfig
from models.world import World
from training.data import TrainingSet, frame_shape
from training.settings import GENERAL_TOKENIZER, SIZES, Settings
from utils.errors import WorldletError
from utils.frames import psnr, resize_frames

STARTS = 6
_OFTEN = 100  # episodes that ended, for a world to have learned how one begins
_GENERAL_SHAPES = ((64, 64), (128, 128))
_LOSSLESS = 42  # dB. Tokens as good as this leave nothing for kept pixels to refine.


def first_world(
    data: TrainingSet,
    settings: Settings,
    start: World | None,
    name: str,
    *,
    local_tokens: bool = True,
) -> World:
    """Of a format-1 start, only the tokenizer and the meaning of the actions apply."""
    footages, tokenizer = data.footages, _tokenizer(data, settings, start, local_tokens)
    keys = [footage.action_names for n, footage in enumerate(footages) if data.has_keys(n)]
    sources = [Source(f.name, f.facts.game, f.facts.fingerprint) for f in footages]
    config = WorldConfig(
        actions=tuple(dict.fromkeys(name for names in (*keys, data.codes) for name in names)),
        codes=None if keys else tuple(data.codes.values()),
        lane=data.lane,
        fps=None if settings.general else max(1, round(footages[0].fps)) / data.strides[0],
        general=settings.general,
        frame_shapes=(
            _GENERAL_SHAPES
            if settings.general
            else tuple(dict.fromkeys(map(frame_shape, footages)))
        ),
        temperature=WorldConfig.temperature
        if settings.temperature is None
        else settings.temperature,
        tokenizer=tokenizer,
        dynamics=_dynamics(data, settings, start, tokenizer.texture),
        starts=STARTS,
        trained_on=tuple(dict.fromkeys([*sources, *(start.config.trained_on if start else ())])),
    )
    # What could not be read back is refused now, and not after the training.
    world = seeded_world(WorldConfig.from_json(config.to_json()), settings.seed, name)
    if start:
        inherit(world, start)
    keep_starts(world, data)
    return world


def _tokenizer(
    data: TrainingSet, settings: Settings, start: World | None, local_tokens: bool
) -> TokenizerConfig:
    config = SIZES[settings.model or "small"].tokenizer
    if start:
        config = start.config.tokenizer
    elif settings.general:
        config = GENERAL_TOKENIZER
    elif local_tokens and (settings.painter or not data.camera):  # they stay put
        config = dataclasses.replace(config, encoder_kernel=1)
    return dataclasses.replace(config, texture=config.texture or settings.texture)


def _dynamics(
    data: TrainingSet, settings: Settings, start: World | None, texture: bool
) -> DynamicsConfig:
    size = SIZES[settings.model or "small"]
    config = size.dynamics
    if settings.painter:  # then it has less to learn, and the step no time to spare
        config = dataclasses.replace(config, blocks=config.blocks // 2)
    if start and start.format_version == WorldConfig.format_version and not settings.model:
        config = start.config.dynamics
    painter = config.painter or (size.painter if settings.painter else None)
    painter = painter if data.camera else None
    if settings.painter and not data.camera:
        raise WorldletError("The camera of this footage never moves, so it needs no --painter.")
    if painter and texture:
        raise WorldletError(
            "A world can have a painter or --texture, not both; --from keeps what its start has."
        )
    rewards, ends = data.possible_outcomes()
    # A made-up grain matches no real one pixel for pixel, and a compositor would dither between
    # the two. So every frame is drawn whole, and there are no pixels for a camera to move.
    return dataclasses.replace(
        config,
        context=data.context,
        futures=settings.futures or config.futures,
        camera=data.camera and not texture,
        compositor=not texture,
        hindsight=(config.hindsight or settings.general) and not texture,
        painter=painter,
        rewards=rewards,
        ends=ends and not settings.general,  # it cannot know what ends a game that it never saw
    )


def keep_starts(world: World, data: TrainingSet) -> None:
    """Fills the clips that a world on the CPU starts from."""
    count, length, height, width, _ = world.starts.shape
    if count:
        world.starts[:] = resize_frames(_clips(data, count, length, openings=True), height, width)


def seeded_world(config: WorldConfig, seed: int, name: str = "") -> World:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return World(config, name=name)


def needs_compositor(world: World, data: TrainingSet) -> bool:
    """Asked once the tokenizer is trained. Without one, every frame is drawn whole from digits,
    which leaves no stale pixel behind, and trains faster.
    """
    config = world.config.dynamics
    if config.camera or not config.compositor:
        return config.compositor
    frames = world.fit(_clips(data, 64, 1))
    return psnr(world.decode(world.encode(frames)), frames) < _LOSSLESS


def drop_compositor(world: World) -> None:
    dynamics = world.networks.dynamics
    dynamics.compositor, dynamics.config = (
        None,
        dataclasses.replace(dynamics.config, compositor=False, hindsight=False),
    )
    world.config = dataclasses.replace(world.config, dynamics=dynamics.config)


def inherit(world: World, start: World) -> None:
    """Each new action starts out meaning what the likest old one did."""
    new, old = world.networks, start.networks
    new.tokenizer.load_state_dict(old.tokenizer.state_dict())
    if new.key_reader and old.key_reader and world.actions == start.actions:
        new.key_reader.load_state_dict(old.key_reader.state_dict())
    if start.format_version != world.format_version:
        return
    if _sizes(start.config.dynamics) != _sizes(world.config.dynamics):
        warnings.warn(f"{start.name} has other sizes, so its dynamics is not kept.", stacklevel=2)
        return
    likest, parts = _likest_actions(world.config, start.config), dict(old.dynamics.named_modules())
    same_rewards = start.config.dynamics.rewards == world.config.dynamics.rewards
    same_futures = start.config.dynamics.futures == world.config.dynamics.futures
    same_clues = start.config.dynamics.hindsight == world.config.dynamics.hindsight
    for name, module in new.dynamics.named_modules():
        if name not in parts or (module is new.dynamics.outcome[-1] and not same_rewards):
            continue
        if name.startswith("futures") and not same_futures:
            continue
        if name == "compositor.from_clues" and not same_clues:
            continue
        for kind, weight in module.named_parameters(recurse=False):
            known = getattr(parts[name], kind).detach()
            weight.data.copy_(known[likest] if isinstance(module, nn.Embedding) else known)


def _likest_actions(new: WorldConfig, old: WorldConfig) -> list[int]:
    """By their motions, or else by their names, or else the first."""
    if old.codes and new.codes:
        new_places, old_places = (code_space(np.array(c.codes, float)) for c in (new, old))
        return np.square(new_places[:, None] - old_places).sum(axis=-1).argmin(axis=1).tolist()
    return [old.actions.index(name) if name in old.actions else 0 for name in new.actions]


def _sizes(config: DynamicsConfig) -> tuple[int, ...]:
    return config.context, config.width, config.coarse_width, config.blocks


def _clips(data: TrainingSet, count: int, length: int, *, openings: bool = False) -> np.ndarray:
    """From the training part of the first footage; `openings` begin a new game, if it has many."""
    footage, stride = data.footages[0], data.strides[0]
    places = footage.clip_starts(footage.training, (length - 1) * stride + 1, moving=True)
    if openings and footage.ends is not None:
        firsts = np.intersect1d(places, np.flatnonzero(footage.ends) + 1)
        places = firsts if len(firsts) >= _OFTEN else places
    chosen = np.random.default_rng([data.seed, 3]).choice(places, count)
    return footage[chosen[:, None] + np.arange(length) * stride]
