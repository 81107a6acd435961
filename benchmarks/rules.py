"""Whether our own games' worlds keep their rules, on seeds that nothing was trained or tuned on."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Options, Row
from evaluation.probes import IN_STEP_LIMIT, SEEDS, in_step, probe_rules
from evaluation.rules import PROBES
from models import World

STEPS = {"paddles": 2000, "bricks": 1000, "racer": 500}


def measure(options: Options) -> Iterator[Row]:
    for game, length in STEPS.items():
        world = World.from_pretrained(game)
        if PROBES[game].has_ball:
            steps = in_step(world, game)
            spread = f"median {np.median(steps):g}; least {steps.min()}"
            yield Row(f"{game}: in step, {len(SEEDS)} seeds", spread, f"at most {IN_STEP_LIMIT}")
        for name, found in probe_rules(world, game, length).items():
            measured = f"{found['share'] or 0:.2%} of {found['events']:,}"
            yield Row(f"{game}: {name}", measured, f"{found['baseline']:.2%} the real game")
