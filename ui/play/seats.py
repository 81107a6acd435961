"""The games that are open, and the few seats at which they can run."""

import asyncio
import os
import secrets
import time
from dataclasses import dataclass, field

from ui.play.dreamer import Dreamer
from ui.play.session import Play
from utils.devices import usable_cores
from utils.errors import WorldletError, quoted

SILENT_SECONDS = 4  # the page reports every second, so after this it is gone
IDLE_SECONDS = 300  # with no key pressed
KEPT_SECONDS = 900  # for a paused game
_MOST_OPEN = 32
_MOST_SEATS = 12  # each is a process, with its own copy of torch in memory


class NoSeat(WorldletError):
    """Asking again may get one."""


def seat_count() -> int:
    """A step takes about a third of a core, at 15 a second."""
    if text := os.environ.get("WORLDLET_SEATS", "").strip():
        if not text.isdecimal() or not int(text):
            raise WorldletError(
                f"WORLDLET_SEATS must be a whole number above 0, not {quoted(text)}."
            )
        return int(text)
    return min(_MOST_SEATS, 3 * usable_cores() // 2)


@dataclass
class Table:
    play: Play
    stream: object | None = None  # who may tick it; it holds a seat while there is one
    dreamer: Dreamer | None = None  # the seat that it has, or had last
    pressed: asyncio.Event = field(default_factory=asyncio.Event)  # a new key awaits a frame
    order: int = -1  # of the last report that was taken
    heard: float = field(default_factory=time.monotonic)
    touched: float = field(default_factory=time.monotonic)

    def why_to_stop(self) -> str:
        if time.monotonic() - self.heard > SILENT_SECONDS:
            return "Paused: the server heard nothing from this page."
        if time.monotonic() - self.touched > IDLE_SECONDS:
            return f"Paused after {IDLE_SECONDS // 60} minutes with no key, to free the seat."
        return ""

    @property
    def seated(self) -> bool:
        return self.stream is not None and not self.why_to_stop()


class Seats:
    """Used from the server's event loop alone, so it needs no lock."""

    def __init__(self) -> None:
        self.count = seat_count()
        self._dreamers = [Dreamer() for _ in range(self.count)]
        self._tables: dict[str, Table] = {}

    def open(self, play: Play) -> str:
        """Returns the ticket, which is all that reaches this game, and cannot be guessed."""
        paused = sorted((t.heard, key) for key, t in self._tables.items() if not t.seated)
        for number, (heard, ticket) in enumerate(paused):
            if len(paused) - number >= _MOST_OPEN or time.monotonic() - heard > KEPT_SECONDS:
                self.close(ticket)
        self._tables[ticket := secrets.token_hex(16)] = Table(play)
        for dreamer in self._dreamers[: len(self._tables)]:  # to be ready by the press of Start
            dreamer.wake()
        return ticket

    def close(self, ticket: str) -> None:
        if table := self._tables.pop(ticket, None):
            table.stream = None

    def find(self, ticket: str) -> Table:
        if ticket not in self._tables:
            raise WorldletError("This game has ended. Press Begin anew.")
        return self._tables[ticket]

    def take(self, table: Table) -> object:
        """A new stream for the table, in the place of any earlier one."""
        others = [other for other in self._tables.values() if other is not table]
        taken = [other.dreamer for other in others if other.seated]
        if not (free := [dreamer for dreamer in self._dreamers if dreamer not in taken]):
            raise NoSeat(
                f"Every seat is taken: this server runs {self.count} at once. Waiting for one…"
            )
        if table.dreamer not in free:
            table.dreamer = free[0]
        for other in others:
            if other.dreamer is table.dreamer:  # a silent page may not come back to life in it
                other.stream = None
        table.stream, table.heard, table.touched = object(), time.monotonic(), time.monotonic()
        return table.stream
