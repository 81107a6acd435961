"""Visitors' uploads and results on the server's disk, and their deletion."""

import contextlib
import os
import secrets
import shutil
import threading
import time
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder

from utils.errors import WorldletError, quoted
from utils.files import cache_dir, writing

KEPT_SECONDS = 3600
SWEEP_SECONDS = 120
NOT_AN_UPLOAD = (
    "The video must be a file uploaded within the last hour; a path or a URL is not taken. "
    "With gradio_client, pass handle_file('clip.mp4')."
)


def max_upload_mb() -> float:
    text = os.environ.get("WORLDLET_MAX_UPLOAD_MB") or "2048"
    with contextlib.suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise WorldletError(f"WORLDLET_MAX_UPLOAD_MB must be a number above 0, not {quoted(text)}.")


def result_path(name: str) -> Path:
    """In an unguessable folder inside Gradio's own, from where it is served without a copy."""
    folder = _results() / secrets.token_hex(16)
    with writing(folder / name):
        folder.mkdir(parents=True)
    return folder / name


def uploaded_path(file: Any) -> Path:
    """`file` is what the client sent, unchecked. Only a file that was uploaded here is taken."""
    given = file.get("path") if isinstance(file, dict) else None
    if isinstance(given, str) and "\0" not in given:
        path = Path(os.path.realpath(given))
        if path.is_relative_to(os.path.realpath(get_upload_folder())) and os.path.isfile(path):
            return path
    raise WorldletError(NOT_AN_UPLOAD)


def sweep() -> None:
    """Gradio deletes the uploads themselves. This deletes what was made from them, and results."""
    for path in (*_results().glob("*"), *cache_dir("uploads").glob("*")):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def keep_sweeping() -> None:
    def loop() -> None:
        while True:
            sweep()
            time.sleep(SWEEP_SECONDS)

    threading.Thread(target=loop, daemon=True).start()


def _results() -> Path:
    return Path(get_upload_folder()) / "worldlet"
