"""Runs the command line under torchrun, and writes down what this rank trained on.

The second rank's clock runs three times as fast, so only a shared one keeps the ranks in step.
"""

import dataclasses
import json
import os
import sys
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

import cli
from tests.rigs.worlds import narrow_small_models
from training import loop, stages, train

RANK = int(os.environ["RANK"])
seen = {"batches": [], "weights": [], "frames": []}


def watched_dynamics(world, groups, *more):
    seen["frames"] = groups[0].origins[:, 1].tolist()
    return stages.dynamics_stage(world, groups, *more)


def watched_fit(stage, *arguments, **options):
    def loss(*given):
        losses = stage.loss(*given)
        seen["batches"].append((stage.name, losses[0].item()))
        return losses

    progress = loop.fit(dataclasses.replace(stage, loss=loss), *arguments, **options)
    seen["weights"] += [zlib.crc32(w.detach().numpy().tobytes()) for w in stage.model.parameters()]
    return progress


if __name__ == "__main__":
    narrow_small_models()
    train.fit, train.dynamics_stage = watched_fit, watched_dynamics
    loop.time = train.time = SimpleNamespace(monotonic=lambda: time.monotonic() * (1 + 2 * RANK))
    code = cli.main(sys.argv[2:])
    (Path(sys.argv[1]) / f"rank{RANK}.json").write_text(json.dumps(seen))
    sys.exit(code)
