"""What is known of some footage or of a world."""

from pathlib import Path
from typing import Any

from datasets.cache import CACHE_SUFFIXES
from datasets.catalog import BUILT_IN, Game
from datasets.footage import describe_footage
from datasets.importing.sources import VIDEO_SUFFIXES
from datasets.opening import open_footage, resolve
from datasets.slabs import fetch_slab
from models.storage import looks_like_world
from models.world import World
from utils.hub import HubFile
from utils.names import BUILT_IN_PREFIX
from utils.progress import Report, silent


def describe_world(world: World) -> dict[str, Any]:
    return {
        "name": world.name,
        "trained_on": list(dict.fromkeys(s.game or s.name for s in world.config.trained_on)),
        "actions": world.actions,
        "fps": world.fps,
        "frame_size": world.frame_size,
        "patch_size": world.patch_size,
        "bits_per_token": world.bits_per_token,
        "context_length": world.context_length,
        "parameters": world.parameter_count,
    }


def describe(name: str, report: Report = silent) -> dict[str, Any]:
    """A built-in game's name stands for its footage and, under `world`, its world."""
    built_in = name.removeprefix(BUILT_IN_PREFIX) in BUILT_IN
    is_footage = built_in or Path(name).suffix.lower() in (*CACHE_SUFFIXES, *VIDEO_SUFFIXES)
    if not is_footage and looks_like_world(name):
        return {"kind": "world"} | describe_world(World.from_pretrained(name))
    found: Game | Path = resolve(name)
    if isinstance(found, Game) and isinstance(found.file, HubFile):
        slab = describe_footage(fetch_slab(found, report))
        slab["notes"].append("Only the held-out slab was fetched, so only its cuts are listed.")
        return {"kind": "footage"} | slab
    described = {"kind": "footage"} | describe_footage(
        open_footage(name, report=report).prepare(report)
    )
    if built_in:
        described["world"] = describe_world(World.from_pretrained(name))
    return described
