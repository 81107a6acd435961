"""Firefox, by WebDriver BiDi: Playwright drives only a build of its own."""

import contextlib
import itertools
import json
import shutil
import subprocess

import psutil
from websockets.sync.client import connect

from tests.rigs.app import eventually, kill_tree
from tests.rigs.loopback import free_port

FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")


class Page:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self._ask("session.new", capabilities={})
        self._context = self._ask("browsingContext.create", type="tab")["context"]

    def _ask(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        answer = json.loads(self._socket.recv(120))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, url):
        self._ask("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        target = {"context": self._context}
        found = self._ask(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert found["type"] == "success", found
        return found["result"].get("value")

    def hold(self, key):
        keys = {"type": "key", "id": "keys", "actions": [{"type": "keyDown", "value": key}]}
        self._ask("input.performActions", context=self._context, actions=[keys])


@contextlib.contextmanager
def firefox(profile):
    """Every other host is sent to a proxy that is not there."""
    profile.mkdir()
    port, log = free_port(), profile / "log"
    proxy = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1"}
    proxy |= dict.fromkeys(("http_port", "ssl_port"), free_port())
    lines = (f'user_pref("network.proxy.{k}", {json.dumps(v)});' for k, v in proxy.items())
    (profile / "user.js").write_text("\n".join(lines))
    words = [FIREFOX, "--headless", "--profile", profile, f"--remote-debugging-port={port}"]
    with log.open("w") as output:
        process = psutil.Popen(words, stdout=output, stderr=subprocess.STDOUT)
    try:
        eventually(lambda: "BiDi listening" in log.read_text())
        with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as socket:
            yield Page(socket)
    finally:
        kill_tree(process)
