"""The server's memory and transfers over all five Hub games, at their published lengths."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.processes import tree_megabytes
from benchmarks.report import Options, Row
from datasets.catalog import TINYWORLDS_REPO
from tests.rigs.app import ROOT, running_app
from tests.rigs.footage import PUBLISHED, write_published
from tests.rigs.hub import Hub


def imports_alone() -> float:
    script = "import ui.server, psutil, benchmarks.processes as p; "
    script += "print(p.tree_megabytes(psutil.Process()))"
    return float(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT))


def measure(options: Options) -> Iterator[Row]:
    hub, imports = Hub(), imports_alone()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {game: write_published(folder / f"{game}_frames.h5", game) for game in PUBLISHED}
        hub.files |= {(TINYWORLDS_REPO, file.name): file for file in files.values()}
        settings = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": folder / "hf",
            "WORLDLET_CACHE": folder / "cache",
        }
        with running_app(folder, **settings) as app:
            client = app.client()
            for game, file in files.items():
                began = time.perf_counter()
                client.predict(game, api_name="/reconstruct")
                took, size = time.perf_counter() - began, file.stat().st_size
                client.predict(game, 32, api_name="/reconstruct")
                client.predict(game, 64, api_name="/rollout")
                beyond = tree_megabytes(psutil.Process(app.pid)) - imports
                sent = f"{hub.sent[file.name] / size:.1%} of the file in {took:.1f} s"
                whole = f"{size / 1e6:.0f} MB file; {imports:.0f} MB of imports"
                yield Row(
                    f"{game}: first click; memory after", f"{sent}; {beyond:.0f} MB more", whole
                )
            client.close()
