"""Reads the checkpoints of a run that was to make a world of format 1 or 2.

Such a run wrote its config only at its end, so the sizes are read off the weights.
"""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from models.config import WorldConfig
from models.readers.format2.config import Format2Config, TokenizerConfig
from models.readers.format2.dynamics import DynamicsConfig
from models.readers.format2.painter import PainterConfig
from models.readers.format2.world import Format2World
from models.world import World

Weights = Mapping[str, Tensor]


def tokenizer_config(weights: Weights, start: World | None, general: bool) -> TokenizerConfig:
    width, digits = weights["decoder.0.weight"].shape[:2]
    levels = 6 if general else 4
    if start and start.config.tokenizer.digits == digits:  # or it has been replaced since
        levels = start.config.tokenizer.levels
    encoder, decoder = (_count(weights, rf"{side}coder\.\d+\.mix\.bias") for side in ("en", "de"))
    local = encoder and weights["encoder.1.spread.weight"].shape[-1] == 1
    return TokenizerConfig(digits, levels, width, encoder, decoder, 1 if local else 3)


def world_of(stages: Mapping[str, Weights], footages: WorldConfig, start: World | None) -> World:
    """`stages` has each checkpoint's weights. `footages` has all that follows from the footage."""
    actions, learned = stages.get("actions", {}), dict(stages.get("dynamics", {}))
    parts = ["dynamics.camera"] * ("0.focus" in actions) + ["key_reader"]
    weights = {f"{parts[int(name[0])]}{name[1:]}": value for name, value in actions.items()}
    weights |= {f"tokenizer.{name}": value for name, value in stages["tokenizer"].items()}
    weights |= {f"dynamics.painter.{name}": w for name, w in stages.get("painter", {}).items()}
    weights |= {f"dynamics.{name}": value for name, value in learned.items()}
    inherited = start.networks.state_dict() if isinstance(start, Format2World) else {}
    sized = weights if learned else inherited | weights

    dynamics = DynamicsConfig(
        context=footages.dynamics.context,
        camera="dynamics.camera.focus" in weights,
        compositor=not learned or "compositor.from_clues.bias" in learned,
        hindsight="dynamics.compositor.weigh.0.bias" in sized,
        futures=len(sized.get("dynamics.futures.offsets", [1])),
        painter=PainterConfig(*_sizes(weights, "dynamics.painter"))
        if "painter" in stages
        else None,
        rewards=footages.dynamics.rewards,
        ends=footages.dynamics.ends,
    )
    if "dynamics.stem.bias" in sized:
        sizes = zip(("width", "coarse_width", "blocks"), _sizes(sized, "dynamics"), strict=True)
        dynamics = dataclasses.replace(dynamics, **dict(sizes))  # type: ignore[arg-type]
    fields: dict[str, Any] = vars(footages) | {
        "tokenizer": tokenizer_config(stages["tokenizer"], start, footages.general),
        "dynamics": dynamics,
        "trained_on": tuple(dataclasses.replace(s, trace_frames=0) for s in footages.trained_on),
    }
    world = Format2World(Format2Config(**fields))
    state = world.networks.state_dict()
    state |= {k: w for k, w in inherited.items() if k in state and state[k].shape == w.shape}
    world.networks.load_state_dict(state | weights)
    world.networks.half().float()
    return world


def _sizes(weights: Weights, network: str) -> tuple[int, int, int]:
    """The widths and the blocks of a U-Net."""
    widths = (len(weights[f"{network}.{layer}.bias"]) for layer in ("stem", "down.0"))
    return next(widths), next(widths), _count(weights, rf"{network}\.bottom\.\d+\.mix\.bias")


def _count(weights: Weights, pattern: str) -> int:
    return sum(bool(re.fullmatch(pattern, name)) for name in weights)
