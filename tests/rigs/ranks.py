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
from training import encode, loop, run

RANK = int(os.environ["RANK"])
seen = {"batches": [], "weights": []}


def watched_fit(stage, *arguments, **options):
    def loss(batch, rng):
        clips = batch.get("frame_indices")
        drawn = zlib.crc32(batch["frames"].numpy()) if clips is None else clips[:, 0].tolist()
        seen["batches"].append((stage.name, drawn))
        return stage.loss(batch, rng)

    progress = loop.fit(dataclasses.replace(stage, loss=loss), *arguments, **options)
    seen["weights"] += [zlib.crc32(w.detach().numpy().tobytes()) for w in stage.model.parameters()]
    return progress


if __name__ == "__main__":
    run.fit = watched_fit
    loop.time = encode.time = SimpleNamespace(monotonic=lambda: time.monotonic() * (1 + 2 * RANK))
    code = cli.main(sys.argv[2:])
    (Path(sys.argv[1]) / f"rank{RANK}.json").write_text(json.dumps(seen))
    sys.exit(code)
