"""A world's settings, as they stand in its config.json."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

from models.actions import Code
from models.dynamics import DynamicsConfig
from models.tokenizer import PATCH, TokenizerConfig
from utils.errors import WorldletError, quoted, whole_number

FORMAT_VERSION = 1
MAX_TOKEN_BITS = 53  # what a JSON number holds exactly
MAX_ACTIONS = 64
MAX_FRAME_SIDE = 512
MAX_TEMPERATURE = 2
_RANGES = {"digits": (1, 53), "levels": (2, 64), "width": (4, 1024)}
_BLOCKS = (0, 64)


@dataclass(frozen=True)
class Source:
    """Footage that a world was trained on."""

    name: str
    game: str = ""
    fingerprint: str = ""


@dataclass(frozen=True)
class WorldConfig:
    actions: tuple[str, ...]
    codes: tuple[Code, ...] | None = None  # each action's motion; None if they are recorded keys
    fps: float | None = None  # None: steps at whatever rate the footage is read
    frame_shapes: tuple[tuple[int, int], ...] = ((64, 64),)  # trained on; the first is the default
    temperature: float = 0.5
    # Above 0, pixels are kept or moved where drawing is only a little better.
    copy_bias: float = 0.0
    tokenizer: TokenizerConfig = field(default_factory=TokenizerConfig)
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)
    trained_on: tuple[Source, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, data: Any) -> "WorldConfig":
        """Checks every value, so that no absurd size reaches an allocation."""
        try:
            version = whole_number("format_version", data["format_version"], 1)
            if version > FORMAT_VERSION:
                raise WorldletError(
                    f"it has format version {version}, and this worldlet reads up to "
                    f"{FORMAT_VERSION}. Upgrade worldlet."
                )
            return cls._parse(data)
        except WorldletError:
            raise
        except KeyError as error:
            raise WorldletError(f"its config lacks {error}.") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise WorldletError(f"its config is malformed: {error}.") from None

    @classmethod
    def _parse(cls, data: dict[str, Any]) -> "WorldConfig":
        actions = tuple(map(str, data["actions"]))
        whole_number("the number of actions", len(actions), 1, MAX_ACTIONS)
        codes = None
        if data["codes"] is not None:
            codes = tuple((_real(x), _real(y), _real(camera)) for x, y, camera in data["codes"])
            whole_number("the number of codes", len(codes), len(actions), len(actions))
        shapes = tuple((_side(height), _side(width)) for height, width in data["frame_shapes"])
        whole_number("the number of frame shapes", len(shapes), 1)
        tokenizer = TokenizerConfig(**_sizes(data["tokenizer"]))
        if tokenizer.levels**tokenizer.digits > 2**MAX_TOKEN_BITS:
            raise WorldletError(f"its tokens have more than {MAX_TOKEN_BITS} bits.")
        return cls(
            actions=actions,
            codes=codes,
            fps=None if data["fps"] is None else _real(data["fps"], "fps", 0.01, 1000),
            frame_shapes=shapes,
            temperature=check_temperature(data["temperature"]),
            copy_bias=_real(data["copy_bias"], "copy_bias"),
            tokenizer=tokenizer,
            dynamics=DynamicsConfig(**_sizes(data["dynamics"])),
            trained_on=tuple(
                Source(**{key: str(value) for key, value in source.items()})
                for source in data["trained_on"]
            ),
        )


def check_temperature(value: Any) -> float:
    return _real(value, "temperature", 0, MAX_TEMPERATURE)


def _real(value: Any, name: str = "a code", low: float = -100, high: float = 100) -> float:
    if not isinstance(value, (int, float)) or math.isnan(value) or not low <= value <= high:
        raise WorldletError(f"{name} must be a number from {low} to {high}, not {quoted(value)}.")
    return value


def _side(value: Any) -> int:
    side = whole_number("a frame's side", value, PATCH, MAX_FRAME_SIDE)
    if side % PATCH:
        raise WorldletError(f"a frame's side must be a multiple of {PATCH}, not {side}.")
    return side


def _sizes(section: dict[str, Any]) -> dict[str, int]:
    return {
        key: whole_number(key, size, *_RANGES.get(key, _BLOCKS)) for key, size in section.items()
    }
