"""A dream's step on one thread, in products of two float32 1024×1024 matrices; and its memory.

python -m benchmarks.dreaming
"""

import statistics
import tempfile
from pathlib import Path

import torch

from benchmarks.processes import alone
from benchmarks.report import seconds, table
from datasets import open_footage
from models import World
from models.shelf import shipped_worlds
from workflows.rollout import Rollout


def step_cost(name: str) -> tuple[float, float]:
    """The median seconds of a step, decoding included, and of a product, measured in turns."""
    torch.set_num_threads(1)
    dream = World.from_pretrained(name).start(open_footage("coinrun")[9000:9004])
    matrix = torch.randn(1024, 1024)
    turns = [
        (seconds(lambda: dream.step("right")), seconds(lambda: matrix @ matrix)) for _ in range(100)
    ]
    step, product = map(statistics.median, zip(*turns, strict=True))
    return step, product


def long_rollout(frames: int) -> None:
    torch.set_num_threads(1)
    world, footage = World.from_pretrained("coinrun"), open_footage("coinrun")
    with tempfile.TemporaryDirectory() as folder:
        Rollout(world, footage, num_frames=frames, actions="random").save(Path(folder) / "a.npz")


def main() -> None:
    costs = {name: step_cost(name) for name in shipped_worlds()}
    rows = [
        (name, f"{1 / step:.0f}", f"{step / product:.2f}")
        for name, (step, product) in costs.items()
    ]
    table(["world", "steps/s", "matrix products per step"], rows)
    lengths = [(frames, f"{alone(long_rollout, frames).megabytes:.0f}") for frames in (200, 2000)]
    table(["frames in a rollout", "MB beyond the imports"], lengths)


if __name__ == "__main__":
    main()
