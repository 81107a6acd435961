"""Takes over a run that an earlier release left stopped, so that nothing it has learned is lost."""

import dataclasses
import shutil
from collections import Counter
from typing import NamedTuple

import numpy as np

from models import storage
from models.actions import DIRECTIONS, SPEEDS, Code, general_codes, nearest_code
from models.config import WorldConfig
from models.marker import Marker
from models.motion import measure_motion
from models.world import World
from training.actions import camera_moves
from training.checkpoint import Progress, read_model
from training.data import TrainingSet, find_actions, sample_shots
from training.distributed import Distributed
from training.folder import RunFolder
from training.init import first_world, keep_starts, with_tokenizer
from training.settings import Settings

_LATER_STAGES = ("actions", "painter", "dynamics")
_KEPT = "earlier-tokenizer"
_SELDOM = 0.03  # of the moves in one direction


class Takeover(NamedTuple):
    world: World
    finished: dict[str, Progress]  # the stages that are not to be trained again


def take_over(
    folder: RunFolder,
    ranks: Distributed,
    world: World,
    start: World | None,
    data: TrainingSet,
    settings: Settings,
) -> Takeover:
    """A run that got past its tokenizer is finished as it is, in its own format. Any other goes on
    from its tokenizer. `world` is what a new run would begin with.
    """
    names = [n for n in ("tokenizer", *_LATER_STAGES, _KEPT) if folder.checkpoint(n).exists()]
    if folder.is_of_earlier_release:
        # Without this key it was to be of format 1, of which only the tokenizer still applies.
        if ranks.share("began_as_format" in folder.state and bool({*names} & {*_LATER_STAGES})):
            read = ranks.share({name: read_model(folder.checkpoint(name)) for name in names})
            weights = {name: each[0] for name, each in read.items()}
            if start:
                weights.setdefault("tokenizer", start.networks.tokenizer.state_dict())
            world = _as_it_was(weights, world, start, data, settings, folder.state["asked"])
            stages = {name: each[1] for name, each in read.items()}
            return Takeover(world, {"dynamics": Progress()} | stages)
        _start_again(folder, ranks)
    kept = folder.checkpoint(_KEPT)
    if not (found := ranks.share(read_model(kept) if ranks.leads and kept.exists() else None)):
        return Takeover(world, {})
    config = storage.tokenizer_of_earlier_run(found[0], start, settings.general)
    return Takeover(
        with_tokenizer(world, config, found[0]), {"tokenizer": found[1]} if found[1].done else {}
    )


def _start_again(folder: RunFolder, ranks: Distributed) -> None:
    if ranks.leads:
        if folder.checkpoint("tokenizer").exists():
            folder.checkpoint("tokenizer").replace(folder.checkpoint(_KEPT))
        for stage in _LATER_STAGES:
            folder.checkpoint(stage).unlink(missing_ok=True)
        shutil.rmtree(folder.path / "tokens", ignore_errors=True)
    for key in ("seconds", "pieces"):  # the other stages get their time again
        folder.state.pop(key, None)
    folder.note(format=WorldConfig.format_version)


def _as_it_was(
    weights: dict[str, dict],
    new: World,
    start: World | None,
    data: TrainingSet,
    settings: Settings,
    asked: dict,
) -> World:
    if isinstance(data.lane, Marker):  # which that release did not look for
        data = find_actions(data, settings.steps_to_study, by_colour=False)
        new = first_world(data, settings, start, new.name)
    rewards, ends = data.possible_outcomes()
    config = dataclasses.replace(
        new.config,
        temperature=0.3 if asked.get("temperature") is None else asked["temperature"],
        dynamics=dataclasses.replace(
            new.config.dynamics, rewards=rewards, ends=ends and not settings.general
        ),
    )
    # In two minutes or less, a scrolling game kept the actions of `base-2`.
    general = start and start.format_version != 1 and start.config.general and not settings.general
    if general and data.codes and (settings.minutes or np.inf) <= 2:
        motions = list(map(measure_motion, shots := sample_shots(data, settings.steps_to_study)))
        if camera_moves(shots, motions):
            codes = fitted_codes(np.concatenate(motions))
            keys = [
                name
                for n, f in enumerate(data.footages)
                if data.has_keys(n)
                for name in f.action_names
            ]
            actions = tuple(dict.fromkeys([*keys, *codes]))
            config = dataclasses.replace(
                config, actions=actions, codes=None if keys else tuple(codes.values())
            )
    world = storage.world_of_earlier_run(weights, config, start)
    world.name = new.name
    keep_starts(world, data)
    return world


def fitted_codes(motions: np.ndarray) -> dict[str, Code]:
    """Where a game seldom had a plain arrow's speed, that arrow got the commonest one."""
    codes = general_codes()
    uses = Counter(np.array([*codes])[nearest_code(motions, tuple(codes.values()))].tolist())
    for direction in DIRECTIONS:
        names = [direction + suffix for suffix in SPEEDS]
        if uses[direction] < _SELDOM * sum(uses[name] for name in names):
            lead = names.index(max(names, key=uses.__getitem__)) - names.index(direction)
            speeds = dict(enumerate(map(codes.pop, names)))
            codes |= {name: speeds[n] for n, name in enumerate(names, lead) if n in speeds}
    return codes
