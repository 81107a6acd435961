"""The config.json of format 2, with the defaults that it had."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from models import config, tokenizer
from models.motion import Lane
from models.readers.format2.dynamics import DynamicsConfig
from utils.errors import WorldletError


@dataclass(frozen=True)
class TokenizerConfig(tokenizer.TokenizerConfig):
    digits: Annotated[int, Field(ge=1, le=53)] = 8
    levels: Annotated[int, Field(ge=2, le=64)] = 4
    width: tokenizer.Width = 64
    encoder_blocks: tokenizer.Depth = 2
    decoder_blocks: tokenizer.Depth = 4
    encoder_kernel: Literal[1, 3] = 3
    texture: bool = False  # only its training differed

    @property
    def wide(self) -> bool:
        """Whether its tokens have the bits for any game, and not just for one."""
        return bool(self.levels**self.digits > 2**32)


@dataclass(frozen=True)
class Format2Config(config.WorldConfig):
    format_version: ClassVar[int] = 2

    lane: Lane | None = None
    temperature: config.Temperature = 0.3
    tokenizer: TokenizerConfig = field(default_factory=TokenizerConfig)
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)  # type: ignore[assignment]

    def to_json(self) -> dict[str, Any]:
        data = super().to_json()
        del data["training_steps"]
        for source in data["trained_on"]:
            del source["trace_frames"], source["trace_seconds"]
        return data

    def check(self) -> None:
        super().check()
        if self.dynamics.camera and not self.dynamics.compositor:
            raise WorldletError("dynamics.camera needs dynamics.compositor.")
        if self.dynamics.painter and not self.dynamics.camera:
            raise WorldletError("dynamics.painter needs dynamics.camera.")
