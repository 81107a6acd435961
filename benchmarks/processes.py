"""Runs a job in a fresh process, so that its time and its peak memory are its own."""

import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak, beyond what the imports took
    result: Any


def tree_megabytes(process: psutil.Process) -> float:
    """Resident memory of a process and its living children.

    Mapped files are left out where the system tells them apart: it may drop a library's idle
    pages at any time, which would hide a leak.
    """
    total = 0
    for each in (process, *process.children(recursive=True)):
        try:
            memory = each.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
        except psutil.NoSuchProcess:
            continue
    return total / 1e6


def alone(job: Callable[..., Any], *arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, job, arguments).result()


def _measure(job: Callable[..., Any], arguments: tuple[Any, ...]) -> Cost:
    me, done = psutil.Process(), threading.Event()
    before = peak = me.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.01):
            peak = max(peak, me.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    result = job(*arguments)
    seconds = time.perf_counter() - began
    done.set()
    return Cost(seconds, (max(peak, me.memory_info().rss) - before) / 1e6, result)
