"""The worlds that a visitor may name. None of those names is a path or a repo."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets.catalog import BUILT_IN, Game, free_name, games
from models.storage import (
    GENERAL_START,
    GENERAL_WORLD,
    SHIPPED,
    SONIC_FACTS,
    TINYWORLDS_SONIC,
    named_worlds,
    shipped_worlds,
)
from models.world import World
from ui import kept
from ui.files import kept_minutes
from utils.errors import WorldletError, quoted
from utils.names import BUILT_IN_PREFIX
from workflows.info import describe_world

ADAPTED = "-adapted"
_GAMES = "the games"

loaded: dict[str, World] = {}
problems: dict[str, WorldletError] = {}  # with the owner's repos; the page shows them


def load_worlds(more: Sequence[str] = ()) -> None:
    try:
        games()
    except WorldletError as error:
        problems[_GAMES] = error
    for name, place in shipped_worlds().items():
        loaded[name] = _opened(name, place)
    try:
        owners = named_worlds().items() - shipped_worlds().items()
    except WorldletError as error:
        owners, problems["the worlds"] = set(), error
    for name, place in sorted(owners):
        try:
            loaded[name] = _opened(name, place)
        except WorldletError as error:
            problems[name] = error
    for world in map(World.from_pretrained, more):
        world.name = free_name(world.name, {*loaded, *offered_games()})
        loaded[world.name] = world


def find_world(name: object) -> World:
    key = name.strip().lower() if isinstance(name, str) else ""
    if key in loaded:
        return loaded[key]
    if key == TINYWORLDS_SONIC:
        return _sonic()
    if place := kept.private_folder(key) or _adapted().get(key):
        return _recent(key, place)
    if kept.is_private(key):
        raise WorldletError(
            f"That world is gone: made worlds are deleted after {kept_minutes():g} minutes. "
            "Upload its zip on the Your game tab to use it again."
        )
    raise WorldletError(
        f"Unknown world {quoted(name)}. The worlds are {', '.join(public_names())}."
    )


def default_world(game: Game | None) -> str:
    """The best that visitors have shared for it; or else the one of its name; or else `base`."""
    if game and game.name not in BUILT_IN and kept.best_folder(game):
        return game.name + ADAPTED
    return game.name if game and game.name in loaded else GENERAL_WORLD


def to_play(choice: object) -> tuple[World, Game | None]:
    """`choice` is a game, to play in its default world, or else a world."""
    game = offered_games().get(choice) if isinstance(choice, str) else None
    return find_world(default_world(game) if game else choice), game


def default_start(game: Game | None) -> str:
    """What to adapt: the default world, but `base-2` in place of the shipped `base`."""
    name = default_world(game)
    return GENERAL_START if find_world(name).place == SHIPPED / GENERAL_WORLD else name


def public_names() -> list[str]:
    return [*loaded, *_adapted(), TINYWORLDS_SONIC]


def describe_all() -> list[dict[str, Any]]:
    """Without fetching the one that is on the Hub."""
    sonic = {"name": TINYWORLDS_SONIC, **SONIC_FACTS}
    return [*(describe_world(find_world(name)) for name in public_names()[:-1]), sonic]


def offered_games() -> dict[str, Game]:
    return BUILT_IN if _GAMES in problems else games()


def _adapted() -> dict[str, Path]:
    found = {game.name + ADAPTED: kept.best_folder(game) for game in offered_games().values()}
    return {name: place for name, place in found.items() if place}


def _opened(name: str, place: Path) -> World:
    world = World.from_pretrained(place)
    world.name = name
    return world


_recent = functools.lru_cache(6)(_opened)


@functools.cache
def _sonic() -> World:
    return World.from_pretrained(BUILT_IN_PREFIX + TINYWORLDS_SONIC)
