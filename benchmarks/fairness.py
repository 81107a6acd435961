"""How soon the server is up, and how a short call fares beside one visitor's longest ones."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.report import Options, Row, seconds
from tests.rigs.app import running_app
from tests.rigs.footage import scrolling, write_video

CALLS = 40


def measure(options: Options) -> Iterator[Row]:
    imports = seconds(lambda: subprocess.run([sys.executable, "-c", "import gradio, torch"]))
    with tempfile.TemporaryDirectory() as name:
        folder, began = Path(name), time.perf_counter()
        with running_app(folder, WORLDLET_CACHE=folder / "cache") as app:
            took = f"{time.perf_counter() - began:.1f} s"
            yield Row(
                "to the first page, with no cache",
                took,
                f"{imports:.1f} s to import gradio and torch",
            )
            client, video = app.client(), write_video(folder / "a.mp4", scrolling(3000, 64, 64))

            def times() -> list[float]:
                return [
                    seconds(lambda: client.predict("coinrun", api_name="/reconstruct"))
                    for _ in range(CALLS)
                ]

            idle = float(np.median(times()))
            rollouts = [["freedoom", 256, None, "", 0, "", "mp4"]] * 10
            with (
                app.vanishing_client("create_world", [app.uploaded(video), 600]) as training,
                app.vanishing_client("rollout", *rollouts) as dreaming,
            ):
                assert any("Training the" in str(event) for event in training)
                assert any("Dreaming" in str(event) for event in dreaming)
                busy = float(np.quantile(times(), 0.95))
            client.close()
    measured = f"95% within {busy:.2f} s, {busy / idle:.1f} times"
    yield Row(
        "/reconstruct beside ten long rollouts and a training", measured, f"{idle:.2f} s idle"
    )
