"""`record screen` on a virtual desktop: ten minutes of a small game at 1280×720, under scripted
keys. Then half an hour of training on one thread, and its site steered in Chromium.

The footage and the world are kept in --out, and are not made again. It needs Xvfb.
"""

import base64
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks.report import Options, Row
from datasets import open_footage
from tests.rigs.browser import chromium, file_server
from tests.rigs.desktop import WAYS, desktop, keys_that_moved, player_places
from training.settings import Settings
from utils.figures import grid, save_png
from workflows.site import export
from workflows.train import train

REGION, FRAMES = (40, 20, 1280, 720), 9000
HELD = 12  # frames
_WATCH = """() => {
    const screen = document.querySelector("#screen");
    window.seen = [];
    screen.addEventListener("frame", ({ detail }) => {
        const pixels = screen.getContext("2d").getImageData(0, 0, 64, 64).data;
        seen.push([detail.action, btoa(String.fromCharCode(...pixels))]);
    });
}"""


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


def steer(site: Path, sheet: Path) -> Iterator[Row]:
    """Holds each key for a while. A step counts unless the player is at the wall that it faces."""
    with chromium() as browser, file_server(site) as server:
        (page := browser.new_page()).goto(server.url)
        page.evaluate(_WATCH)
        page.click("#play-start")
        for number, key in enumerate("dsawdwas" * 10, 1):
            page.keyboard.down(key)
            page.wait_for_function(f"seen.length >= {number * HELD}", polling=10)
            page.keyboard.up(key)
        page.screenshot(path=sheet.with_name("chase-site.png"))
        actions, pictures = zip(*page.evaluate("seen"), strict=True)
    frames = np.array([np.frombuffer(base64.b64decode(each), np.uint8) for each in pictures])
    frames = frames.reshape(-1, 64, 64, 4)[..., :3]
    places = player_places(frames)
    for key, way in WAYS.items():
        at_wall = (places[:-1] - 31.5) @ way > 27  # a lost player is at none
        moves = np.diff(places, axis=0)[(np.array(actions[1:]) == key) & ~at_wall]
        right = moves @ way > np.maximum(0.25, np.abs(moves @ way[::-1]))
        yield Row(
            f"{key.upper()} moves the dreamed player", f"{right.mean():.1%}", f"of {len(right)}"
        )
    save_png(sheet, grid(frames[: 72 * HELD : HELD].reshape(6, 12, 64, 64, 3), 2))


def measure(options: Options) -> Iterator[Row]:
    cache, world, site = (options.out / f"chase{end}" for end in (".h5", "", "-site"))
    if not cache.exists():
        yield from record(cache)
    if not (world / "config.json").exists():
        torch.set_num_threads(1)
        train([cache], world, Settings(minutes=30), resume=True)
    export(str(world), site)
    yield from steer(site, options.out / "chase.png")
