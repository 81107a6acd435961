"""The world that a run begins with: seeded random weights, or a start's where they still apply."""

import dataclasses
import warnings

import numpy as np
import torch

from datasets.footage import Footage
from models.actions import code_space
from models.config import Source, WorldConfig
from models.tokenizer import TokenizerConfig
from models.world import World
from training.data import TrainingSet, frame_shape
from training.settings import SIZES, Settings
from utils import trace
from utils.frames import resize_frames

STARTS = 6
_OFTEN = 100  # episodes that ended, for a world to have learned how one begins
_GENERAL_SHAPES = ((64, 64), (128, 128))
_GENERAL_TEMPERATURE = 0.5  # it cannot know what chance brings in a game that it never saw


def first_world(data: TrainingSet, settings: Settings, start: World | None, name: str) -> World:
    """Of a start in an earlier format, only the tokenizer and the meaning of the actions apply."""
    footages, size = data.footages, SIZES[settings.model or "small"]
    keys = [footage.action_names for n, footage in enumerate(footages) if data.has_keys(n)]
    traces = dict(map(_traced, footages)) | dict(start.traces() if start else ())
    alike = start if start and start.format_version == WorldConfig.format_version else None
    rewards, ends = ((0.0,), False) if settings.general else data.possible_outcomes()
    temperature = (alike.config if alike and not alike.config.general else WorldConfig).temperature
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
        temperature=_GENERAL_TEMPERATURE if settings.general else temperature,
        tokenizer=start.config.tokenizer if start else size.tokenizer,
        dynamics=dataclasses.replace(
            alike.config.dynamics if alike and not settings.model else size.dynamics,
            trunk=settings.trunk or (alike.config.dynamics if alike else size.dynamics).trunk,
            context=data.context,
            rewards=rewards,
            ends=ends,
        ),
        starts=STARTS,
        trained_on=tuple(traces),
    )
    # What could not be read back is refused now, and not after the training.
    world = seeded_world(WorldConfig.from_json(config.to_json()), settings.seed, name)
    world.networks.traces.copy_(torch.from_numpy(np.concatenate([*traces.values()])))
    if start:
        inherit(world, start)
    keep_starts(world, data)
    return world


def with_tokenizer(
    world: World, config: TokenizerConfig, weights: dict[str, torch.Tensor]
) -> World:
    """An untrained world like this one, but for a trained tokenizer."""
    described = dataclasses.replace(world.config, tokenizer=config).to_json()
    other = seeded_world(WorldConfig.from_json(described), 0, world.name)
    other.networks.load_state_dict(dict(world.networks.named_buffers()), strict=False)
    other.networks.tokenizer.load_state_dict(weights)
    return other


def keep_starts(world: World, data: TrainingSet) -> None:
    """Fills the clips that a world on the CPU starts from: from the first footage's training part,
    and at the start of a game if it has many.
    """
    count, length, height, width, _ = world.starts.shape
    footage, stride = data.footages[0], data.strides[0]
    places = footage.clip_starts(footage.training, (length - 1) * stride + 1, moving=True)
    if footage.ends is not None:
        firsts = np.intersect1d(places, np.flatnonzero(footage.ends) + 1)
        places = firsts if len(firsts) >= _OFTEN else places
    if count:
        chosen = np.random.default_rng([data.seed, 3]).choice(places, count)
        clips = footage[chosen[:, None] + np.arange(length) * stride]
        world.starts[:] = resize_frames(clips, height, width)


def seeded_world(config: WorldConfig, seed: int, name: str = "") -> World:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return World(config, name=name)


def inherit(world: World, start: World) -> None:
    """Each new action starts out meaning what the likest old one did."""
    new, old = world.networks, start.networks
    new.tokenizer.load_state_dict(old.tokenizer.state_dict())
    if new.key_reader and old.key_reader and world.actions == start.actions:
        new.key_reader.load_state_dict(old.key_reader.state_dict())
    if start.format_version != world.format_version or world.config.general:
        return  # `retrain base` takes only the tokenizer of the one before
    ours, theirs = world.config.dynamics, start.config.dynamics
    if dataclasses.replace(theirs, rewards=ours.rewards, ends=ours.ends) != ours:
        warnings.warn(
            f"{start.name} has another network, so its dynamics is not kept.", stacklevel=2
        )
        return
    weights = old.dynamics.state_dict()
    by_action = weights["from_actions.weight"].unflatten(1, (ours.context, -1))
    likest = _likest_actions(world.config, start.config)
    weights["from_actions.weight"] = by_action[..., likest].flatten(1)
    for name in ("outcome.head.weight", "outcome.head.bias"):
        known, weights[name] = weights[name], new.dynamics.state_dict()[name].clone()
        weights[name][0] = known[0]  # the end
        for number, reward in enumerate(ours.rewards[1:], 1):
            if reward in theirs.rewards[1:]:
                weights[name][number] = known[theirs.rewards.index(reward)]
    new.dynamics.load_state_dict(weights)
    count_steps(world, start.config.training_steps)


def count_steps(world: World, steps: int) -> None:
    total = world.config.training_steps + steps
    world.config = dataclasses.replace(world.config, training_steps=total)


def _likest_actions(new: WorldConfig, old: WorldConfig) -> list[int]:
    """By their motions, or else by their names, or else the first."""
    if old.codes and new.codes:
        new_places, old_places = (code_space(np.array(c.codes, float)) for c in (new, old))
        return np.square(new_places[:, None] - old_places).sum(axis=-1).argmin(axis=1).tolist()
    return [old.actions.index(name) if name in old.actions else 0 for name in new.actions]


def _traced(footage: Footage) -> tuple[Source, np.ndarray]:
    apart = -(-len(footage.training) // trace.MOST_FRAMES)
    found = trace.trace_of(footage[index] for index in footage.training[::apart])
    facts = footage.facts
    source = Source(footage.name, facts.game, facts.fingerprint, len(found), apart / footage.fps)
    return source, found.astype(np.float16).astype(np.float32)
