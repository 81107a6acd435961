"""A world as files that a browser plays, and as a static site around them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from datasets.catalog import DEFAULT_FPS
from datasets.simulators import OUR_GAMES
from evaluation.probes import can_probe
from models.export import STATE, check_exportable, export_onnx, export_policy
from models.policy import HIDDEN, shipped_policy
from models.world import World
from utils.errors import WorldletError
from utils.files import ASSETS, replacing

PLAYER, RUNTIME = ASSETS / "player", ASSETS / "runtime"
FASTEST, SLOWEST = 30, 2  # frames a second
_REAL_STARTS = 12

Files = dict[str, bytes]  # by their paths


def world_files(world: World, name: str) -> Files:
    """world.json, step.onnx and starts.bin; for some also the real game and its autopilot."""
    check_exportable(world)
    packed = bytearray()

    def pack(array: np.ndarray) -> dict[str, Any]:
        place = {"from": len(packed), "to": len(packed) + array.nbytes}
        packed.extend(array.tobytes())
        return {"type": array.dtype.name, "shape": array.shape} | place

    trained_on = (source.game for source in world.config.trained_on)
    game = next((name for name in trained_on if name in OUR_GAMES and can_probe(world, name)), "")
    starts, idle = [], [0] * (world.context_length - 1)
    for number in range(_REAL_STARTS if game else len(world.starts)):
        real = OUR_GAMES[game](number) if game else None
        clip = (
            np.stack([real.reset(), *(real.step(0).frame for _ in idle)])
            if real
            else world.starts[number]
        )
        state = world.start(clip, past_actions=idle if real else None).state
        tensors = {key: pack(part.cpu().numpy()) for key, part in zip(STATE, state, strict=True)}
        starts.append(
            {"tensors": tensors | {"picture": pack(clip[-1:])}, "real": real and real.state}
        )
    if not starts:
        raise WorldletError(f"{name} keeps no real frames to start from.")
    files, (height, width) = {"step.onnx": export_onnx(world)}, world.config.frame_shapes[0]
    facts = {
        "name": name,
        "height": height,
        "width": width,
        "fps": min(FASTEST, max(SLOWEST, world.fps or DEFAULT_FPS)),
        "keys": list(world.keys.items()),
        "temperature": world.config.temperature,
        "general": world.config.general,
        "scored": any(world.config.dynamics.rewards),
        "noise": world.networks.dynamics.noise(np.random.default_rng(0), state, 0).shape,
        "levels": world.fsq.levels,
        "starts": starts,
    }
    if real:
        facts |= {"game": game, "court": pack(real.court), "autopilot": HIDDEN}
        files["autopilot.onnx"] = export_policy(shipped_policy(game), height, width)
    files["starts.bin"] = bytes(packed)
    sizes = {key: len(data) for key, data in files.items()}
    facts["sizes"] = sizes | {"runtime": (RUNTIME / "ort.wasm.bin").stat().st_size}
    return files | {"world.json": json.dumps(facts).encode()}


def player_files() -> Files:
    """The rest of a site, which is the same for every world."""
    paths = [*RUNTIME.iterdir(), *PLAYER.glob("*.css"), *PLAYER.glob("*.js")]
    files = {f"{p.parent.name}/{p.name}": p.read_bytes() for p in paths if p.name != "server.js"}
    page, player = ((PLAYER / f"{name}.html").read_bytes() for name in ("site", "player"))
    return files | {"index.html": page.replace(b"<!-- player -->", player)}


def site_files(source: str) -> Files:
    world = World.from_pretrained(source)
    return world_files(world, world.name) | player_files()


def export(source: str, out: Path) -> dict[str, Any]:
    """`out` is a new or empty folder, or an earlier export."""
    if out.exists() and not (
        out.is_dir() and ((out / "step.onnx").is_file() or not any(out.iterdir()))
    ):
        raise WorldletError(f"{out} holds something else. Choose a new or empty folder.")
    files = site_files(source)
    write_files(out, files)
    return {"out": str(out), "files": {name: len(data) for name, data in files.items()}}


def write_files(folder: Path, files: Files) -> None:
    for name, data in files.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(data)
