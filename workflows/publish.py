"""Puts a world, or the whole app, on the Hugging Face Hub, in one commit."""

import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from huggingface_hub import SpaceHardware

from evaluation.card import without_paths
from models.storage import CARD, CONFIG, PICTURES, SCORES, WEIGHTS, is_world_config
from models.world import World
from utils.errors import WorldletError, quoted
from utils.files import ASSETS
from utils.hub import upload_errors
from workflows.repo import Repo, check_name
from workflows.site import Files, site_files

ZERO_GPU = "zero-a10g"
ROOT = ASSETS.parent
_PACKAGES = ("utils", "datasets", "models", "evaluation", "training", "workflows", "ui")
_FOLDERS = ("assets", "docs")
_CODE = (".py", ".js", ".css", ".html")
_ASSETS = (".mp4", ".json", ".safetensors", ".txt", ".md", ".gif", ".png", ".bin", ".ipynb", *_CODE)
_TOP = ("app.py", "cli.py", "requirements.txt", "README.md", "CHANGELOG.md", "LICENSE")
_OF_EVERY_RELEASE = {"app.py", "models/world.py", "ui/server.py", "workflows/publish.py"}
_STATIC_LINE = "A worldlet world, which runs in your browser."
_STATIC_CARD = (
    "---\ntitle: A dreamed game\nsdk: static\napp_file: index.html\ntags:\n- world-model\n---\n\n"
    f"{_STATIC_LINE}\n"
)


def push(
    world: str, repo: str, *, folder: str = "", private: bool | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """`folder` puts the world in a subfolder, as WORLDLET_MODEL_REPO wants it."""
    check_name(repo)
    if folder and not re.fullmatch(r"\w[\w.-]*", folder):
        raise WorldletError(f"A folder's name is letters, digits, . _ and -, not {quoted(folder)}.")
    files = {f"{folder}/{name}".lstrip("/"): data for name, data in world_files(world).items()}
    target = Repo(repo, "model", private, dry_run)
    configs = (name for name in target.files if re.fullmatch(rf"([^/]+/)?{CONFIG}", name))
    worlds = {name.removesuffix(CONFIG) for name in configs if is_world_config(target.read(name))}
    place = f"{folder}/".lstrip("/")
    if place not in worlds:
        # Beside other worlds, only what would be replaced matters; and a README may introduce them.
        beside = target.files - {CARD} if folder else target.files
        target.refuse_other(target.files & files.keys() if worlds else beside)
    pictures = (place + name for name in (CARD, SCORES, *PICTURES) if place in worlds)
    stale = sorted((target.files & set(pictures)) - files.keys())
    return target.upload(files, stale, "Upload a worldlet world", real_frames=True)


def deploy(
    space: str, *, hardware: str | None = None, private: bool | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """Makes the Space or brings it up to date, deleting what the app no longer has."""
    check_name(space)
    if hardware not in (None, *(known := [each.value for each in SpaceHardware])):
        raise WorldletError(f"Unknown hardware {quoted(hardware)}. The Hub has {', '.join(known)}.")
    files, target = space_files(), Repo(space, "space", private, dry_run)
    if not target.files >= _OF_EVERY_RELEASE:
        target.refuse_other(target.files)
    stale = sorted(name for name in target.files - files.keys() if _is_the_apps(name))
    asked = hardware or (None if target.exists else ZERO_GPU)
    new = {"space_sdk": "gradio", "space_hardware": asked}
    summary = target.upload(files, stale, "Deploy worldlet", real_frames=False, **new)
    if hardware and target.exists and not dry_run:
        with upload_errors(space):
            target.api.request_space_hardware(space, SpaceHardware(hardware))
    return summary | {"hardware": asked}


def deploy_static(
    space: str, world: str, *, private: bool | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """A Space with no server: the exported site of one world."""
    check_name(space)
    files = site_files(world) | {CARD: _STATIC_CARD.encode()}
    target = Repo(space, "space", private, dry_run)
    if "app.py" in target.files:
        raise WorldletError(f"{space} holds an app. Give the static Space another name.")
    if not (CARD in target.files and _STATIC_LINE.encode() in target.read(CARD)):
        target.refuse_other(target.files)
    stale = sorted(target.files & {"autopilot.onnx"} - files.keys())
    message = "Deploy a worldlet world"
    return target.upload(files, stale, message, real_frames=True, space_sdk="static")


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
    if CARD in files:  # an earlier release may have written it
        files[CARD] = without_paths(files[CARD].decode(errors="replace")).encode()
    return files


def space_files() -> Files:
    paths = [ROOT / name for name in _TOP]
    paths += [
        path for name in _PACKAGES for path in (ROOT / name).rglob("*") if path.suffix in _CODE
    ]
    paths += [p for name in _FOLDERS for p in (ROOT / name).rglob("*") if p.suffix in _ASSETS]
    files = {}
    for path in sorted(path for path in paths if not path.name.startswith(".")):
        data = path.read_bytes()
        if path.suffix == ".py":  # installed, our imports have a prefix, which a Space has not
            data = re.sub(rb"(?m)^(\s*from )worldlet\.", rb"\1", data)
        files[path.relative_to(ROOT).as_posix()] = data
    return files


def _is_the_apps(name: str) -> bool:
    """What `space_files` would take. An owner's own files belong elsewhere in the Space."""
    folder = name.partition("/")[0]
    return name.endswith(_CODE if folder in _PACKAGES else _ASSETS if folder in _FOLDERS else ())
