"""From footage and settings to the material to train on, and the world to start with."""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from datasets.footage import Footage, stride_for
from evaluation.heldout import knows_game
from models.actions import code_space, general_codes
from models.format1.album import AlbumConfig
from models.format1.config import MAX_FRAME_SIDE, Source, WorldConfig
from models.format1.memory import CONTEXT, HISTORY
from models.motion import VISIBLE, measure_motion
from models.tokenizer import PATCH, TokenizerConfig
from models.world import World
from training.codes import learn_codes
from training.lanes import find_lane
from training.material import SHORTEST_SHOT, Material
from training.settings import SMALLEST_SIZE, Settings
from training.tiles import find_tiles
from utils.errors import WorldletError
from utils.resize import resize_frames

GENERAL_TOKENIZER = TokenizerConfig(digits=16, levels=8)
_GENERAL_SHAPES = ((64, 64), (128, 128))
_SHOTS_TO_FIND_A_LANE = 8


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
    if settings.general:
        return dataclasses.replace(material, codes=general_codes())
    labelled = all(map(material.has_keys, range(len(footages))))
    known = start and start.config.fps and all(knows_game(start, each) for each in footages)
    if start and known and start.config.codes and not labelled:  # keys keep their meaning
        codes = dict(zip(start.actions, start.config.codes, strict=True))
        return dataclasses.replace(material, codes=codes, lane=start.config.lane)
    found = study_motion(material, settings.steps_to_study)
    if start and known:
        found = dataclasses.replace(found, lane=start.config.lane)
    if labelled:
        return dataclasses.replace(found, codes={})
    if len(found.codes) == 1:
        warnings.warn("Nothing in the footage moves one way, so no key will steer.", stacklevel=2)
    return found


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
        lane=material.lane,
        album=AlbumConfig(),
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
        kept = start.networks.state_dict()  # its album finds no place here: one is made afterwards
        if (start.config.actions, start.config.codes) != (config.actions, config.codes):
            kept = _for_other_actions(kept, start.config, config)
        world.networks.load_state_dict(kept, strict=False)
    return world


def _for_other_actions(
    weights: dict[str, Tensor], old: WorldConfig, new: WorldConfig
) -> dict[str, Tensor]:
    """Each new action starts out meaning what the likest old one did; a key, what the first did."""
    likest = np.zeros(len(new.actions), int)
    if old.codes and new.codes:
        new_places, old_places = (code_space(np.array(c.codes, float)) for c in (new, old))
        likest = np.square(new_places[:, None] - old_places).sum(axis=-1).argmin(axis=1)

    def remapped(weight: Tensor, first: int, steps: int) -> Tensor:
        """Its inputs from `first` on are the one-hot actions of so many steps."""
        count = len(old.actions)
        columns = (first + count * np.arange(steps)[:, None] + likest).ravel()
        return weight[:, np.r_[:first, columns, first + steps * count : weight.shape[1]]]

    kept = {name: w for name, w in weights.items() if not name.startswith("key_reader.")}
    steering, dynamics = "steering.head.0.weight", "dynamics.condition.0.weight"
    kept[steering] = remapped(
        kept[steering], kept[steering].shape[1] - CONTEXT * len(old.actions), CONTEXT
    )
    kept[dynamics] = remapped(kept[dynamics], 0, HISTORY)
    return kept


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


def study_motion(material: Material, steps: int) -> Material:
    """With what about `steps` steps tell of how the game is played. The codes use no keys."""
    shots: list[np.ndarray] = []
    keys = []
    for source, piece in material.shots():
        if sum(map(len, shots)) >= steps:
            break
        footage = material.footages[source]
        shots.append(resize_frames(footage[np.array(piece)], *_shape(footage)))
        if footage.actions is not None:
            keys.append(footage.actions[np.array(piece[:-1])])
    motions, lane, tiles = [measure_motion(shot) for shot in shots], None, None
    if len(material.footages) == 1:  # several may be several games
        lane = find_lane(shots[:_SHOTS_TO_FIND_A_LANE], motions[:_SHOTS_TO_FIND_A_LANE])
        if material.has_keys(0) and not lane:
            tiles = find_tiles(shots, keys, motions, len(footage.action_names))
    codes = learn_codes(np.concatenate(list(map(lane.measure, shots)) if lane else motions))
    return dataclasses.replace(material, codes=codes, lane=lane, tiles=tiles)
