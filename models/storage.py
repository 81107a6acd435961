"""A world on disk: a folder with config.json and model.safetensors. Neither can run code."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from models.format1.config import WorldConfig
from models.format1.networks import Networks
from utils.errors import WorldletError, cause, quoted
from utils.files import replacing

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
SIZE_LIMITS = {CONFIG: 2**20, WEIGHTS: 200 * 2**20}
Model = TypeVar("Model", bound=torch.nn.Module)


def write_world(folder: Path, config: WorldConfig, networks: Networks) -> None:
    """Weights are stored as float16 if that loses nothing. The config comes last."""
    weights = {name: value.cpu().contiguous() for name, value in networks.state_dict().items()}
    floats = {name: value for name, value in weights.items() if value.is_floating_point()}
    if all(value.half().float().equal(value) for value in floats.values()):
        weights |= {name: value.half() for name, value in floats.items()}
    with replacing(folder / CONFIG) as config_file, replacing(folder / WEIGHTS) as weights_file:
        weights_file.write_bytes(save(weights))
        config_file.write_text(json.dumps(config.to_json(), indent=1) + "\n", "utf-8")


def write_weights(path: Path, model: torch.nn.Module) -> None:
    """For the small models that belong to no world."""
    weights = {name: value.cpu().contiguous().half() for name, value in model.state_dict().items()}
    with replacing(path) as partial:
        partial.write_bytes(save(weights))


def read_weights(path: Path, build: Callable[[], Model]) -> Model:
    with torch.device("meta"):
        model = build()
    weights = {name: value.float() for name, value in load(path.read_bytes()).items()}
    model.load_state_dict(weights, assign=True)
    return model


def read_world(place: Path) -> tuple[WorldConfig, Networks]:
    config = read_config(place)
    return config, read_networks(place, config)


def read_config(place: Path) -> WorldConfig:
    """`place` is a world's folder or a zip of one."""
    try:
        return WorldConfig.from_json(json.loads(_read(place, CONFIG)))
    except WorldletError as error:
        raise WorldletError(f"Cannot open the world {place.name}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise WorldletError(f"The world {place.name} has a damaged {CONFIG}: {error}.") from None


def read_networks(place: Path, config: WorldConfig) -> Networks:
    try:
        weights = load(_read(place, WEIGHTS))
        with torch.device("meta"):  # shapes only: nothing is allocated until they are known to fit
            networks = Networks(config)
        _check(weights, expected := networks.state_dict())
    except WorldletError as error:
        raise WorldletError(f"Cannot open the world {place.name}: {error}") from None
    except (SafetensorError, KeyError) as error:
        raise WorldletError(f"The world {place.name} has a damaged {WEIGHTS}: {error}.") from None
    weights = {name: value.to(expected[name].dtype) for name, value in weights.items()}
    networks.load_state_dict(weights, assign=True)
    return networks.lay_out()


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
