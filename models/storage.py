"""Finds, reads and writes worlds. One is a folder with config.json and model.safetensors, and
neither can run code.
"""

import contextlib
import functools
import json
import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch.overrides import TorchFunctionMode

from models.config import WorldConfig, check_spelling
from models.readers.format1.config import Format1Config
from models.readers.format1.world import Format1World
from models.readers.format2 import runs
from models.readers.format2.config import Format2Config
from models.readers.format2.world import Format2World
from models.readers.tinyworlds import checkpoints
from models.readers.tinyworlds.world import FPS, TinyWorld, action_names
from models.world import World
from utils.errors import WorldletError, cause, quoted, whole_number
from utils.files import ASSETS, write_files
from utils.hub import download_model, is_repo_name, list_model
from utils.names import BUILT_IN_PREFIX, ambiguous

CONFIG, WEIGHTS, CARD, SCORES = "config.json", "model.safetensors", "README.md", "scores.json"
PICTURES = ("losses.svg", "reconstruction.png", "rollout.gif")  # a run leaves these beside the card
WORLD_FILES = (CONFIG, WEIGHTS, CARD, SCORES, *PICTURES)
SIZE_LIMITS = dict.fromkeys(WORLD_FILES, 2**24) | {CONFIG: 2**20, WEIGHTS: 200 * 2**20}
Model = TypeVar("Model", bound=torch.nn.Module)
_FORMATS: dict[int, tuple[type[WorldConfig], type[World]]] = {
    1: (Format1Config, Format1World),
    2: (Format2Config, Format2World),
    3: (WorldConfig, World),
}
# What the checkpoints of a run that an earlier release left have learned.
tokenizer_of_earlier_run, world_of_earlier_run = runs.tokenizer_config, runs.world_of

SHIPPED = ASSETS / "worlds"
GENERAL_WORLD = "base"
GENERAL_START = "base-2"  # it has the better tokenizer, and a dynamics to train on from
TINYWORLDS_SONIC = "tinyworlds-sonic"
TINYWORLDS_MODELS = "AlmondGod/tinyworlds-models"
SONIC_FILES = (
    "sonic/sonic_video_tokenizer_step_27500_2025_09_17_06_20_26.pth",
    "sonic/sonic_latent_actions_step_2500_2025_09_17_06_50_59.pth",
    "sonic/sonic_dynamics_step_97500_2025_09_18_11_25_59.pth",
)
# Known without a download.
SONIC_FACTS = {"trained_on": ["sonic"], "actions": list(action_names(16)), "fps": FPS}


def open_world(source: str | os.PathLike[str], device: torch.device) -> World:
    name, place = locate_world(source)
    if is_tinyworlds(place):
        return TinyWorld(place, device, name=name)
    world = read_world(place)
    world.name, world.place = name, place
    world.networks.to(device)
    return world


def write_world(folder: Path, world: World) -> None:
    """It takes the place of a world that is there, but of no other model."""
    config = folder / CONFIG
    if any(map(os.path.isfile, (config, folder / WEIGHTS))) and not (
        config.is_file() and is_world_config(config.read_bytes())
    ):
        raise WorldletError(f"{folder} holds another model. Choose a new or empty folder.")
    write_files(folder, stored_files(world))


def stored_files(world: World) -> dict[str, bytes]:
    """Weights are stored as float16 if that loses nothing."""
    weights = {name: w.cpu().contiguous() for name, w in world.networks.state_dict().items()}
    floats = {name: value for name, value in weights.items() if value.is_floating_point()}
    if all(value.half().float().equal(value) for value in floats.values()):
        weights |= {name: value.half() for name, value in floats.items()}
    config = json.dumps(world.config.to_json(), indent=1) + "\n"
    return {CONFIG: config.encode(), WEIGHTS: save(weights)}


