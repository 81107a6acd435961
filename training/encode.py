"""Fills the token cache: footage is encoded once, and its motion measured once."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datasets.tokens import TokenFolder, write_shot
from models.world import World
from training.distributed import Team
from training.material import Material
from utils.edges import edges
from utils.progress import Report, silent

_BLANK = 0.025  # a frame with a smaller share of edges shows little but the player


def encode_shots(
    world: World,
    material: Material,
    shots: Sequence[tuple[int, range]],
    root: Path,
    team: Team,
    *,
    seconds: float | None = None,
    report: Report = silent,
) -> int:
    """Encodes `shots` in order, until `seconds` are up, and returns how many there then are.

    Each machine makes its own copy, shared out among its processes. Shots that are there
    already are checked and kept.
    """
    began, folders = time.monotonic(), token_folders(root, material)
    stored = {
        (n, shot.file.partition("_")[0]): shot for n, f in enumerate(folders) for shot in f.shots
    }
    done = 0
    while True:
        late = (time.monotonic() - began) / max(seconds, 1e-9) if seconds is not None else 0
        spent, stop = team.agree(late)  # also makes everyone wait until the last round is on disk
        report("Encoding the footage", max(spent, done / len(shots)))
        if stop:
            raise KeyboardInterrupt
        if done == len(shots) or (spent >= 1 and done >= len(folders)):
            return done
        for source, frames in shots[done : done + team.size][team.local_rank :: team.local_size]:
            if shot := stored.get((source, _key(frames))):
                folders[source].verify(shot)
            else:
                arrays = _encode(world, material, source, np.array(frames))
                write_shot(folders[source].path, _key(frames), arrays)
        done = min(done + team.size, len(shots))


def token_folders(
    root: Path, material: Material, only: Sequence[tuple[int, range]] | None = None
) -> list[TokenFolder]:
    """A folder per footage. `only` hides shots that an earlier try encoded beyond this run's."""
    folders = [TokenFolder(root / str(source)) for source in range(len(material.footages))]
    if only is not None:
        wanted = {(source, _key(frames)) for source, frames in only}
        for n, folder in enumerate(folders):
            folder.shots = [
                shot for shot in folder.shots if (n, shot.file.partition("_")[0]) in wanted
            ]
    return folders


def _key(frames: range) -> str:
    return f"{frames.start:09d}"


def _encode(
    world: World, material: Material, source: int, indices: np.ndarray
) -> dict[str, np.ndarray]:
    """Entry t of `motions` and `keys` is what led into frame t."""
    footage = material.footages[source]
    frames, keys = world.fit(footage[indices]), np.zeros_like(indices)
    if footage.actions is not None:
        keys[1:] = footage.actions[indices[:-1]]
    seen = world.motions(frames)
    motions = material.tiles.clean(frames, keys[1:], seen) if material.tiles else seen.copy()
    return {
        "digits": world.encode_digits(frames),
        "motions": np.pad(_through_blanks(motions, frames), ((1, 0), (0, 0))),
        "seen_motions": np.pad(
            seen, ((1, 0), (0, 0))
        ),  # what the reader of keys will have to go by
        "keys": keys,
        "frame_indices": indices,
    }


def _through_blanks(motions: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """In an empty sky no motion can be seen. Taking the one that brings scenery back teaches the
    dream to leave the emptiness, rather than to stand still in it for ever.
    """
    blank = edges(frames).mean(axis=(1, 2)) < _BLANK
    if blank.mean() > 0.4:  # then that is just how the game looks
        return motions
    for t in np.flatnonzero(blank[:-2])[::-1]:
        if motions[t + 1, 2] and not motions[t, 2]:
            motions[t] = motions[t + 1]
    return motions
