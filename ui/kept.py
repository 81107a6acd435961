"""Worlds that visitors make: private ones under unguessable names, and each Hub game's best."""

import contextlib
import json
import os
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from datasets.catalog import Game
from evaluation.verdict import worse_in
from models.config import MIN_FRAME_SIDE
from models.storage import CONFIG, SCORES, read_files, read_world, stored_files
from ui.files import MADE, result_path, room_for, seconds_left
from utils.errors import WorldletError, quoted
from utils.files import cache_dir, digest, replacing, sole_maker, write_files, write_text
from utils.names import short_name

_PRIVATE = re.compile(MADE + "[0-9a-f]{32}")
_SHARED = re.compile("shared-([0-9a-f]{32})")
_FACTS = "made.json"
_MOST_NAMES = 100  # of one visitor
_HEAVIEST = 8 * 1.2e6 * 64 * 64  # parameters × pixels: eight times a shipped world
_VERSIONS_KEPT = 3  # a call that is under way may still read an older one


def new_name() -> str:
    return MADE + secrets.token_hex(16)


def names(mine: object) -> list[str]:
    """The private names in what a browser sent, oldest first."""
    return list(dict.fromkeys(_PRIVATE.findall(str(mine))))[-_MOST_NAMES:]


def is_private(name: str) -> bool:
    return bool(_PRIVATE.fullmatch(name))


def folder_for(name: str) -> Path:
    """Beside the uploads, and deleted with them."""
    return cache_dir("uploads") / name


def private_folder(name: str) -> Path | None:
    return folder_for(name) if is_private(name) and (folder_for(name) / CONFIG).is_file() else None


def keep(name: str, files: dict[str, bytes], **told: Any) -> None:
    """A world, or none; and what the page has to tell of it. Its config is the last to appear."""
    write_files(folder_for(name), files | {_FACTS: json.dumps(told).encode()})


def facts(name: str) -> dict[str, Any]:
    with contextlib.suppress(OSError):
        if is_private(name):
            return json.loads((folder_for(name) / _FACTS).read_bytes())
    return {"title": "a world"}


def choices(mine: Iterable[str]) -> list[tuple[str, str]]:
    """The label and the name of each world that is still there, the newest first."""
    made = sorted(filter(None, map(private_folder, mine)), key=lambda f: -seconds_left(f))
    return [
        (f"Yours {len(made) - n}: {facts(folder.name)['title'][:40]}", folder.name)
        for n, folder in enumerate(made)
    ]


def remembered(mine: object, linked: str = "") -> str:
    """What a browser is to keep: its own worlds, and those that links have shared with it."""
    own, others = names(mine), [name for _, name in shared(mine)]
    if private_folder(linked) and linked not in own + others:
        others.append(linked)
    return " ".join([*own, *(name.replace(MADE, "shared-") for name in others)])


def shared(mine: object) -> list[tuple[str, str]]:
    """The label and the name of each shared world that is still there."""
    found = dict.fromkeys(MADE + key for key in _SHARED.findall(str(mine))[-_MOST_NAMES:])
    there = enumerate(filter(private_folder, found), 1)
    return [("Shared with you" + f", {n}" * (n > 1), name) for n, name in there]


def zipped(name: str) -> Path:
    path = result_path(f"{short_name(facts(name)['title'])}-{name[-4:]}.zip")
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, data in read_files(folder_for(name)).items():
            archive.writestr(entry, data)
    return path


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
    files = read_files(file) | stored_files(world)
    with room_for(sum(map(len, files.values()))):
        keep(name := new_name(), files, title=file.name)
    return name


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
        if (best := best_folder(game)) and worse_in(_scores(folder), _scores(best)):
            return False
        number = int(best.name) + 1 if best else 0
        write_files(shelf / str(number), read_files(folder))
        write_text(shelf / "best.txt", str(number))
        shutil.rmtree(shelf / str(number - _VERSIONS_KEPT), ignore_errors=True)
    return True


def _shelf(game: Game) -> Path:
    return cache_dir("adapted") / digest(game.name, game.file)


def _scores(folder: Path) -> dict:
    return json.loads((folder / SCORES).read_bytes())[0]
