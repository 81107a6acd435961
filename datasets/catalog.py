"""The games that can be asked for by name. A game is a row."""

import dataclasses
import functools
import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from datasets.cache import CACHE_SUFFIXES
from utils.errors import WorldletError, quoted
from utils.files import ASSETS
from utils.hub import HubFile, is_repo_name, list_files

DEFAULT_FPS = 15
TINYWORLDS_REPO = "AlmondGod/tinyworlds"
TINYWORLDS_REVISION = "aa62b3ca4349c8ed23894ccb33ec6ff45fdcb3b4"


@dataclass(frozen=True)
class Game:
    name: str
    title: str
    source: str  # "built-in", "hub" or "folder"
    file: Path | HubFile
    fps: int = DEFAULT_FPS  # the default rate to show it at
    source_fps: int | None = None  # None until the file has been opened
    skip: int = 0  # leading frames that are no gameplay


def _built_in(name: str, title: str, fps: int = DEFAULT_FPS) -> Game:
    return Game(name, title, "built-in", ASSETS / "footage" / f"{name}.mp4", fps, fps)


def _tinyworlds(name: str, title: str, fps: int, skip: int) -> Game:
    file = HubFile(TINYWORLDS_REPO, f"{name}_frames.h5", TINYWORLDS_REVISION)
    return Game(name, title, "hub", file, fps, 60, skip)


BUILT_IN = {
    game.name: game
    for game in [
        _built_in("coinrun", "CoinRun"),
        _built_in("paddles", "Paddles"),
        _built_in("racer", "Racer"),
        _built_in("crafter", "Crafter", fps=10),
        _built_in("freedoom", "Freedoom"),
        _built_in("bricks", "Bricks"),
        _built_in("bigfish", "BigFish"),
        _built_in("miner", "Miner"),
    ]
}
TINYWORLDS = {
    game.name: game
    for game in [
        _tinyworlds("pong", "Pong", fps=15, skip=0),
        _tinyworlds("sonic", "Sonic", fps=15, skip=100),
        _tinyworlds("pole_position", "Pole Position", fps=15, skip=0),
        _tinyworlds("picodoom", "PicoDoom", fps=30, skip=300),
        _tinyworlds("zelda", "Zelda", fps=15, skip=1000),
    ]
}

_added: dict[str, Game] = {}


def games() -> dict[str, Game]:
    """The built-in games, then TinyWorlds' or, in their place, those of WORLDLET_DATA_REPO."""
    repo = os.environ.get("WORLDLET_DATA_REPO", "").strip()
    others = TINYWORLDS if repo in ("", TINYWORLDS_REPO) else _owners_games(repo)
    return BUILT_IN | _added | others


def add_game(title: str, footage: Path) -> None:
    """Lets footage be asked for by name, in this process."""
    name = free_name(title, {*BUILT_IN, *TINYWORLDS, *_added})
    _added[name] = Game(name, title, "folder", footage)


def free_name(title: str, taken: Container[str]) -> str:
    name = re.sub(r"[^\w.-]+", "_", title.lower())
    while name in taken:
        name = f"my_{name}"
    return name


def find_game(name: object) -> Game:
    """By its name in any letter case. Nothing else is taken, so a visitor cannot name a path."""
    key = name.strip().lower() if isinstance(name, str) else ""
    known = BUILT_IN if key in BUILT_IN else games()
    if key not in known:
        raise WorldletError(f"Unknown game {quoted(name)}. The games are {', '.join(known)}.")
    return known[key]


@functools.cache
def _owners_games(repo: str) -> dict[str, Game]:
    folder = Path(repo).expanduser()
    files: Sequence[Path | HubFile]
    if folder.is_dir():
        files = [
            path for path in sorted(folder.rglob("*")) if path.suffix.lower() in CACHE_SUFFIXES
        ]
    elif is_repo_name(repo):
        files = list_files(repo, CACHE_SUFFIXES)
    else:
        raise WorldletError(f"WORLDLET_DATA_REPO is {quoted(repo)}: no folder, and no OWNER/REPO.")
    found: dict[str, Game] = {}
    for file in files:
        stem = re.sub(r"_frames$", "", Path(file.name).stem, flags=re.IGNORECASE)
        if stem.startswith("."):
            continue
        name = free_name(stem, {*BUILT_IN, *found})
        title = stem.replace("_", " ").title() if name == free_name(stem, ()) else name
        row = TINYWORLDS.get(name) or Game(name, title, "", file)
        source = "folder" if isinstance(file, Path) else "hub"
        found[name] = dataclasses.replace(row, source=source, file=file, source_fps=None)
    if not found:
        raise WorldletError(f"WORLDLET_DATA_REPO is {quoted(repo)}, which holds no .h5 cache.")
    return found
