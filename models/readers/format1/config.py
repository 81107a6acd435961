"""The config.json of format 1, read exactly as it was when that format was written."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from models.config import (
    MAX_ACTIONS,
    MAX_FRAME_SIDE,
    Source,
    check_number,
    check_temperature,
    check_token_bits,
)
from models.motion import Lane
from models.readers.format1.album import MOST_PAGE_PIXELS, SMALLEST_FIELD, AlbumConfig
from models.readers.format1.dynamics import DynamicsConfig
from models.readers.format2.config import Format2Config, TokenizerConfig
from models.tokenizer import PATCH
from utils.errors import WorldletError, quoted, whole_number

_RANGES = {"digits": (1, 53), "levels": (2, 64), "width": (4, 1024)}
_BLOCKS = (0, 64)


@dataclass(frozen=True)
class Format1Config(Format2Config):
    format_version: ClassVar[int] = 1

    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)  # type: ignore[assignment]
    # Above 0, pixels are kept or moved where drawing is only a little better.
    copy_bias: float = 0.0
    # Above 0, drawing leans towards the likest page of the album. For a game with one small map.
    recall: float = 0.0
    album: AlbumConfig = field(default_factory=AlbumConfig)

    def to_json(self) -> dict[str, Any]:
        data = super().to_json()
        del data["general"], data["starts"]
        del data["tokenizer"]["encoder_kernel"], data["tokenizer"]["texture"]
        return data

    @classmethod
    def from_json(cls, data: Any) -> "Format1Config":
        try:
            return cls._parse(data)
        except WorldletError:
            raise
        except KeyError as error:
            raise WorldletError(f"its config lacks {error}.") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise WorldletError(f"its config is malformed: {error}.") from None

    @classmethod
    def _parse(cls, data: dict[str, Any]) -> "Format1Config":
        actions = tuple(map(str, data["actions"]))
        whole_number("the number of actions", len(actions), 1, MAX_ACTIONS)
        codes = None
        if data["codes"] is not None:
            codes = tuple((_real(x), _real(y), _real(camera)) for x, y, camera in data["codes"])
            whole_number("the number of codes", len(codes), len(actions), len(actions))
        shapes = tuple((_side(height), _side(width)) for height, width in data["frame_shapes"])
        whole_number("the number of frame shapes", len(shapes), 1)
        tokenizer = TokenizerConfig(**_sizes(data["tokenizer"]), encoder_kernel=3, texture=False)
        check_token_bits(tokenizer)
        return cls(
            actions=actions,
            codes=codes,
            lane=None if data.get("lane") is None else _lane(*data["lane"]),
            fps=None if data["fps"] is None else _real(data["fps"], "fps", 0.01, 1000),
            general=data["fps"] is None,
            frame_shapes=shapes,
            temperature=check_temperature(data["temperature"]),
            copy_bias=_real(data["copy_bias"], "copy_bias"),
            recall=_real(data.get("recall", 0), "recall", 0, 10),
            tokenizer=tokenizer,
            dynamics=DynamicsConfig(**_sizes(data["dynamics"])),
            album=_album(data["album"], *shapes[0]) if "album" in data else AlbumConfig(),
            trained_on=tuple(map(_source, data["trained_on"])),
        )


def _real(value: Any, name: str = "a code", low: float = -100, high: float = 100) -> float:
    return check_number(value, name, low, high)


def _source(section: dict[str, Any]) -> Source:
    name, game, fingerprint = (str(section.get(k) or "") for k in ("name", "game", "fingerprint"))
    return Source(name, game, fingerprint)


def _lane(upright: Any, start: Any, stop: Any, threshold: Any) -> Lane:
    start = _real(start, "a lane's start", 0, 0.99)
    stop = _real(stop, "a lane's end", start, 1)
    return Lane(
        _flag(upright, "a lane's first value"),
        start,
        stop,
        _real(threshold, "a lane's threshold", 0, 1000),
    )


def _album(section: dict[str, Any], height: int, width: int) -> AlbumConfig:
    starts = whole_number("starts", section["starts"], 0, 64)
    pages = whole_number("pages", section["pages"], 0, MOST_PAGE_PIXELS // (height * width))
    if not pages:
        return AlbumConfig(starts)
    whole_number("pages", pages, 4)
    top, bottom, left, right = section["field"]
    field = (
        whole_number("the field's top", top, 0),
        whole_number("the field's bottom", bottom, top + SMALLEST_FIELD, height),
        whole_number("the field's left", left, 0),
        whole_number("the field's right", right, left + SMALLEST_FIELD, width),
    )
    return AlbumConfig(starts, pages, field, _flag(section["follows"], "album.follows"))


def _flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise WorldletError(f"{name} must be true or false, with no quotes, not {quoted(value)}.")
    return bool(value)


def _side(value: Any) -> int:
    side = whole_number("a frame's side", value, PATCH, MAX_FRAME_SIDE)
    if side % PATCH:
        raise WorldletError(f"a frame's side must be a multiple of {PATCH}, not {side}.")
    return side


def _sizes(section: dict[str, Any]) -> dict[str, int]:
    return {
        key: whole_number(key, size, *_RANGES.get(key, _BLOCKS)) for key, size in section.items()
    }
