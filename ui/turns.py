"""Shares a scarce thing among visitors, so that nobody waits behind all of another's calls."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from utils.errors import WorldletError
from utils.progress import Report

MOST_CALLS = 16  # of one visitor; each holds a thread of the server


@dataclass(eq=False)
class _Call:
    slots: int


class Turns:
    """A visitor has one call running at a time. After each, they go to the end of the line."""

    def __init__(self, slots: int, waiting: str) -> None:
        self.slots, self._waiting = slots, waiting
        self._line: dict[object, list[_Call]] = {}
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def take(self, visitor: object, report: Report, slots: int = 1) -> Iterator[None]:
        """`report` is told of the wait, and may raise to give up."""
        call = _Call(slots)
        with self._changed:
            if len(own := self._line.setdefault(visitor, [])) >= MOST_CALLS:
                raise WorldletError(
                    f"You have {MOST_CALLS} calls under way, which is the limit. Wait for one."
                )
            own.append(call)
        try:
            while not self._wait(call):
                report(self._waiting, None)
            yield
        finally:
            with self._changed:
                if own[0] is call:
                    del self._line[visitor]
                own.remove(call)
                if own:
                    self._line.setdefault(visitor, own)
                self._changed.notify_all()

    def _wait(self, call: _Call) -> bool:
        def may_run() -> bool:
            taken = 0
            for first, *_ in self._line.values():
                taken += first.slots
                if first is call:
                    return taken <= self.slots
            return False

        with self._changed:
            return self._changed.wait_for(may_run, 0.25)