def weights_file(model: torch.nn.Module) -> bytes:
    """For the small models that belong to no world."""
    return save({name: w.cpu().contiguous().half() for name, w in model.state_dict().items()})


def read_weights(path: Path, build: Callable[[], Model]) -> Model:
    with torch.device("meta"):
        model = build()
    weights = {name: value.float() for name, value in load(path.read_bytes()).items()}
    model.load_state_dict(weights, assign=True)
    return model


def read_config(place: Path) -> WorldConfig:
    """`place` is a world's folder or a zip of one."""
    try:
        data = json.loads(_read(place, CONFIG))
        if not isinstance(data, dict):
            raise WorldletError("its config is malformed: it is no JSON object.")
        version = whole_number("format_version", data.get("format_version"), 1)
        if version > WorldConfig.format_version:
            raise WorldletError(
                f"it has format version {version}, and this worldlet reads up to "
                f"{WorldConfig.format_version}. Upgrade worldlet."
            )
        config = _FORMATS[version][0].from_json(data)
        check_spelling(data, config.to_json())
        return config
    except WorldletError as error:
        raise WorldletError(f"Cannot open the world {place.name}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise WorldletError(f"The world {place.name} has a damaged {CONFIG}: {error}.") from None


def read_world(place: Path) -> World:
    """From a folder or a zip, on the CPU."""
    config = read_config(place)
    kind = _FORMATS[config.format_version][1]
    try:
        weights = load(_read(place, WEIGHTS))
        # Shapes only: nothing is allocated until they are known to fit.
        with torch.device("meta"), _NoRandomStart():
            networks = kind.networks_type(config)
        _check(weights, expected := networks.state_dict())
    except WorldletError as error:
        raise WorldletError(f"Cannot open the world {place.name}: {error}") from None
    except (SafetensorError, KeyError) as error:
        raise WorldletError(f"The world {place.name} has a damaged {WEIGHTS}: {error}.") from None
    weights = {name: value.to(expected[name].dtype) for name, value in weights.items()}
    networks.load_state_dict(weights, assign=True)
    return kind(config, networks)


def read_files(place: Path) -> dict[str, bytes]:
    """Those of WORLD_FILES that a folder or a zip has, and can give."""
    files = {}
    for name in WORLD_FILES:
        with contextlib.suppress(WorldletError):
            files[name] = _read(place, name)
    return files


class _NoRandomStart(TorchFunctionMode):
    """Drawing weights on the meta device imports sympy, which takes half a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        drawn = func.__name__ in ("kaiming_uniform_", "uniform_", "normal_")
        return None if drawn else func(*args, **kwargs or {})


def _check(weights: dict[str, torch.Tensor], expected: dict[str, torch.Tensor]) -> None:
    for name in sorted(weights.keys() | expected.keys()):
        if (
            name not in weights
            or name not in expected
            or weights[name].shape != expected[name].shape
        ):
            raise WorldletError(f"its weights do not fit its config, first at {name[:80]}.")
        if not weights[name].float().isfinite().all():
            raise WorldletError(f"its weight {name} holds NaN or infinity.")


def _check_entries(entries: list[zipfile.ZipInfo]) -> None:
    """Nothing here would come to harm, but whoever unpacks such a zip later might."""
    for entry in entries:
        path = PureWindowsPath(entry.filename)  # reads both kinds of slash, and drives
        if path.anchor or ".." in path.parts:
            raise WorldletError(f"its entry {quoted(entry.filename)} climbs out of its folder.")
    if sum(entry.file_size for entry in entries) > SIZE_LIMITS[WEIGHTS]:
        raise WorldletError(f"it unpacks to over the limit of {SIZE_LIMITS[WEIGHTS] >> 20} MB.")


def _read(place: Path, name: str) -> bytes:
    """A zip is read in place and never unpacked, so the paths in it lead nowhere."""
    limit = SIZE_LIMITS[name]
    try:
        if place.is_dir():
            size = (place / name).stat().st_size
            data = (place / name).read_bytes() if size <= limit else b""
        else:
            with zipfile.ZipFile(place) as archive:
                _check_entries(archive.infolist())
                entries = [e for e in archive.infolist() if e.filename.rpartition("/")[2] == name]
                if not entries:
                    raise FileNotFoundError
                entry = min(entries, key=lambda entry: len(entry.filename))
                size = entry.file_size
                with archive.open(entry) as file:
                    data = file.read(size) if size <= limit else b""
    except WorldletError:
        raise
    except FileNotFoundError:
        raise WorldletError(f"it has no {name}.") from None
    except Exception as error:  # each compression method in a zip fails in its own way
        raise WorldletError(f"its {name} cannot be read: {cause(error)}.") from None
    if size > limit:
        raise WorldletError(f"its {name} is over the limit of {limit >> 20} MB.")
    return data


# Finding a world by what the user called it


def shipped_worlds() -> dict[str, Path]:
    return {config.parent.name: config.parent for config in sorted(SHIPPED.glob(f"*/{CONFIG}"))}


def named_worlds() -> dict[str, Path]:
    """The shipped worlds, and those of WORLDLET_MODEL_REPO, which take the place of namesakes."""
    repo = os.environ.get("WORLDLET_MODEL_REPO", "").strip()
    return shipped_worlds() | (_owners_worlds(repo) if repo else {})


def is_tinyworlds(place: Path) -> bool:
    return not (place / CONFIG).is_file() and bool(checkpoints.find_checkpoints(place))


def looks_like_world(source: str) -> bool:
    path = Path(source).expanduser()
    known = source.removeprefix(BUILT_IN_PREFIX) in (*named_worlds(), TINYWORLDS_SONIC)
    by_form = known or path.suffix.lower() in (".zip", ".pth") or _is_repo(source)
    return by_form or _holds_world(path)


def _holds_world(path: Path) -> bool:
    if any(os.path.exists(path / name) for name in (CONFIG, WEIGHTS)):
        return True
    return os.path.exists(path) and is_tinyworlds(path)


def is_world_zip(path: Path) -> bool:
    with contextlib.suppress(WorldletError):
        return path.is_file() and is_world_config(_read(path, CONFIG))
    return False


def is_world_config(data: bytes) -> bool:
    """Whether this config.json is a worldlet world's, and not some other model's."""
    try:
        return {"format_version", "actions", "frame_shapes"} <= json.loads(data).keys()
    except (ValueError, AttributeError, RecursionError):
        return False


def locate_world(source: str | os.PathLike[str]) -> tuple[str, Path]:
    """A name to show, and the folder or file.

    `./name` is a folder, and `builtin:name` a world that is known by name. A bare name must not be
    both.
    """
    name = source.removeprefix(BUILT_IN_PREFIX) if isinstance(source, str) else ""
    if name and "/" not in name and name in (*named_worlds(), TINYWORLDS_SONIC):
        own, known = Path(name), named_worlds().get(name)
        if name == source and _holds_world(own) and not (known and own.samefile(known)):
            raise ambiguous(name, "world")
        if known:
            return name, known
    if name in (TINYWORLDS_SONIC, TINYWORLDS_MODELS):
        return TINYWORLDS_SONIC, download_model(TINYWORLDS_MODELS, SONIC_FILES) / "sonic"
    path = Path(source).expanduser()
    if str(source) and os.path.exists(path):
        path = Path(os.path.normpath(path.absolute()))  # the Hub's cache links to nameless files
        return path.name.removesuffix(".zip"), path
    if isinstance(source, str) and _is_repo(source):
        return source, download_model(source, [CONFIG, WEIGHTS])
    raise WorldletError(
        f"Unknown world {quoted(source)}: it is no folder, zip or Hub repo, "
        f"nor one of {', '.join([*named_worlds(), TINYWORLDS_SONIC])}."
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
