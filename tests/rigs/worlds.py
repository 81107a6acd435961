"""Worlds for tests: narrow ones of format 2, and those that the first release shipped."""

from pathlib import Path

import torch

from models.config import WorldConfig
from models.dynamics import DynamicsConfig
from models.painter import PainterConfig
from models.tokenizer import TokenizerConfig
from training import settings
from training.init import seeded_world
from utils.files import ASSETS

NARROW = settings.Size(
    TokenizerConfig(width=16, encoder_blocks=1, decoder_blocks=1),
    DynamicsConfig(width=16, coarse_width=16, blocks=1, futures=2),
    PainterConfig(width=8, coarse_width=8, blocks=1, margin=10),
)
PARTS = {
    "plain": {},
    "compositor": {"compositor": True},
    "camera": {"compositor": True, "camera": True},
    "hindsight": {"compositor": True, "camera": True, "hindsight": True},
    "painter": {"compositor": True, "camera": True, "painter": NARROW.painter},
}


def narrow_small_models():
    settings.SIZES["small"] = NARROW


def random_world(kind="camera", shape=(32, 32)):
    """No weight is zero, so every part of the step has a say."""
    dynamics = DynamicsConfig(4, 16, 16, 1, 3, rewards=(0, 1, -0.5), ends=True, **PARTS[kind])
    config = WorldConfig(
        ("none", "left", "right"),
        fps=15,
        frame_shapes=(shape,),
        tokenizer=NARROW.tokenizer,
        dynamics=dynamics,
        starts=3,
    )
    world, generator = seeded_world(config, 0, kind), torch.Generator().manual_seed(0)
    for weight in world.networks.parameters():
        weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    if compositor := world.networks.dynamics.compositor:  # else one source wins every pixel
        compositor.from_clues.weight.data *= 0.2
    if painter := world.networks.dynamics.painter:
        painter.overlay[..., -8:, :], painter.tile[...] = 1, 7
    world.networks.starts.random_(generator=generator)
    world.networks.half().float()
    return world


def released_folder(name):
    """A shipped world that has been replaced moves to tests/released."""
    moved = Path(__file__).parents[1] / "released" / name
    return moved if moved.is_dir() else ASSETS / "worlds" / name
