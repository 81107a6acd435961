"""Ctrl-C, for work that must end tidily."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_stop(note: Callable[[], object]) -> Iterator[None]:
    """Within it, Ctrl-C and SIGTERM only call `note`."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    wanted = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, lambda *_: note()) for number in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
