"""Thirty visitors on a rehearsed ZeroGPU Space, while its Hub and its scheduler fail now and then.

They browse, call, upload, train, play and vanish. Files are kept for three minutes.
"""

import collections
import contextlib
import itertools
import os
import random
import re
import shutil
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from gradio_client import handle_file
from gradio_client.exceptions import AppError

from benchmarks.report import Options, Row
from datasets.catalog import TINYWORLDS_REPO
from tests.rigs.app import running_app
from tests.rigs.footage import scrolling, write_published, write_video
from tests.rigs.hub import Hub
from tests.rigs.player import Player
from tests.rigs.zerogpu import OneGpu

MINUTES, VISITORS, KEPT_MINUTES = 20, 30, 3
_PAUSE = 25  # a visitor's mean seconds between deeds
_CALLS = list(
    itertools.product(("/reconstruct", "/rollout"), ("coinrun", "paddles", "pong"), (0, 1))
)
_DEEDS = {
    "browse": 25,
    "call": 45,
    "upload": 10,
    "bad_upload": 4,
    "train": 1,
    "play": 10,
    "vanish": 5,
}


class Crowd:
    def __init__(self, app: Any) -> None:
        self.app, self.counts = app, collections.Counter[str]()
        with contextlib.closing(app.client()) as client:
            self._right = {call: _answer(client, *call) for call in _CALLS}

    def visit(self, number: int, over: threading.Event) -> None:
        rng, client = random.Random(number), self.app.client()
        while not over.wait(rng.expovariate(1 / _PAUSE)):
            (deed,) = rng.choices(list(_DEEDS), list(_DEEDS.values()))
            if rng.random() < 0.2:  # another takes this one's place
                client.close()
                client = self.app.client()
            self.counts["deeds"] += 1
            try:
                getattr(self, deed)(client, rng)
            except Exception as error:
                kind = "told" if isinstance(error, AppError) else type(error).__name__
                self.counts[f"{kind}: {re.sub(r'[0-9]{4,}', 'N', str(error))}"] += 1
        client.close()

    def browse(self, client: Any, rng: random.Random) -> None:
        with httpx.Client(base_url=self.app.url, timeout=120) as web:
            page = web.get("/").raise_for_status().text
            files = web.post("/play/find", json={"choice": "paddles"}).json()["files"]
            for path in (re.findall(r'/gradio_api/file=[^"]+', page)[0], f"/{files}step.onnx"):
                web.get(path).raise_for_status()

    def call(self, client: Any, rng: random.Random) -> None:
        call = rng.choice(_CALLS)
        assert _answer(client, *call) == self._right[call], "a wrong answer"

    def upload(self, client: Any, rng: random.Random) -> None:
        tokens = client.predict(handle_file(self._video(rng)), api_name="/tokenize")
        assert len(np.load(tokens)["tokens"]) == 200, "a wrong answer"

    def bad_upload(self, client: Any, rng: random.Random) -> None:
        (path := self.app.folder / f"{rng.getrandbits(48)}.mp4").write_bytes(rng.randbytes(2**22))
        client.predict(handle_file(path), api_name="/tokenize")

    def train(self, client: Any, rng: random.Random) -> None:
        made = client.predict(handle_file(self._video(rng)), 5, api_name="/create_world")[1]
        client.predict("coinrun", 2, world=made["world"], api_name="/rollout")

    def play(self, client: Any, rng: random.Random) -> None:
        with Player(self.app.url, "racer").stream() as events:
            for event in itertools.islice(events, 30):
                if "stopped" in event:
                    raise AppError(event["stopped"])

    def vanish(self, client: Any, rng: random.Random) -> None:
        calls: Any = ["rollout", *[["paddles", 256, None, "", 0, "", "mp4"]] * 3]
        if rng.random() < 0.2:
            calls = ["create_world", [self.app.uploaded(self._video(rng)), 60]]
        with self.app.vanishing_client(*calls):
            time.sleep(rng.uniform(0, 3))

    def _video(self, rng: random.Random) -> Path:
        seed = rng.getrandbits(31)
        return write_video(
            self.app.folder / f"{seed}.mp4", scrolling(200, 64, 64, seed=seed), fps=15
        )


def _answer(client: Any, endpoint: str, game: str, seed: int) -> list[int]:
    file = client.predict(game, 4, seed=seed, format="npz", api_name=endpoint)[0]
    return [zlib.crc32(array.tobytes()) for array in np.load(file).values()]


def _usage(app: Any) -> tuple[float, float]:
    """In MB. A page that forked workers share counts once."""
    server, memory, disk = psutil.Process(app.pid), 0, 0
    for each in (server, *server.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            memory += each.memory_full_info().pss
    for top in ("gradio", "cache/uploads"):
        for folder, _, names in os.walk(app.folder / top):
            with contextlib.suppress(OSError):  # it has just gone
                disk += sum(Path(folder, name).stat().st_size for name in names)
    return memory / 1e6, disk / 1e6


def measure(options: Options) -> Iterator[Row]:
    hub, gpu, rng, over, usage = Hub(), OneGpu(), random.Random(0), threading.Event(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pong = write_published(folder / "pong_frames.h5", "pong", shrink=8)
        hub.files[TINYWORLDS_REPO, pong.name] = pong
        settings = {
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": gpu.url,
            "HOME": folder,
        }
        settings |= {
            "HF_ENDPOINT": hub.url,
            "WORLDLET_DEVICE": "cpu",
            "WORLDLET_CACHE": folder / "cache",
        }
        command = "-m", "tests.rigs.zerogpu"
        with running_app(
            folder, command=command, WORLDLET_KEEP_MINUTES=KEPT_MINUTES, **settings
        ) as app:
            crowd, ends = Crowd(app), time.monotonic() + 60 * MINUTES
            with ThreadPoolExecutor(VISITORS) as pool, contextlib.ExitStack() as ending:
                ending.callback(over.set)
                visits = [pool.submit(crowd.visit, number, over) for number in range(VISITORS)]
                while time.monotonic() < ends:
                    if rng.random() < 0.1:
                        hub.reset()
                        hub.faults[pong.name] = rng.choice([None, "flaky", "stall", "broken"])
                        shutil.rmtree(folder / "cache/slabs", ignore_errors=True)
                    gpu.failing, gpu.refusing = (
                        rng.choice([None] * 12 + [401, 500]),
                        rng.random() < 0.05,
                    )
                    usage.append(_usage(app))
                    time.sleep(5)
            for visit in visits:
                visit.result()
            time.sleep(30)
            children = psutil.Process(app.pid).children(recursive=True)
            seats = sum("ui.play.dreamer" in each.cmdline()[-1] for each in children)
            warm = sum(each.pid in gpu.warm for each in children)
        log = (folder / "app.log").read_text("utf-8")
        (options.out).mkdir(parents=True, exist_ok=True)
        (options.out / "soak.log").write_text(log, "utf-8")
    for figure, column in zip(("memory", "disk"), np.transpose(usage), strict=True):
        peaks = ", ".join(f"{part.max():.0f}" for part in np.array_split(column, 5))
        yield Row(f"peak {figure} in each fifth of the time", f"{peaks} MB", "")
    yield Row("HTTP 500", str(log.count("Exception in ASGI")), f"{crowd.counts.pop('deeds')} deeds")
    yield Row(
        "processes left behind",
        str(len(children) - seats - warm),
        f"{seats} seats, {warm} warm workers",
    )
    for failure, count in crowd.counts.most_common():
        yield Row("a failure", failure, f"{count} times")
