"""From footage and settings to the material to train on, and the world to start with."""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np
import torch

from datasets.footage import Footage, stride_for
from models.actions import Code, general_codes
from models.config import MAX_FRAME_SIDE, Source, WorldConfig
from models.memory import CONTEXT
from models.motion import VISIBLE, measure_motion
from models.tokenizer import PATCH, TokenizerConfig
from models.world import World
from training.codes import learn_codes
from training.heldout import knows_game
from training.material import SHORTEST_SHOT, Material
from training.settings import SMALLEST_SIZE, Settings
from utils.errors import WorldletError
from utils.resize import resize_frames

GENERAL_TOKENIZER = TokenizerConfig(digits=16, levels=8)
_GENERAL_SHAPES = ((64, 64), (128, 128))
_TIED_TO_ACTIONS = ("steering.head.0.", "key_reader.", "dynamics.condition.0.")
_STEPS_TO_LEARN_CODES = 2500


def gather_material(
    footages: Sequence[Footage], settings: Settings, start: World | None
) -> Material:
    """Refuses footage that is too short or too still, before any time is spent on it."""
    ratios = settings.ratios or (1.0,) * len(footages)
    if len(ratios) != len(footages):
        raise WorldletError(
            f"{len(footages)} footages need {len(footages)} ratios, not {len(ratios)}."
        )
    strides = [stride_for(footage.fps, settings.fps) for footage in footages]
    material = Material(
        footages, strides, ratios, settings.labels and not settings.general, seed=settings.seed
    )
    for source in range(len(footages)):
        _check(material, source)
    if all(map(material.has_keys, range(len(footages)))):
        return material
    if settings.general:
        codes = general_codes()
    elif start and start.config.codes and all(knows_game(start, footage) for footage in footages):
        codes = dict(zip(start.actions, start.config.codes, strict=True))  # keys keep their meaning
    else:
        codes = _learned_codes(material)
    return dataclasses.replace(material, codes=codes)


def first_world(material: Material, settings: Settings, start: World | None, name: str) -> World:
    """Seeded random weights, or those of `start` wherever they still mean the same."""
    footages = material.footages
    keys = [footage.action_names for n, footage in enumerate(footages) if material.has_keys(n)]
    sources = [Source(f.name, f.facts.game, f.facts.fingerprint) for f in footages]
    shapes = _GENERAL_SHAPES if settings.general else tuple(dict.fromkeys(map(_shape, footages)))
    config = dataclasses.replace(
        start.config if start else WorldConfig(()),
        actions=tuple(
            dict.fromkeys(action for names in (*keys, material.codes) for action in names)
        ),
        codes=None if keys else tuple(material.codes.values()),
        fps=None if settings.general else max(1, round(footages[0].fps)) / material.strides[0],
        frame_shapes=shapes,
        trained_on=tuple(dict.fromkeys([*sources, *(start.config.trained_on if start else ())])),
    )
    if settings.general and not start:
        config = dataclasses.replace(config, tokenizer=GENERAL_TOKENIZER)
    # What could not be read back is refused now, and not after the training.
    config = WorldConfig.from_json(config.to_json() | settings.dreaming)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        world = World(config, name=name)
    if start:
        kept = start.networks.state_dict()
        if (start.config.actions, start.config.codes) != (config.actions, config.codes):
            kept = {k: weight for k, weight in kept.items() if not k.startswith(_TIED_TO_ACTIONS)}
        world.networks.load_state_dict(kept, strict=False)
    return world


def _shape(footage: Footage) -> tuple[int, int]:
    """Its own, to the nearest patch."""
    if max(footage.shape[1:3]) > MAX_FRAME_SIDE:
        raise WorldletError(
            f"{footage.name} has frames of {footage.shape[2]}×{footage.shape[1]}, and a world's are"
            f" at most {MAX_FRAME_SIDE} a side. Give a smaller --size, such as 64."
        )
    height, width = (max(SMALLEST_SIZE, round(side / PATCH) * PATCH) for side in footage.shape[1:3])
    return height, width


def _check(material: Material, source: int) -> None:
    footage, stride = material.footages[source], material.strides[source]
    pieces, to_score = material.pieces(source), CONTEXT * stride + 1
    if len(footage) < 10 * to_score:
        raise WorldletError(
            f"{footage.name} is too short to train on: it has {len(footage)} frames, and needs "
            f"{10 * to_score} at the very least. A few minutes of play work well."
        )
    moves = any((np.ptp(footage[np.array(piece)], axis=0) > VISIBLE).any() for piece in pieces)
    if not moves and (pieces or footage.facts.frozen):
        raise WorldletError(f"{footage.name} has no motion: its picture stands still.")
    if not pieces or footage.longest_shot(footage.held_out) < to_score:
        raise WorldletError(
            f"{footage.name} has too many cuts: training needs {SHORTEST_SHOT * stride} frames in a"
            f" row, and scoring {to_score} in its last tenth."
        )


def _learned_codes(material: Material) -> dict[str, Code]:
    motions, steps = [], 0
    for source, piece in material.shots():
        if not material.has_keys(source) and steps < _STEPS_TO_LEARN_CODES:
            footage = material.footages[source]
            frames = resize_frames(footage[np.array(piece)], *_shape(footage))
            motions.append(measure_motion(frames))
            steps += len(motions[-1])
    codes = learn_codes(np.concatenate(motions))
    if len(codes) == 1:
        warnings.warn("Nothing in the footage moves one way, so no key will steer.", stacklevel=2)
    return codes
