"""Play in Chromium, against the real server on the same cores: rate, delay, and smoothness."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import Options, Row
from datasets.catalog import BUILT_IN
from tests.rigs.app import running_app
from tests.rigs.browser import chromium, open_play
from tests.rigs.loopback import SlowLine

SECONDS, DELAY = 12, 0.1
# Changes the held arrow at random times. A key has shown once a frame made after it is drawn.
_WATCH = """([seconds, keys]) => {
    const watched = (window.watched = { frames: [], delays: [], breaks: [] });
    const screen = document.querySelector("#screen");
    let wanted = null, turn = 0, ended = false;
    const send = (type, key) =>
        screen.dispatchEvent(new KeyboardEvent(type, { key, code: key, bubbles: true }));
    const press = () => {
        if (!document.querySelector("#play-start").disabled) return;
        send("keyup", keys[turn % 2]);
        wanted = { key: keys[++turn % 2], at: performance.now() };
        send("keydown", wanted.key);
    };
    screen.addEventListener("frame", ({ detail }) => {
        if (watched.done) return;
        if (ended && watched.frames.length) watched.breaks.push(watched.frames.length - 1);
        ended = false;
        watched.frames.push(performance.now());
        if (wanted && `arrow${detail.action}` !== wanted.key.toLowerCase()) return;
        if (wanted) watched.delays.push(performance.now() - wanted.at);
        if (wanted || !turn++) setTimeout(press, 20 + 150 * Math.random());
        wanted = null;
    });
    setInterval(() => {  // after a game is over
        const start = document.querySelector("#play-start");
        if (start.disabled || watched.done) return;
        [wanted, turn, ended] = [null, 0, true];
        start.click();
    }, 400);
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
            keys = ["ArrowUp", "ArrowDown"] if label == "paddles" else ["ArrowLeft", "ArrowRight"]
            page.evaluate(_WATCH, [SECONDS, keys])
        pages[0].wait_for_timeout(1000 * SECONDS + 200)
        return [page.evaluate("window.watched") for page in pages]


def rate(watched: dict[str, Any]) -> float:
    gaps = np.diff(watched["frames"])
    return 1000 / float(np.delete(gaps, watched["breaks"]).mean())


def measure(options: Options) -> Iterator[Row]:
    rates = {game.name: game.fps for game in BUILT_IN.values()} | {"base": 15}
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
        three = play(browser, app.url, ["base"] * 3)  # it is of format 1, so on the server
        found = ", ".join(f"{rate(watched):.1f}" for watched in three)
        yield Row("base: three players at once", f"{found} fps", "15 fps")
        with SlowLine(app.url, DELAY) as line:
            (watched,) = play(browser, line.url, ["base"])
        low, high = np.quantile(np.diff(watched["frames"]), [0.01, 0.99])
        smooth = f"{rate(watched):.1f} fps; 98% of frames {low:.0f} to {high:.0f} ms apart"
        yield Row(f"{1000 * DELAY:.0f} ms of delay each way, ± 15%", smooth, "67 ms apart")
