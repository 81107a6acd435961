"""All of some footage as tokens."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from datasets.footage import Footage
from models.world import World
from utils.npz import Rows, write_npz
from workflows.jobs import Runner, frames_cost, run_here

_PIXELS_PER_JOB = 2**25  # 8,192 frames of 64×64: few GPU calls, and bounded memory


@dataclass(frozen=True)
class Encoding:
    frames: np.ndarray

    def __call__(self, world: World) -> np.ndarray:
        return world.encode(self.frames)

    def gpu_seconds(self) -> float:
        return frames_cost(self.frames)


def tokenize(world: World, footage: Footage, out: Path, run: Runner = run_here) -> None:
    """Writes `tokens` [frames, H / patch, W / patch], with the `fps` and the `cuts`."""
    height, width = world.fit(footage[0]).shape[:2]
    size = max(1, _PIXELS_PER_JOB // max(height * width, footage.shape[1] * footage.shape[2]))
    jobs = (Encoding(world.fit(footage[at : at + size])) for at in range(0, len(footage), size))
    shape = len(footage), height // world.patch_size, width // world.patch_size
    tokens = Rows(shape, np.int64, (run(world, job).result for job in jobs))
    write_npz(
        out,
        {"tokens": tokens, "fps": np.array(footage.fps), "cuts": np.array(footage.cuts, np.int64)},
    )
