"""Play in Chromium, against the real server on the same cores: rate, delay, and smoothness."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.report import Options, Row, seconds
from datasets.catalog import BUILT_IN
from tests.rigs.app import running_app
from tests.rigs.browser import chromium, open_play
from tests.rigs.loopback import SlowLine

SECONDS, DELAY = 12, 0.1
# Changes the held arrow at random times. A key has shown once a frame made after it is drawn.
_WATCH = """([seconds, keys]) => {
    const watched = (window.watched = { frames: [], delays: [] });
    const screen = document.querySelector("#screen");
    let wanted = null, turn = 0;
    const send = (type, key) =>
        screen.dispatchEvent(new KeyboardEvent(type, { key, code: key, bubbles: true }));
    const press = () => {
        send("keyup", keys[turn % 2]);
        wanted = { key: keys[++turn % 2], at: performance.now() };
        send("keydown", wanted.key);
    };
    screen.addEventListener("frame", ({ detail }) => {
        if (watched.done) return;
        watched.frames.push(performance.now());
        if (wanted && `arrow${detail.action}` !== wanted.key.toLowerCase()) return;
        if (wanted) watched.delays.push(performance.now() - wanted.at);
        if (wanted || !turn++) setTimeout(press, 20 + 150 * Math.random());
        wanted = null;
    });
    setTimeout(() => (watched.done = true), 1000 * seconds);
}"""


def play(browser: Any, url: str, labels: list[str]) -> list[dict[str, Any]]:
    """One player for each label, all at once."""
    with contextlib.ExitStack() as stack:
        pages = [stack.enter_context(browser.new_page()) for _ in labels]
        for page, label in zip(pages, labels, strict=True):
            open_play(page, url, label)
        for page in pages:
            page.click("#play-start")
        pages[0].wait_for_timeout(3000)
        for page, label in zip(pages, labels, strict=True):
            keys = ["ArrowUp", "ArrowDown"] if label == "Paddles" else ["ArrowLeft", "ArrowRight"]
            page.evaluate(_WATCH, [SECONDS, keys])
        pages[0].wait_for_timeout(1000 * SECONDS + 200)
        return [page.evaluate("window.watched") for page in pages]


def rate(watched: dict[str, Any]) -> float:
    return 1000 / float(np.diff(watched["frames"]).mean())


def product() -> float:
    """The milliseconds that `dreaming`'s yardstick takes just now."""
    torch.set_num_threads(1)
    matrix = torch.randn(1024, 1024)
    return 1000 * float(np.median([seconds(lambda: matrix @ matrix) for _ in range(20)]))


def measure(options: Options) -> Iterator[Row]:
    rates = {game.title: game.fps for game in BUILT_IN.values()} | {"A made-up game": 15}
    with (
        tempfile.TemporaryDirectory() as folder,
        running_app(Path(folder)) as app,
        chromium() as browser,
    ):
        for label, fps in rates.items():
            (watched,) = play(browser, app.url, [label])
            delays = watched["delays"]
            keys = f"95% of {len(delays)} keys within {np.quantile(delays, 0.95):.0f} ms"
            yield Row(f"{label}: one player", f"{rate(watched):.1f} fps; {keys}", f"{fps} fps")
        three = ["CoinRun", "Racer", "Freedoom"]
        for _ in range(3):  # this takes all of the machine, so it feels every swing in its speed
            before, all_watched, after = product(), play(browser, app.url, three), product()
            found = ", ".join(f"{rate(watched):.1f}" for watched in all_watched)
            pace = f"15 fps; a product took {before:.0f} ms before and {after:.0f} after"
            yield Row(f"three at once: {', '.join(three)}", f"{found} fps", pace)
        with SlowLine(app.url, DELAY) as line:
            (watched,) = play(browser, line.url, ["Racer"])
        low, high = np.quantile(np.diff(watched["frames"]), [0.01, 0.99])
        smooth = f"{rate(watched):.1f} fps; 98% of frames {low:.0f} to {high:.0f} ms apart"
        yield Row(f"{1000 * DELAY:.0f} ms of delay each way, ± 15%", smooth, "67 ms apart")
