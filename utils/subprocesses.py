"""Runs functions of ours in a process of their own, and passes back progress, results and errors.

Each side unpickles only what the other wrote. multiprocessing would either fork a server full of
threads, or import the whole app again in every child; and loky's workers outlive a killed parent.
"""

import contextlib
import gc
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

from utils.errors import Vanished, WorldletError
from utils.progress import Report, silent

Result = TypeVar("Result")
_NICENESS = 10
_PULSE = 0.25  # seconds
_SETTINGS = {
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_XET": "1",  # it tells no progress, and its errors name no cause
    "WORLDLET_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "SPACES_ZERO_GPU": "false",
    # A thread that spins for a preempted one wastes a core, but one that sleeps at once is slower
    # than no second thread.
    "GOMP_SPINCOUNT": "20000",
    "KMP_BLOCKTIME": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Or glibc hands every step's tensors back to the system, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


class Stalled(Exception):
    """The work has reported nothing for too long."""


class Worker:
    """A child that ends with its parent. It imports the module `preload` while it waits."""

    def __init__(self, *, threads: int = 1, low_priority: bool = False, preload: str = "") -> None:
        root = Path(__file__).resolve().parents[__name__.count(".")]
        start = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import main; main()"
        settings = _SETTINGS | {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
        self._child = subprocess.Popen(
            [sys.executable, "-c", start, str(root), str(_NICENESS * low_priority), preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
            creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0) * low_priority,
        )

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def run(
        self,
        work: Callable[[Report], Result],
        report: Report = silent,
        *,
        stopped: str,
        patience: float = math.inf,
    ) -> Result:
        """`stopped` is the message if the child dies. After any error, the child is gone.

        The work's last report is repeated a few times a second, so `report` can end it by raising.
        Once it has reported, it may be silent for `patience` seconds.
        """
        last, heard = None, math.inf
        try:
            for kind, content in self._answers(work):
                if kind == "result":
                    return content
                if kind == "error":
                    raise content
                if kind == "progress":
                    last, heard = content, time.monotonic()
                elif time.monotonic() - heard > patience:
                    raise Stalled
                if last:
                    report(*last)
            raise WorldletError(stopped)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with contextlib.suppress(OSError), self._child:
            self._child.kill()
        self._child.wait()

    def _answers(self, work: object) -> Iterator[tuple[str, Any]]:
        assert self._child.stdin and self._child.stdout
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            _send(work, self._child.stdin)
            while True:
                yield pickle.load(self._child.stdout)


def run_apart(
    work: Callable[[Report], Result],
    report: Report,
    *,
    stopped: str,
    patience: float = math.inf,
    threads: int = 1,
    low_priority: bool = False,
) -> Result:
    with contextlib.closing(Worker(threads=threads, low_priority=low_priority)) as worker:
        return worker.run(work, report, stopped=stopped, patience=patience)


def main() -> None:
    """The child."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if hasattr(os, "nice"):
        os.nice(int(sys.argv[2]))
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not pass for an answer
    gc.disable()  # until the first work has been unpickled, which imports what it needs
    if preload := sys.argv[3]:
        __import__(preload)
    waiting: queue.SimpleQueue[Callable[[Report], object]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                waiting.put(pickle.load(orders))
        except EOFError:  # the parent has gone
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    sending, working = threading.Lock(), threading.Event()

    def tell(kind: str, content: object = None) -> None:
        with sending:
            _send((kind, content), answers)

    def pulse() -> None:
        with contextlib.suppress(OSError):  # the parent has gone
            while working.wait():
                tell("pulse")
                time.sleep(_PULSE)

    for helper in (listen, pulse):
        threading.Thread(target=helper, daemon=True).start()
    while True:
        work = waiting.get()
        gc.enable()
        working.set()
        try:
            tell("result", work(lambda *progress: tell("progress", progress)))
        except WorldletError as error:
            tell("error", (Vanished if isinstance(error, Vanished) else WorldletError)(str(error)))
        working.clear()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
