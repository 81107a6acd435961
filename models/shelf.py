"""Finds a world by what the user called it."""

import os
from pathlib import Path

from models.storage import CONFIG, WEIGHTS
from utils.errors import WorldletError, quoted
from utils.files import ASSETS
from utils.hub import download_model, is_repo_name

SHIPPED = ASSETS / "worlds"
GENERAL_WORLD = "base"


def shipped_worlds() -> list[str]:
    return sorted(config.parent.name for config in SHIPPED.glob(f"*/{CONFIG}"))


def looks_like_world(source: str) -> bool:
    path = Path(source).expanduser()
    if source in shipped_worlds() or path.suffix.lower() == ".zip":
        return True
    return any(os.path.exists(path / name) for name in (CONFIG, WEIGHTS)) or _is_repo(source)


def _is_repo(source: str) -> bool:
    """OWNER/NAME, unless OWNER is a folder here: then it is a path, perhaps a mistyped one."""
    return is_repo_name(source) and not os.path.exists(Path(source).parent)


def locate_world(source: str | os.PathLike[str]) -> tuple[str, Path]:
    """A name to show, and the folder or zip. A shipped name wins over a folder of that name."""
    if isinstance(source, str) and source in shipped_worlds():
        return source, SHIPPED / source
    path = Path(source).expanduser()
    if str(source) and os.path.exists(path):
        return path.resolve().name.removesuffix(".zip"), path.resolve()
    if isinstance(source, str) and _is_repo(source):
        return source, download_model(source, [CONFIG, WEIGHTS])
    raise WorldletError(
        f"Unknown world {quoted(source)}: it is no folder, zip or Hub repo, "
        f"nor one of {', '.join(shipped_worlds())}."
    )
