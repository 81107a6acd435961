"""`record screen` on a virtual desktop: ten minutes of a small game at 1280×720, under scripted
keys. Then half an hour of training on one thread, and its site steered in Chromium.

The footage and the world are kept in --out, and are not made again. It needs Xvfb.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import Options, Row
from datasets import open_footage
from tests.rigs.desktop import desktop, keys_that_moved

REGION, FRAMES = (40, 20, 1280, 720), 9000


def record(cache: Path) -> Iterator[Row]:
    words = cache.resolve(), "--region", ",".join(map(str, REGION)), "--frames", FRAMES, "--json"
    with desktop(*REGION) as home, home.playing(), home.record(*words) as recorder:
        process, samples = psutil.Process(recorder.pid), []
        time.sleep(30)
        while recorder.poll() is None:
            if megabytes := process.memory_info().rss / 2**20:
                samples.append((time.monotonic(), sum(process.cpu_times()[:2]), megabytes))
            time.sleep(5)
        dropped = json.loads(recorder.stdout.read())["dropped"]
    first, last = np.array(samples)[[0, -1]]
    seconds, busy, _ = last - first
    yield Row("frames dropped", f"{dropped / (FRAMES + dropped):.2%}", f"of {FRAMES + dropped}")
    yield Row("the recorder's share of a core", f"{busy / seconds:.0%}", "")
    yield Row("its memory at the end", f"{last[2]:.0f} MB", f"{first[2]:.0f} MB after 30 s")
    right = keys_that_moved(open_footage(cache))
    yield Row("steps that have the keys that moved", f"{right.mean():.1%}", f"of {len(right)}")


def measure(options: Options) -> Iterator[Row]:
    if not (cache := options.out / "chase.h5").exists():
        yield from record(cache)
