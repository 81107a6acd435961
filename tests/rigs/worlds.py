"""Worlds for tests: narrow ones, and those that earlier releases stored."""

from pathlib import Path

import torch

from models.config import WorldConfig
from models.dynamics import DynamicsConfig
from models.tokenizer import TokenizerConfig
from training import settings
from training.init import seeded_world
from utils.files import ASSETS
from workflows import train

RELEASED = Path(__file__).parents[1] / "released"
NARROW = settings.Size(
    TokenizerConfig(width=16, encoder_blocks=1, decoder_blocks=1),
    DynamicsConfig(width=16, coarse_width=16, blocks=1),
)


def narrow_small_models():
    settings.SIZES["small"], train.USUAL_START = NARROW, None


def random_world(shape=(32, 32), rewards=(0, 1, -0.5)):
    """No weight is zero, so every part of the step has a say."""
    config = WorldConfig(
        ("none", "left", "right"),
        fps=15,
        frame_shapes=(shape,),
        tokenizer=NARROW.tokenizer,
        dynamics=DynamicsConfig(4, 16, 16, 1, rewards=rewards, ends=True),
        starts=3,
    )
    world, generator = seeded_world(config, 0, "random"), torch.Generator().manual_seed(0)
    for weight in world.networks.parameters():
        weight.data += 0.03 * torch.randn(weight.shape, generator=generator)
    world.networks.starts.random_(generator=generator)
    world.networks.half().float()
    return world


def released_folder(name, version=1):
    """A shipped world that has been replaced moves to tests/released."""
    moved = (RELEASED if version == 1 else RELEASED / f"format{version}") / name
    return moved if moved.is_dir() else ASSETS / "worlds" / name
