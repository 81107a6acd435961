"""Prints a benchmark's figures as a Markdown table, under the name of the CPU."""

import os
import time
from collections.abc import Callable, Iterable

from utils.devices import describe_cpu


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\nOn {describe_cpu()}, {os.cpu_count()} cores:\n")
    titles = list(header)
    for row in (titles, ["---"] * len(titles), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began
