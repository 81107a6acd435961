"""Finds a world by what the user called it."""

import functools
import os
import re
from pathlib import Path, PurePosixPath

from models.storage import CONFIG, WEIGHTS
from models.tinyworlds import checkpoints
from utils.errors import WorldletError, quoted
from utils.files import ASSETS
from utils.hub import download_model, is_repo_name, list_model

SHIPPED = ASSETS / "worlds"
GENERAL_WORLD = "base"
TINYWORLDS_SONIC = "tinyworlds-sonic"
TINYWORLDS_MODELS = "AlmondGod/tinyworlds-models"
SONIC_FILES = (
    "sonic/sonic_video_tokenizer_step_27500_2025_09_17_06_20_26.pth",
    "sonic/sonic_latent_actions_step_2500_2025_09_17_06_50_59.pth",
    "sonic/sonic_dynamics_step_97500_2025_09_18_11_25_59.pth",
)


def shipped_worlds() -> dict[str, Path]:
    return {config.parent.name: config.parent for config in sorted(SHIPPED.glob(f"*/{CONFIG}"))}


def shelved_worlds() -> dict[str, Path]:
    """The shipped worlds, and those of WORLDLET_MODEL_REPO, which take the place of namesakes."""
    repo = os.environ.get("WORLDLET_MODEL_REPO", "").strip()
    return shipped_worlds() | (_owners_worlds(repo) if repo else {})


def is_tinyworlds(place: Path) -> bool:
    return not (place / CONFIG).is_file() and bool(checkpoints.find_checkpoints(place))


def looks_like_world(source: str) -> bool:
    path = Path(source).expanduser()
    if source in (*shelved_worlds(), TINYWORLDS_SONIC) or path.suffix.lower() in (".zip", ".pth"):
        return True
    if any(os.path.exists(path / name) for name in (CONFIG, WEIGHTS)) or _is_repo(source):
        return True
    return os.path.exists(path) and is_tinyworlds(path)


def locate_world(source: str | os.PathLike[str]) -> tuple[str, Path]:
    """A name to show, and the folder or file. A shipped name wins over a folder of that name."""
    if isinstance(source, str) and "/" not in source and source in shelved_worlds():
        return source, shelved_worlds()[source]
    if source in (TINYWORLDS_SONIC, TINYWORLDS_MODELS):
        return TINYWORLDS_SONIC, download_model(TINYWORLDS_MODELS, SONIC_FILES) / "sonic"
    path = Path(source).expanduser()
    if str(source) and os.path.exists(path):
        path = Path(os.path.normpath(path.absolute()))  # the Hub's cache links to nameless files
        return path.name.removesuffix(".zip"), path
    if isinstance(source, str) and _is_repo(source):
        return source, download_model(source, [CONFIG, WEIGHTS])
    raise WorldletError(
        f"Unknown world {quoted(source)}: it is no folder, zip or Hub repo, "
        f"nor one of {', '.join([*shelved_worlds(), TINYWORLDS_SONIC])}."
    )


def _is_repo(source: str) -> bool:
    """OWNER/NAME, unless OWNER is a folder here: then it is a path, perhaps a mistyped one."""
    return is_repo_name(source) and not os.path.exists(Path(source).parent)


@functools.cache
def _owners_worlds(repo: str) -> dict[str, Path]:
    """Each subfolder that holds a world; and one at the top, which goes by the repo's name."""
    root = Path(repo).expanduser()
    if root.is_dir():
        folders = [root] if (root / CONFIG).is_file() else []
        folders += [
            f for f in sorted(root.glob("*/")) if (f / CONFIG).is_file() or is_tinyworlds(f)
        ]
    elif is_repo_name(repo):
        files = [PurePosixPath(name) for name in list_model(repo)]
        inner = [file.parent for file in files if file.name == CONFIG and len(file.parts) <= 2]
        wanted = [str(folder / name) for folder in inner for name in (CONFIG, WEIGHTS)]
        root = download_model(repo, wanted) if wanted else root
        folders = [root / folder for folder in inner]
    else:
        raise WorldletError(f"WORLDLET_MODEL_REPO is {quoted(repo)}: no folder, and no OWNER/REPO.")
    if not folders:
        raise WorldletError(f"WORLDLET_MODEL_REPO is {quoted(repo)}, which holds no world.")
    names = (Path(repo).resolve().name if folder == root else folder.name for folder in folders)
    return {
        re.sub(r"[^\w.-]+", "_", name.lower()): folder
        for name, folder in zip(names, folders, strict=True)
    }
