"""Runs the real app in a process of its own."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from gradio_client import Client

from tests.rigs.loopback import free_port

ROOT = Path(__file__).resolve().parents[2]


class App(NamedTuple):
    url: str
    pid: int
    folder: Path

    def client(self):
        # The server is plain HTTP, and the client would load every certificate for each request.
        downloads = self.folder / "downloads"
        return Client(self.url, verbose=False, download_files=downloads, ssl_verify=False)

    @contextlib.contextmanager
    def vanishing_client(self, endpoint, *calls):
        """Makes the calls, gives their events, and then drops its connection without a word."""
        session = secrets.token_hex(8)
        config = httpx.get(f"{self.url}/config").json()["dependencies"]
        index = next(each["id"] for each in config if each["api_name"] == endpoint)
        for data in calls:
            asked = {"data": data, "fn_index": index, "session_hash": session}
            httpx.post(f"{self.url}/gradio_api/queue/join", json=asked).raise_for_status()
        with urllib.request.urlopen(
            f"{self.url}/gradio_api/queue/data?session_hash={session}"
        ) as lines:
            yield (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))

    def upload(self, path):
        with path.open("rb") as file:
            return httpx.post(f"{self.url}/gradio_api/upload", files={"files": file}, timeout=120)

    def uploaded(self, path):
        return {"path": self.upload(path).json()[0], "meta": {"_type": "gradio.FileData"}}


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextlib.contextmanager
def running_app(
    folder, *, command=("app.py",), python=sys.executable, cwd=ROOT, port=None, **settings
):
    port, log = port or free_port(), folder / "app.log"
    environment = os.environ | {
        "GRADIO_SERVER_NAME": "127.0.0.1",
        "GRADIO_SERVER_PORT": str(port),
        "GRADIO_TEMP_DIR": str(folder / "gradio"),
        "GRADIO_ANALYTICS_ENABLED": "False",
        **{name: str(value) for name, value in settings.items()},
    }
    with log.open("w") as output:
        server = psutil.Popen(
            [python, *command],
            cwd=cwd,
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    url = f"http://127.0.0.1:{port}"
    try:
        deadline = time.monotonic() + 240
        while not _answers(url):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield App(url, server.pid, folder)
    finally:
        kill_tree(server)


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def _answers(url):
    try:
        with urllib.request.urlopen(f"{url}/config", timeout=5):
            return True
    except OSError:
        return False
