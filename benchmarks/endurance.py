"""The server's memory over ten minutes of play, and how soon a seat is free after its page goes."""

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.processes import tree_megabytes
from benchmarks.report import Options, Row
from tests.rigs.app import running_app
from tests.rigs.browser import chromium, open_play
from tests.rigs.player import Player

MINUTES = 10


def measure(options: Options) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        running_app(Path(folder), WORLDLET_SEATS=1) as app,
        chromium() as browser,
    ):
        page, waiting, sizes = browser.new_page(), Player(app.url, "paddles"), []
        open_play(page, app.url, "base")
        page.click("#play-start")
        keys = itertools.cycle(["ArrowRight", "ArrowUp", "ArrowRight", "ArrowLeft"])
        for _ in range(MINUTES):
            ends = time.monotonic() + 60
            while time.monotonic() < ends:
                page.keyboard.press(next(keys), delay=700)
            assert page.is_enabled("#play-pause"), "the game has stopped"
            sizes.append(tree_megabytes(psutil.Process(app.pid)))
        yield Row(
            f"the server after {MINUTES} minutes",
            f"{sizes[-1]:.0f} MB",
            f"{sizes[0]:.0f} MB after one; at most {max(sizes):.0f}",
        )
        began = time.monotonic()
        page.close()
        waiting.wait_for_seat()
        yield Row("from closing the page to a free seat", f"{time.monotonic() - began:.1f} s", "")
