"""How long jobs tell their caller how far they are."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

from utils.errors import printable

_PLAIN_SECONDS = 30
Report = Callable[[str, float | None], None]  # what is being done, and the share done if known


def silent(doing: str, share: float | None) -> None:
    """Reports to nobody."""


def throttled(report: Report, seconds: float = 0.25, *, first: bool = True) -> Report:
    """Passes on a few reports a second, for where each is a message to another process."""
    last = -math.inf if first else time.monotonic()

    def sometimes(doing: str, share: float | None) -> None:
        nonlocal last
        if time.monotonic() - last > seconds:
            last = time.monotonic()
            report(doing, share)

    return sometimes


def between(report: Report, start: float, stop: float) -> Report:
    """For one part of a job, which takes its share from `start` to `stop`."""
    return lambda doing, share: report(doing, start + (stop - start) * min(share or 0, 1))


def say(line: str) -> None:
    """On stderr, above any bar."""
    tqdm.write(printable(line), file=sys.stderr)


def _line(doing: str, share: float | None) -> None:
    say(doing + ("" if share is None else f": {share:.0%}"))


@contextlib.contextmanager
def live_line() -> Iterator[Callable[[str], None]]:
    """A line on stderr that each call rewrites; where that is no terminal, a line now and then."""
    if not sys.stderr.isatty():
        sometimes = throttled(_line, _PLAIN_SECONDS, first=False)
        yield lambda text: sometimes(text, None)
        return
    with tqdm(bar_format="{elapsed} {desc}", leave=False) as line:
        yield line.set_description_str


@contextlib.contextmanager
def progress_bars() -> Iterator[Report]:
    """A bar on stderr for each job, with the time left. A job of under a second shows none.

    Where stderr is no terminal, a plain line now and then takes the bars' place.
    """
    if not sys.stderr.isatty():
        yield throttled(_line, _PLAIN_SECONDS, first=False)
        return
    bars: dict[str, tqdm] = {}

    def report(doing: str, share: float | None) -> None:
        if doing not in bars:
            while bars:
                bars.popitem()[1].close()
            layout = "{desc}: {elapsed}" if share is None else "{l_bar}{bar}| {remaining} left"
            start = share or 0
            bars[doing] = tqdm(
                desc=printable(doing),
                total=1,
                initial=start,
                bar_format=layout,
                delay=1,
                mininterval=0.5,
                miniters=0,
            )
        bars[doing].update(min(share or 0, 1) - bars[doing].n)

    try:
        yield report
    finally:
        for bar in bars.values():
            bar.close()
