"""Builds each of TinyWorlds' models from its checkpoint, and checks that they fit each other.

Where a weight's shape gives a size, the shape is trusted over the settings.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from models.config import MAX_ACTIONS, MAX_FRAME_SIDE, MAX_TOKEN_BITS
from models.readers.tinyworlds.checkpoints import PARTS, Checkpoint, read_checkpoint
from models.readers.tinyworlds.parts import ActionEncoder, Dynamics, Tokenizer
from models.readers.tinyworlds.transformer import Sizes
from models.tokenizer import FSQ
from utils.errors import WorldletError, whole_number

Model = TypeVar("Model", bound=nn.Module)
_LONGEST_CLIP = 64


class Parts(nn.Module):
    """A tokenizer is enough for reconstructions, so the other two may be None."""

    def __init__(self, paths: dict[str, Path]) -> None:
        super().__init__()
        self.missing = [part for part in PARTS if part not in paths]
        if PARTS[0] in self.missing:
            raise WorldletError(f"it has no {PARTS[0]} checkpoint.")
        first, actions, dynamics = (
            read_checkpoint(paths[part]) if part in paths else None for part in PARTS
        )
        assert first
        self.tokenizer = _loaded(_tokenizer, first)
        self.actions = actions and _loaded(_action_encoder, actions)
        self.dynamics = dynamics and _loaded(_dynamics, dynamics)
        self.game = str(first.settings.get("dataset") or "").lower()
        self.frame_size = _setting(first, "frame_size", 1, MAX_FRAME_SIDE)
        self.tokenizer_clip = _setting(first, "context_length", 1, _LONGEST_CLIP)
        self.action_clip, self.dynamics_clip = (
            _setting(part, "context_length", 2, _LONGEST_CLIP) if part else 2
            for part in (actions, dynamics)
        )
        for checkpoint in filter(None, (actions, dynamics)):
            _agree("frame size", self.frame_size, checkpoint.settings.get("frame_size"))
        for patch in (self.tokenizer.patch, self.actions.patch if self.actions else 1):
            _agree("frame size in whole patches", self.frame_size // patch * patch, self.frame_size)
        if dynamics and self.dynamics:
            _agree("patch size", self.tokenizer.patch, dynamics.settings.get("patch_size"))
            _agree("digits of a token", self.tokenizer.fsq.digits, self.dynamics.fsq.digits)
            _agree("levels of a digit", self.tokenizer.fsq.levels, self.dynamics.fsq.levels)
            if self.actions:
                counts = self.actions.fsq.vocabulary, self.dynamics.action_fsq.vocabulary
                _agree("number of actions", *counts)


def _agree(what: str, one: int, other: object) -> None:
    if other is not None and one != other:
        raise WorldletError(f"its parts do not fit each other: the {what} is {one} and {other}.")


def _tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    digits = len(checkpoint.weights["encoder.latent_head.1.weight"])
    fsq = FSQ(digits, _setting(checkpoint, "num_bins", 2, 2**16))
    if fsq.vocabulary > 2**MAX_TOKEN_BITS:
        raise WorldletError(f"its tokens have more than {MAX_TOKEN_BITS} bits.")
    return Tokenizer(_sizes(checkpoint, "encoder."), _patch(checkpoint), fsq)


def _action_encoder(checkpoint: Checkpoint) -> ActionEncoder:
    digits, head_width = checkpoint.weights["encoder.action_head.3.weight"].shape
    whole_number("the number of actions", 2**digits, 2, MAX_ACTIONS)
    return ActionEncoder(_sizes(checkpoint, "encoder."), _patch(checkpoint), head_width, digits)


def _dynamics(checkpoint: Checkpoint) -> Dynamics:
    weights = checkpoint.weights
    condition = weights["transformer.blocks.0.ffn.norm.to_gamma_beta.1.weight"].shape[1]
    whole_number("the number of actions", 2**condition, 2, MAX_ACTIONS)
    digits = weights["latent_embed.weight"].shape[1]
    fsq = FSQ(digits, round(len(weights["output_mlp.weight"]) ** (1 / digits)))
    return Dynamics(_sizes(checkpoint, "")._replace(condition=condition), fsq)


def _sizes(checkpoint: Checkpoint, prefix: str) -> Sizes:
    blocks = f"{prefix}transformer.blocks."
    hidden, width = checkpoint.weights[f"{blocks}0.ffn.w_v.weight"].shape
    count = sum(
        name.startswith(blocks) and name.endswith("w_v.weight") for name in checkpoint.weights
    )
    heads = _setting(checkpoint, "num_heads", 1, width)
    if width % heads:
        raise WorldletError(f"{checkpoint.name} cannot share {width} channels among {heads} heads.")
    return Sizes(width, heads, hidden, count)


def _patch(checkpoint: Checkpoint) -> int:
    return math.isqrt(checkpoint.weights["encoder.patch_embed.proj.weight"].shape[1] // 3)


def _setting(checkpoint: Checkpoint, key: str, low: int, high: int) -> int:
    return whole_number(f"{key} in {checkpoint.name}", checkpoint.settings.get(key), low, high)


def _loaded(build: Callable[[Checkpoint], Model], checkpoint: Checkpoint) -> Model:
    """Built as shapes only, so nothing is allocated but what the file holds."""
    with _naming(checkpoint):
        with torch.device("meta"):
            model = build(checkpoint)
        weights = {name: checkpoint.weights[name].float() for name in model.state_dict()}
    for name, expected in model.state_dict().items():
        if weights[name].shape != expected.shape or not weights[name].isfinite().all():
            raise WorldletError(
                f"the weight {name} of {checkpoint.name} has a wrong shape, or NaN."
            )
    model.load_state_dict(weights, assign=True)
    return model


@contextlib.contextmanager
def _naming(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except WorldletError:
        raise
    except KeyError as error:
        raise WorldletError(f"{checkpoint.name} lacks the weight {error}.") from None
    except (ValueError, IndexError, TypeError, ZeroDivisionError):
        raise WorldletError(f"{checkpoint.name} has weights of the wrong shape.") from None
