"""A world's settings, as they stand in its config.json."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field, TypeAdapter, ValidationError

from models.actions import Code
from models.dynamics import DynamicsConfig
from models.motion import Lane
from models.tokenizer import PATCH, TokenizerConfig
from utils.errors import WorldletError, quoted

MAX_TOKEN_BITS = 53  # what a JSON number holds exactly
MAX_ACTIONS = 64
MIN_FRAME_SIDE, MAX_FRAME_SIDE = 16, 512
MAX_TEMPERATURE = 2
Side = Annotated[int, Field(ge=MIN_FRAME_SIDE, le=MAX_FRAME_SIDE, multiple_of=PATCH)]


@dataclass(frozen=True)
class Source:
    """Footage that a world was trained on."""

    name: str
    game: str | None = ""
    fingerprint: str | None = ""


@dataclass(frozen=True)
class WorldConfig:
    format_version: ClassVar[int] = 2

    actions: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_ACTIONS)]
    codes: tuple[Code, ...] | None = None  # each action's motion; None if they are recorded keys
    lane: Lane | None = None  # where those motions are measured, if the camera is still
    # None: it steps at whatever rate the footage is read.
    fps: Annotated[float, Field(ge=0.01, le=1000)] | None = None
    general: bool = False  # made for any game, and not for one
    # Those that it was trained on. The first is the default.
    frame_shapes: Annotated[tuple[tuple[Side, Side], ...], Field(min_length=1)] = ((64, 64),)
    temperature: Annotated[float, Field(ge=0, le=MAX_TEMPERATURE)] = 0.3
    tokenizer: TokenizerConfig = field(default_factory=TokenizerConfig)
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)
    starts: Annotated[int, Field(ge=0, le=64)] = 0  # real clips to begin a dream from
    trained_on: tuple[Source, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"format_version": self.format_version, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, data: Any) -> "WorldConfig":
        """Checks every value, so that no absurd size reaches an allocation."""
        try:
            config = TypeAdapter(cls).validate_json(json.dumps(data), strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            if first["type"] == "missing":
                raise WorldletError(f"its config lacks {name}.") from None
            complaint = first["msg"].removeprefix("Input ").lower()
            raise WorldletError(f"{name} is {quoted(first['input'])}: {complaint}.") from None
        check_token_bits(config.tokenizer)
        if config.codes is not None and len(config.codes) != len(config.actions):
            raise WorldletError(f"codes needs one entry for each of {len(config.actions)} actions.")
        if config.dynamics.camera and not config.dynamics.compositor:
            raise WorldletError("dynamics.camera needs dynamics.compositor.")
        if config.dynamics.painter and not config.dynamics.camera:
            raise WorldletError("dynamics.painter needs dynamics.camera.")
        return config


def check_token_bits(tokenizer: TokenizerConfig) -> None:
    if tokenizer.levels**tokenizer.digits > 2**MAX_TOKEN_BITS:
        raise WorldletError(f"tokenizer.digits and levels make over {MAX_TOKEN_BITS} bits a token.")


def check_temperature(value: Any) -> float:
    return check_number(value, "temperature", 0, MAX_TEMPERATURE)


def check_number(value: Any, name: str, low: float, high: float) -> float:
    if not isinstance(value, (int, float)) or math.isnan(value) or not low <= value <= high:
        raise WorldletError(f"{name} must be a number from {low} to {high}, not {quoted(value)}.")
    return value
