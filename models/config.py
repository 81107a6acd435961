"""A world's settings, as they stand in its config.json."""

import dataclasses
import difflib
import json
import math
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field, TypeAdapter, ValidationError

from models.actions import Code
from models.dynamics import TRUNKS, DynamicsConfig
from models.marker import Marker
from models.motion import Lane
from models.tokenizer import PATCH, TokenizerConfig
from utils.errors import WorldletError, quoted
from utils.trace import MOST_FRAMES

MAX_TOKEN_BITS = 53  # what a JSON number holds exactly
MAX_ACTIONS = 64
MIN_FRAME_SIDE, MAX_FRAME_SIDE = 16, 512
MAX_TEMPERATURE = 2
Side = Annotated[int, Field(ge=MIN_FRAME_SIDE, le=MAX_FRAME_SIDE, multiple_of=PATCH)]
Temperature = Annotated[float, Field(ge=0, le=MAX_TEMPERATURE)]


@dataclass(frozen=True)
class Source:
    """Footage that a world was trained on."""

    name: str
    game: str | None = ""
    fingerprint: str | None = ""
    # Of its trace, which is stored with the weights: how many entries, and how far apart.
    trace_frames: Annotated[int, Field(ge=0, le=MOST_FRAMES)] = 0
    trace_seconds: Annotated[float, Field(gt=0, le=1e6)] = 1.0


@dataclass(frozen=True)
class WorldConfig:
    format_version: ClassVar[int] = 3

    actions: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_ACTIONS)]
    codes: tuple[Code, ...] | None = None  # each action's motion; None if they are recorded keys
    lane: Lane | Marker | None = None  # how the player is followed, if the camera does not
    # None: it steps at whatever rate the footage is read.
    fps: Annotated[float, Field(ge=0.01, le=1000)] | None = None
    general: bool = False  # made for any game, and not for one
    # Those that it was trained on. The first is the default.
    frame_shapes: Annotated[tuple[tuple[Side, Side], ...], Field(min_length=1)] = ((64, 64),)
    temperature: Temperature = 1.0
    tokenizer: TokenizerConfig = field(default_factory=TokenizerConfig)
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)
    starts: Annotated[int, Field(ge=0, le=64)] = 0  # real clips to begin a dream from
    trained_on: tuple[Source, ...] = ()  # its own footages, and then its start's
    training_steps: Annotated[int, Field(ge=0)] = 0  # of the dynamics, its start's included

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
        config.check()
        return config

    def check(self) -> None:
        """What no single field can tell."""
        check_token_bits(self.tokenizer)
        if self.codes is not None and len(self.codes) != len(self.actions):
            raise WorldletError(f"codes needs one entry for each of {len(self.actions)} actions.")


def check_spelling(given: dict[str, Any], understood: dict[str, Any]) -> None:
    """A key that is nearly a missing one would leave that at its default in silence."""
    for key, value in given.items():
        if key in understood:
            if isinstance(value, dict) and isinstance(understood[key], dict):
                check_spelling(value, understood[key])
        elif meant := difflib.get_close_matches(key.lower(), understood.keys() - given, 1, 0.8):
            raise WorldletError(f"its config has {quoted(key)}. Is that meant to be {meant[0]}?")


def check_trunk(name: str) -> None:
    if name not in TRUNKS:
        raise WorldletError(
            f"The trunk {quoted(name)} is not in models/dynamics.py, which has {', '.join(TRUNKS)}."
        )


def check_token_bits(tokenizer: TokenizerConfig) -> None:
    if tokenizer.levels**tokenizer.digits > 2**MAX_TOKEN_BITS:
        raise WorldletError(f"tokenizer.digits and levels make over {MAX_TOKEN_BITS} bits a token.")


def check_temperature(value: Any) -> float:
    return check_number(value, "temperature", 0, MAX_TEMPERATURE)


def check_number(value: Any, name: str, low: float, high: float) -> float:
    if not isinstance(value, (int, float)) or math.isnan(value) or not low <= value <= high:
        raise WorldletError(f"{name} must be a number from {low} to {high}, not {quoted(value)}.")
    return value
