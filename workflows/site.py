"""A world as files that a browser plays, and as a static site around them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import Footage
from datasets.simulators import OUR_GAMES
from evaluation.heldout import held_out_clips
from evaluation.probes import can_probe
from models.autopilot import read_agent, shipped_policy
from models.export import check_exportable, export_onnx, export_player, state_names
from models.world import World
from utils.errors import WorldletError
from utils.files import ASSETS, write_files
from utils.frames import resize_frames
from utils.outputs import sole_writer
from workflows.choices import default_fps
from workflows.outputs import MANIFEST

PLAYER, RUNTIME = ASSETS / "player", ASSETS / "runtime"
FASTEST, SLOWEST = 30, 2  # frames a second
_REAL_STARTS = 12

Files = dict[str, bytes]  # by their paths


def world_files(
    world: World, name: str, agent: Path | None = None, footage: Footage | None = None
) -> Files:
    """world.json, step.onnx and starts.bin; for some also the real game, and an autopilot.

    With `footage`, dreams start from that, and not from the clips that the world keeps.
    """
    check_exportable(world)
    (height, width), clips = world.config.frame_shapes[0], world.starts
    fps = world.fps or default_fps(footage.facts.game if footage else "")
    if footage:
        chosen = held_out_clips(world, footage, fps, _REAL_STARTS, 0)
        clips = resize_frames(footage[chosen], height, width)
    packed, policy = bytearray(), agent and read_agent(agent, world.actions)

    def pack(array: np.ndarray) -> dict[str, Any]:
        place = {"from": len(packed), "to": len(packed) + array.nbytes}
        packed.extend(array.tobytes())
        return {"type": array.dtype.name, "shape": array.shape} | place

    game = world.game if world.game in OUR_GAMES and can_probe(world, world.game) else ""
    starts, idle = [], [0] * (world.context_length - 1)
    for number in range(_REAL_STARTS if game else len(clips)):
        real = OUR_GAMES[game](number) if game else None
        clip = (
            np.stack([real.reset(), *(real.step(0).frame for _ in idle)]) if real else clips[number]
        )
        state = world.start(clip, past_actions=idle if real else None).state
        parts = zip(state_names(state), state, strict=True)
        tensors = {name: pack(part.cpu().numpy()) for name, part in parts}
        starts.append(
            {"tensors": tensors | {"picture": pack(clip[-1:])}, "real": real and real.state}
        )
    if not starts:
        raise WorldletError(f"{name} keeps no real frames to start from.")
    files = {"step.onnx": export_onnx(world)}
    facts = {
        "name": name,
        "height": height,
        "width": width,
        "fps": min(FASTEST, max(SLOWEST, fps)),
        "keys": list(world.keys.items()),
        "temperature": world.config.temperature,
        "general": world.config.general,
        "scored": bool(world.rewards),
        "noise": world.networks.dynamics.noise(np.random.default_rng(0), state, 0).shape,
        "levels": world.gumbel_planes,
        "starts": starts,
    }
    if real:
        facts |= {"game": game, "court": pack(real.court)}
        policy = policy or shipped_policy(game)
    if policy:
        facts["autopilot"] = policy.memory_size
        files["autopilot.onnx"] = export_player(policy, height, width)
    files["starts.bin"] = bytes(packed)
    sizes = {key: len(data) for key, data in files.items()}
    facts["sizes"] = sizes | {"runtime": (RUNTIME / "ort.wasm.bin").stat().st_size}
    return files | {"world.json": json.dumps(facts).encode()}


def player_files() -> Files:
    """The rest of a site, which is the same for every world."""
    paths = [*RUNTIME.iterdir(), *PLAYER.glob("*.css"), *PLAYER.glob("*.js")]
    files = {f"{p.parent.name}/{p.name}": p.read_bytes() for p in paths if p.name != "server.js"}
    page, player = ((PLAYER / f"{name}.html").read_bytes() for name in ("site", "player"))
    page = page.replace(b"/* boot */", files.pop("player/boot.js"))
    return files | {"index.html": page.replace(b"<!-- player -->", player)}


def site_files(source: str, agent: Path | None = None) -> Files:
    world = World.from_pretrained(source)
    return world_files(world, world.name, agent) | player_files()


def export(source: str, out: Path, agent: Path | None = None) -> dict[str, Any]:
    """Of an earlier export in `out`, it replaces only what is still as that one wrote it."""
    files = site_files(source, agent)
    with sole_writer(out):
        unchanged = _unchanged(out)
        if own := next((n for n in files if n not in unchanged and (out / n).exists()), None):
            raise WorldletError(
                f"{out / own} is not as an export wrote it, and would be lost. Move it away, or "
                "choose another folder."
            )
        listed = {name: _checksum(data) for name, data in files.items()}
        write_files(out, {MANIFEST: json.dumps(listed, indent=1).encode()} | files)
        for name in unchanged - files.keys():
            (out / name).unlink()
    return {"out": str(out), "files": {name: len(data) for name, data in files.items()}}


def _unchanged(folder: Path) -> set[str]:
    try:
        listed = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()
    there = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name
        for name in listed.keys() & there.keys()
        if there[name].is_file() and _checksum(there[name].read_bytes()) == listed[name]
    }


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
