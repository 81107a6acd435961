"""Worlds that visitors make: private ones under unguessable names, and each Hub game's best."""

import json
import os
import re
import secrets
import shutil
from pathlib import Path

from datasets.catalog import Game
from models.config import MIN_FRAME_SIDE
from models.storage import CONFIG, SCORES, read_world
from ui.files import MADE, room_for
from ui.make.adapt import is_better
from utils.errors import WorldletError, quoted
from utils.files import cache_dir, digest, sole_maker, write_text, writing

_PRIVATE = re.compile(MADE + "[0-9a-f]{32}")
_HEAVIEST = 8 * 1.2e6 * 64 * 64  # parameters × pixels: eight times a shipped world
_VERSIONS_KEPT = 3  # a call that is under way may still read an older one


def new_private_folder() -> Path:
    """Beside the uploads, and deleted with them."""
    return cache_dir("uploads") / f"{MADE}{secrets.token_hex(16)}"


def is_private(name: str) -> bool:
    return bool(_PRIVATE.fullmatch(name))


def private_folder(name: str) -> Path | None:
    folder = cache_dir("uploads") / name
    return folder if is_private(name) and (folder / CONFIG).is_file() else None


def keep_upload(file: Path) -> str:
    """Checks an uploaded zip, and returns the private name that its world now has."""
    world = read_world(file)
    if (side := min(map(min, world.config.frame_shapes))) < MIN_FRAME_SIDE:
        raise WorldletError(
            f"{file.name} has frames of {side} pixels a side, and the least is {MIN_FRAME_SIDE}."
        )
    pixels = max(height * width for height, width in world.config.frame_shapes)
    if world.parameter_count * pixels > _HEAVIEST:
        raise WorldletError(
            f"{file.name} is over 8 times as heavy to run as the worlds made here, which is the "
            "limit on a shared server. The command line runs it."
        )
    with room_for(4 * world.parameter_count):
        world.save(folder := new_private_folder())
    return folder.name


def allows_sharing() -> bool:
    """Whether the owner lets a visitor's world become a Hub game's default."""
    setting = os.environ.get("WORLDLET_SHARE_ADAPTED", "").strip()
    if setting not in ("", "0", "1"):
        raise WorldletError(f"WORLDLET_SHARE_ADAPTED must be 0 or 1, not {quoted(setting)}.")
    return setting == "1"


def best_folder(game: Game) -> Path | None:
    if not allows_sharing():
        return None
    try:
        folder = _shelf(game) / (_shelf(game) / "best.txt").read_text("utf-8")
    except OSError:
        return None
    return folder if (folder / CONFIG).is_file() else None


def offer_as_best(game: Game, folder: Path) -> bool:
    """Copies a world that improved on its start, unless a better one has arrived meanwhile."""
    if not allows_sharing():
        return False
    shelf = _shelf(game)
    with sole_maker(shelf / "best.txt"):
        if (best := best_folder(game)) and not is_better(_scores(folder), _scores(best)):
            return False
        number = int(best.name) + 1 if best else 0
        with writing(shelf):
            shutil.copytree(folder, shelf / str(number), dirs_exist_ok=True)
        write_text(shelf / "best.txt", str(number))
        shutil.rmtree(shelf / str(number - _VERSIONS_KEPT), ignore_errors=True)
    return True


def _shelf(game: Game) -> Path:
    return cache_dir("adapted") / digest(game.name, game.file)


def _scores(folder: Path) -> dict:
    return json.loads((folder / SCORES).read_bytes())[0]
