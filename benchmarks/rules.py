"""Whether `paddles` keeps its rules, on seeds that nothing was trained or tuned on."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Options, Row
from evaluation.probes import IN_STEP_LIMIT, SEEDS, in_step, probe_rules
from models import World

STEPS = 2000


def measure(options: Options) -> Iterator[Row]:
    world = World.from_pretrained("paddles")
    steps = in_step(world, "paddles")
    spread = f"median {np.median(steps):g}; least {steps.min()}"
    yield Row(f"steps in step, {len(SEEDS)} seeds", spread, f"{IN_STEP_LIMIT} the real game")
    for name, found in probe_rules(world, "paddles", STEPS).items():
        measured = f"{found['share']:.2%} of {found['events']:,}"
        yield Row(f"{name}, {STEPS:,} steps", measured, f"{found['baseline']:.2%} the real game")
