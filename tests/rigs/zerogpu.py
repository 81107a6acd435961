"""The ZeroGPU rehearsal: the real `spaces` package forks and pickles, and the CPU computes.

Run as a module, this starts the app with only the calls that need a real GPU taken out.
"""

import contextlib
import os
import runpy
import signal
import threading
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.rigs.loopback import Handler, Loopback


class DeviceApi(Loopback):
    def __init__(self):
        super().__init__(_DeviceHandler)
        self.refusing, self.failing, self.calls = False, None, []  # `failing` is a status

    def admits(self, path, query):
        return True

    def made(self, name):
        return [query for path, query in self.calls if path == f"/{name}"]


class OneGpu(DeviceApi):
    """Serves one call at a time, and ends each worker that it is done with."""

    def __init__(self):
        super().__init__()
        self._free, self._task, self._workers = threading.Lock(), None, {}

    @property
    def warm(self):
        return set(self._workers.values())

    def admits(self, path, query):
        if path == "/schedule":
            if not self._free.acquire(timeout=3):
                return False
            self._task = query["taskId"]
        elif path == "/allow" or query.get("fail", "").lower() == "true":
            with contextlib.suppress(KeyError, OSError):
                os.kill(self._workers.pop(self._task), signal.SIGKILL)
        if path == "/allow":
            self._workers[self._task] = int(query["pid"])
        if path == "/release":
            self._free.release()
        return True


class _DeviceHandler(Handler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        address = urlsplit(self.path)
        self.server.calls.append((address.path, query := dict(parse_qsl(address.query))))
        if address.path != "/schedule":
            self.server.admits(address.path, query)
            return self.reply(200)
        if self.server.failing:
            return self.reply(self.server.failing)
        if self.server.refusing:
            return self.reply(429, body={"left": 3, "wait": 100})
        if not self.server.admits(address.path, query):
            return self.reply(503)
        return self.reply(
            200, body={"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "yes"}
        )


if __name__ == "__main__":
    from spaces.zero import torch as zero_torch

    zero_torch.init = zero_torch.move = lambda *_, **__: None
    pack = zero_torch.pack

    def noting_pack():
        (Path.home() / "staged-bytes").write_text(str(size := pack()))
        return size

    zero_torch.pack = noting_pack
    runpy.run_path("app.py", run_name="__main__")
