"""Worlds in Chromium, on one WebAssembly thread: speed, delay, downloads and memory."""

import contextlib
import itertools
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.dreaming import step_cost
from benchmarks.playing import play, rate
from benchmarks.processes import tree_megabytes
from benchmarks.report import Options, Row
from models.storage import read_config, shipped_worlds
from tests.rigs.app import running_app
from tests.rigs.browser import QUIET, chromium, chromium_path, open_play
from tests.rigs.loopback import SlowLine

MINUTES = 10
_STEP_MS = """async (choice) => {
    const { LocalGame } = await import("/play/player/local.js");
    const found = await fetch("/play/find", { method: "POST", body: JSON.stringify({ choice }) });
    const folder = new URL(`/${(await found.json()).files}`, location.href);
    const game = await LocalGame.load(folder, () => {});
    const began = performance.now();
    for (let n = 0; n < 200; n++) await game.ask("step", { action: n % 2, temperature: 0.1 });
    game.close();
    return (performance.now() - began) / 200;
}"""


def renderers() -> list[psutil.Process]:
    children = psutil.Process().children(recursive=True)
    return [each for each in children if "--type=renderer" in " ".join(each.cmdline())]


@contextlib.contextmanager
def slowed_twofold() -> Iterator[None]:
    """Chromium's own throttling spares Workers, so the pages are halted half of the time."""
    pages, done = renderers(), threading.Event()

    def stutter() -> None:
        while not done.is_set():
            for order in (psutil.Process.suspend, psutil.Process.resume):
                for page in pages:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        order(page)
                time.sleep(0.002)

    (thread := threading.Thread(target=stutter)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def speed(browser: Any, url: str, name: str) -> Iterator[Row]:
    with browser.new_page() as page:
        open_play(page, url, name)
        plain = page.evaluate(_STEP_MS, name)
        with slowed_twofold():
            slowed = page.evaluate(_STEP_MS, name)
    measured = f"{plain:.1f} ms; {slowed:.1f} ms slowed twofold"
    yield Row(f"{name}: a step", measured, f"{1000 * step_cost(name)[0]:.1f} ms in torch")
    for delay in (0, 0.1):
        with SlowLine(url, delay) as line:
            (watched,) = play(browser, line.url, [name])
        keys = (
            f"95% of {len(watched['delays'])} within {np.quantile(watched['delays'], 0.95):.0f} ms"
        )
        yield Row(
            f"{name}: keys, {2000 * delay:.0f} ms of network",
            keys,
            f"{1000 / rate(watched):.0f} ms a frame",
        )


def downloads(browser: Any, url: str, name: str) -> Row:
    """On disk, as a browser's cache is. One in memory keeps no large file."""
    sizes: list[float] = []
    with SlowLine(url, 0) as line, tempfile.TemporaryDirectory() as profile:
        path = chromium_path(browser.browser_type)
        with browser.browser_type.launch_persistent_context(
            profile, executable_path=path, args=QUIET
        ) as context:
            for _ in range(2):
                with context.new_page() as page:
                    open_play(page, line.url, name)
                    sizes.append(line.carried / 1e6 - sum(sizes))
    return Row(
        f"{name}: sent before the first frame",
        f"{sizes[0]:.1f} MB",
        f"{sizes[1]:.2f} MB on a second visit",
    )


def measure(options: Options) -> Iterator[Row]:
    names = [name for name, at in shipped_worlds().items() if read_config(at).format_version > 1]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        with running_app(Path(folder)) as app:
            for name in names:
                yield from speed(browser, app.url, name)
                yield downloads(browser, app.url, name)
            open_play(page := browser.new_page(), app.url, "paddles")  # it never ends
        page.click("#play-start")
        keys, sizes = itertools.cycle(["ArrowUp", "ArrowDown"]), []
        for _ in range(MINUTES):
            ends = time.monotonic() + 60
            while time.monotonic() < ends:
                page.keyboard.press(next(keys), delay=700)
            sizes.append(round(sum(map(tree_megabytes, renderers()))))
        frames = int(page.get_attribute("#screen", "data-frame"))
        yield Row(
            "the tab's MB each minute, with the server stopped", str(sizes), f"{frames:,} frames"
        )
