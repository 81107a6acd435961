"""Starts the server as soon as it can be. Most of that time goes to importing Gradio and torch."""

import contextlib
import gc
import threading
from typing import Any

from datasets.catalog import BUILT_IN
from datasets.opening import open_game
from utils.errors import WorldletError
from utils.memory import share_heaps
from utils.progress import Report, silent
from utils.subprocesses import run_apart


def launch(**options: Any) -> None:
    """Takes the options of `ui.server.prepare`."""
    share_heaps()
    gc.disable()  # the imports make a million objects, and no garbage
    threading.Thread(target=_unpack_apart, daemon=True).start()
    from ui.server import prepare

    serve = prepare(**options)
    gc.freeze()
    gc.enable()
    serve()


def _unpack_apart() -> None:
    """The opening picture's footage, on another core."""
    with contextlib.suppress(WorldletError):  # the page then tries, and tells why it fails
        run_apart(_unpack, silent, stopped="")


def _unpack(report: Report) -> None:
    open_game(next(iter(BUILT_IN.values())))
