"""Writes checkpoints with random weights, in both of TinyWorlds' layouts."""

import dataclasses
import enum
import sys
import types
from unittest import mock

import torch

from models.readers.tinyworlds.parts import ActionEncoder, Dynamics, Tokenizer
from models.readers.tinyworlds.transformer import Sizes
from models.tokenizer import FSQ

PUBLISHED = {"side": 64, "sizes": Sizes(128, 8, 170, 4), "fsq": FSQ(6, 4), "action_digits": 4}
SMALL, SMALL_TOKENS = Sizes(24, 2, 16, 2), FSQ(3, 4)


def write_checkpoints(
    folder,
    *,
    layout="files",
    step=10,
    side=16,
    sizes=SMALL,
    fsq=SMALL_TOKENS,
    action_digits=2,
    clip=4,
    change=None,
):
    """`change(part, weights, config)` may spoil one before it is written."""
    torch.manual_seed(step)
    models = {
        "video_tokenizer": Tokenizer(sizes, 4, fsq),
        "latent_actions": ActionEncoder(sizes, 4, 12, action_digits),
        "dynamics": Dynamics(sizes._replace(condition=action_digits), fsq),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for part, model in models.items():
        config = {"frame_size": side, "patch_size": 4, "context_length": clip, "dataset": "SONIC"}
        config |= {"num_heads": sizes.heads, "num_bins": fsq.levels}
        weights = dict(model.state_dict())
        if change:
            change(part, weights, config)
        if layout == "files":
            torch.save(
                {"model": weights, "config": config}, folder / f"x_{part}_step_{step}_2025.pth"
            )
        else:
            _write_folder(folder / f"{part}_step_{step}", weights, config)
    return folder


def _write_folder(place, weights, config):
    """With a compiled, distributed run's prefixes, and the peer's own classes in its settings."""
    theirs = types.ModuleType("utils.config")
    theirs.DeviceType = enum.Enum("DeviceType", {"CUDA": "cuda"}, module=theirs.__name__, type=str)
    theirs.DistributedConfig = dataclasses.make_dataclass("DistributedConfig", ["use_ddp"])
    theirs.DistributedConfig.__module__ = theirs.__name__
    config |= {"device": theirs.DeviceType.CUDA, "distributed": theirs.DistributedConfig(True)}
    place.mkdir()
    torch.save(
        {f"module._orig_mod.{k}": w for k, w in weights.items()}, place / "model_state_dict.pt"
    )
    with mock.patch.dict(sys.modules, {theirs.__name__: theirs}):
        torch.save({"config": config}, place / "state.pt")
