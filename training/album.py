"""Chooses the real footage that a world keeps: clips to start from, and pages of scenery."""

import dataclasses

import numpy as np
import torch
from torch import Tensor

from models.format1.album import MOST_PAGE_PIXELS, SMALLEST_FIELD, AlbumConfig
from models.format1.canvas import shift, uncovered
from models.format1.memory import CONTEXT
from models.motion import VISIBLE
from models.world import World
from training.material import Material
from utils.pixels import to_floats

STARTS = 6
_STEPS_PER_PAGE = 4  # nearer frames show the same scenery
_SAMPLED_PAIRS = 500
_LANE_PAGES = 512


def with_album(world: World, material: Material) -> World:
    """The same weights, with an album from the training part of the first footage."""
    footage, stride = material.footages[0], material.strides[0]
    rng = np.random.default_rng([material.seed, 3])
    places = footage.clip_starts(footage.training, (CONTEXT - 1) * stride + 1, moving=True)
    clips = rng.choice(places, STARTS)[:, None] + np.arange(CONTEXT) * stride
    config, (height, width) = AlbumConfig(starts=STARTS), world.config.frame_shapes[0]
    held, most = np.zeros((height, width)), MOST_PAGE_PIXELS // (height * width)
    count = int(np.clip(len(places) // (_STEPS_PER_PAGE * stride), 4, most))
    if world.config.lane and min(height, width) >= SMALLEST_FIELD:  # only to know its player by
        config = AlbumConfig(STARTS, min(count, _LANE_PAGES), (0, height, 0, width))
    elif world.fps and not world.config.lane:  # one game, whose camera may move
        pairs = world.fit(footage[rng.permutation(places)[:_SAMPLED_PAIRS][:, None] + [0, stride]])
        motions = np.concatenate([world.motions(pair) for pair in pairs])
        if field := _scrolling_field(pairs, motions):
            held = _held(pairs, motions)
            follows = bool(motions[motions[:, :2].any(axis=1), 2].mean() > 0.5)
            config = AlbumConfig(STARTS, count, field, follows and world.config.codes is None)
    kept = World(dataclasses.replace(world.config, album=config), name=world.name)
    weights = {k: w for k, w in world.networks.state_dict().items() if not k.startswith("album.")}
    kept.networks.load_state_dict(weights, strict=False)
    kept.networks.to(world.device)
    kept.networks.album.starts.copy_(torch.from_numpy(world.fit(footage[clips])))
    if config.pages:
        chosen = places[np.linspace(0, len(places) - 1, config.pages).astype(int)]
        tokens = kept.fsq.pack(kept.encode_digits(world.fit(footage[chosen])))
        kept.networks.album.fill_pages(tokens, held)
    return kept


def _held(pairs_N2HW3: np.ndarray, motions_N3: np.ndarray) -> np.ndarray:
    """[H, W]: of the camera's moves that tell, the share in which each pixel stayed put."""
    scrolled = motions_N3[:, 2] == 1
    before, after = to_floats(pairs_N2HW3[scrolled]).unbind(1)
    motions = torch.from_numpy(motions_N3[scrolled])
    keep_miss, move_miss = (
        (guess - after).abs().amax(dim=1, keepdim=True)
        for guess in (before, shift(before, motions))
    )
    stayed = (keep_miss < 0.06) & (move_miss > 0.2) & ~uncovered(motions, *before.shape[-2:])

    def share(evidence: Tensor) -> Tensor:
        return (evidence.sum(dim=0) + 0.5) / ((evidence | (keep_miss > 0.2)).sum(dim=0) + 1)

    # Plain ground beside the player seems to stay too, only because the player did not come.
    first = share(stayed)
    beside = shift(first.expand_as(stayed), motions) > first.clamp(min=0.5) + 0.05
    held = torch.where(first > 0.85, first, share(stayed & ~beside))
    seldom = stayed.float().mean(dim=0) < 0.12  # too little to go by, such as one wall's edge
    return torch.where(seldom, held.clamp(max=0.5), held)[0].numpy()


def _scrolling_field(
    pairs_N2HW3: np.ndarray, motions_N3: np.ndarray
) -> tuple[int, int, int, int] | None:
    """The picture without the bars at its edges that stay put. None if the camera does."""
    scrolled = pairs_N2HW3[motions_N3[:, 2] == 1]
    if len(scrolled) < 0.05 * len(pairs_N2HW3):
        return None
    changes = (np.ptp(scrolled, axis=1).max(axis=-1) > VISIBLE).mean(axis=0)
    rows, columns = (
        np.flatnonzero(lines > 0.12 * np.median(lines[lines >= np.median(lines)])).tolist()
        for lines in (changes.mean(axis=1), changes.mean(axis=0))
    )
    if not rows or min(rows[-1] - rows[0], columns[-1] - columns[0]) < SMALLEST_FIELD:
        return None
    return rows[0], rows[-1] + 1, columns[0], columns[-1] + 1
