"""Puts a world, or the whole app, on the Hugging Face Hub, in one commit."""

import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    SpaceHardware,
    constants,
)

from models.storage import CARD, CONFIG, PICTURES, SCORES, WEIGHTS
from models.world import World
from utils.errors import WorldletError, quoted
from utils.files import ASSETS
from utils.hub import is_repo_name, upload_errors, write_token
from workflows.site import Files, site_files

ZERO_GPU = "zero-a10g"
ROOT = ASSETS.parent
_PACKAGES = ("utils", "datasets", "models", "evaluation", "training", "workflows", "ui")
_CODE = (".py", ".js", ".css", ".html")
_ASSETS = (".mp4", ".json", ".safetensors", ".txt", ".md", ".gif", ".bin", *_CODE)
_TOP = ("app.py", "requirements.txt", "README.md", "LICENSE", "docs/how-it-works.md")
_STATIC_CARD = (
    "---\ntitle: A dreamed game\nsdk: static\napp_file: index.html\ntags:\n- world-model\n---\n\n"
    "A worldlet world, which runs in your browser.\n"
)


def push(
    world: str, repo: str, *, folder: str = "", private: bool = False, dry_run: bool = False
) -> dict[str, Any]:
    """`folder` puts the world in a subfolder, as WORLDLET_MODEL_REPO wants it."""
    _check_name(repo)
    if folder and not re.fullmatch(r"\w[\w.-]*", folder):
        raise WorldletError(f"A folder's name is letters, digits, . _ and -, not {quoted(folder)}.")
    files = {f"{folder}/{name}".lstrip("/"): data for name, data in world_files(world).items()}
    if not dry_run:
        api = HfApi(token=write_token())
        with upload_errors(repo):
            api.create_repo(repo, private=private or None, exist_ok=True)
            _commit(api, repo, "model", files, "Upload a worldlet world")
    return _summary(f"{constants.ENDPOINT}/{repo}", files, dry_run)


def deploy(
    space: str, *, hardware: str = ZERO_GPU, private: bool = False, dry_run: bool = False
) -> dict[str, Any]:
    """Makes the Space or brings it up to date, deleting code that the app no longer has."""
    _check_name(space)
    if hardware not in (known := [each.value for each in SpaceHardware]):
        raise WorldletError(f"Unknown hardware {quoted(hardware)}. The Hub has {', '.join(known)}.")
    files, flavor = space_files(), SpaceHardware(hardware)
    if not dry_run:
        api = HfApi(token=write_token())
        with upload_errors(space):
            options: dict[str, Any] = {"space_sdk": "gradio", "space_hardware": flavor}
            api.create_repo(
                space, repo_type="space", private=private or None, exist_ok=True, **options
            )
            there = api.list_repo_files(space, repo_type="space")
            stale = [name for name in there if _is_code(name) and name not in files]
            _commit(api, space, "space", files, "Deploy worldlet", stale)
            api.request_space_hardware(space, flavor)  # one that was there already keeps its own
    return _summary(f"{constants.ENDPOINT}/spaces/{space}", files, dry_run) | {"hardware": hardware}


def deploy_static(
    space: str, world: str, *, private: bool = False, dry_run: bool = False
) -> dict[str, Any]:
    """A Space with no server: the exported site of one world."""
    _check_name(space)
    files = site_files(world) | {CARD: _STATIC_CARD.encode()}
    if not dry_run:
        api = HfApi(token=write_token())
        with upload_errors(space):
            options: dict[str, Any] = {"private": private or None, "space_sdk": "static"}
            api.create_repo(space, repo_type="space", exist_ok=True, **options)
            if "app.py" in api.list_repo_files(space, repo_type="space"):
                raise WorldletError(f"{space} holds an app. Give the static Space another name.")
            _commit(api, space, "space", files, "Deploy a worldlet world")
    return _summary(f"{constants.ENDPOINT}/spaces/{space}", files, dry_run)


def world_files(source: str) -> Files:
    """The world is opened first, so that nothing broken is published."""
    world = World.from_pretrained(source)
    with tempfile.TemporaryDirectory() as folder:
        world.save(folder)
        files = {name: (Path(folder) / name).read_bytes() for name in (CONFIG, WEIGHTS)}
    assert world.place
    beside = zipfile.Path(world.place) if world.place.is_file() else world.place
    for name in (CARD, SCORES, *PICTURES):
        if (beside / name).is_file():
            files[name] = (beside / name).read_bytes()
    return files


def space_files() -> Files:
    paths = [ROOT / name for name in _TOP]
    paths += [
        path for name in _PACKAGES for path in (ROOT / name).rglob("*") if path.suffix in _CODE
    ]
    paths += [path for path in ASSETS.rglob("*") if path.suffix in _ASSETS]
    files = {}
    for path in sorted(path for path in paths if not path.name.startswith(".")):
        data = path.read_bytes()
        if path.suffix == ".py":  # installed, our imports have a prefix, which a Space has not
            data = re.sub(rb"(?m)^(\s*from )worldlet\.", rb"\1", data)
        files[path.relative_to(ROOT).as_posix()] = data
    return files


def _is_code(name: str) -> bool:
    return name.partition("/")[0] in _PACKAGES and name.endswith(_CODE)


def _check_name(repo: str) -> None:
    if not is_repo_name(repo):
        raise WorldletError(f"A repo's name has the form OWNER/NAME, and {quoted(repo)} has not.")


def _commit(
    api: HfApi, repo: str, kind: str, files: Files, message: str, stale: Sequence[str] = ()
) -> None:
    operations: list[Any] = [CommitOperationAdd(name, data) for name, data in files.items()]
    operations += [CommitOperationDelete(name) for name in stale]
    api.create_commit(repo, operations, repo_type=kind, commit_message=message)


def _summary(url: str, files: Files, dry_run: bool) -> dict[str, Any]:
    return {
        "url": url,
        "dry_run": dry_run,
        "files": {name: len(data) for name, data in files.items()},
    }
