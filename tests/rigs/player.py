"""A player without a browser: speaks to Play's routes as the page does."""

import contextlib
import itertools
import json
import threading
import time
import urllib.error
import urllib.request


class Refused(Exception):
    pass


class Player:
    def __init__(self, url, choice, seed=0):
        self.root, self._orders, self._held = f"{url}/play", itertools.count(), {"keys": []}
        self.game = json.loads(self.ask("open", {"choice": choice, "seed": seed}))
        self.ticket = self.game["ticket"]

    def ask(self, path, body=None):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(f"{self.root}/{path}", data, timeout=120) as answer:
                return answer.read()
        except urllib.error.HTTPError as error:
            raise Refused(json.loads(error.read())["error"]) from None

    def hold(self, *keys, **more):
        self._held = {"keys": keys, **more}
        self._report()

    def _report(self):
        self.ask(f"{self.ticket}/keys", {"order": next(self._orders)} | self._held)

    @contextlib.contextmanager
    def stream(self, silent=False):
        """Gives the events, one after another. Unless `silent`, it reports every second."""
        over = threading.Event()

        def keep_reporting():
            while not silent and not over.wait(1):
                self._report()

        with urllib.request.urlopen(f"{self.root}/{self.ticket}/frames", timeout=120) as answer:
            (reporter := threading.Thread(target=keep_reporting)).start()
            try:
                yield (json.loads(line[5:]) for line in answer if line.startswith(b"data:"))
            finally:
                over.set()
                reporter.join()

    def first_event(self):
        with self.stream(silent=True) as events:
            return next(events)

    def wait_for_seat(self):
        deadline = time.monotonic() + 60
        while "stopped" in (event := self.first_event()):
            assert time.monotonic() < deadline, event
            time.sleep(0.1)
