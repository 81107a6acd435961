"""A Hub for the real huggingface_hub client, with the faults that a real one has."""

import hashlib
import re
import threading
from collections import Counter
from urllib.parse import unquote

from tests.rigs.loopback import Handler, Loopback

_RESOLVE = re.compile(
    r"(?P<cdn>/cdn)?(/datasets)?/(?P<repo>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<name>.+)"
)
_TREE = re.compile(r"/api/datasets/(?P<repo>[^/]+/[^/]+)/tree/.*")


class Hub(Loopback):
    """`files[repo, name]` is a path. `faults[name]` is gated, broken, no-ranges, cut or stall."""

    def __init__(self):
        super().__init__(_HubHandler)
        self.files, self.faults, self.sent = {}, {}, Counter()
        self.stalling, self.go_on = threading.Event(), threading.Event()

    def reset(self):
        self.go_on.set()
        self.stalling, self.go_on = threading.Event(), threading.Event()
        self.faults.clear()
        self.sent.clear()


class _HubHandler(Handler):
    def do_GET(self):
        hub = self.server
        match = _RESOLVE.fullmatch(unquote(self.path)) or _TREE.fullmatch(self.path)
        if not match or not any(repo == match["repo"] for repo, _ in hub.files):
            return self.reply(404, {"X-Error-Code": "RepoNotFound"})
        if match.re is _TREE:
            entries = [
                {"type": "file", "path": name, "size": path.stat().st_size, "oid": _etag(path)}
                for (repo, name), path in hub.files.items()
                if repo == match["repo"]
            ]
            return self.reply(200, body=entries)
        path, fault = hub.files.get((match["repo"], match["name"])), hub.faults.get(match["name"])
        if path is None:
            return self.reply(404, {"X-Error-Code": "EntryNotFound"})
        if fault in ("gated", "broken"):
            return (
                self.reply(403, {"X-Error-Code": "GatedRepo"})
                if fault == "gated"
                else self.reply(500)
            )
        if match["cdn"]:
            return self._send(path, match["name"], fault)
        # As for every large file, the Hub itself only redirects.
        commit = match["revision"] if len(match["revision"]) == 40 else "c" * 40
        linked = {"X-Linked-Etag": _etag(path), "X-Linked-Size": path.stat().st_size}
        return self.reply(
            302, {"Location": f"{hub.url}/cdn{self.path}", "X-Repo-Commit": commit, **linked}
        )

    do_HEAD = do_GET

    def _send(self, path, name, fault):
        hub, size = self.server, path.stat().st_size
        if fault == "stall":
            hub.stalling.set()
            hub.go_on.wait(120)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, stop = 0, size
        if wanted and fault != "no-ranges":
            start, stop = int(wanted[1]), min(int(wanted[2] or size) + 1, size)
            self.reply(
                206, {"Content-Range": f"bytes {start}-{stop - 1}/{size}"}, length=stop - start
            )
        else:
            self.reply(200, length=size)
        if fault == "cut" and hub.sent[name] > size / 50:
            stop, self.close_connection = (start + stop) // 2, True
        with path.open("rb") as file:
            file.seek(start)
            while self.command == "GET" and (data := file.read(min(2**16, stop - file.tell()))):
                self.wfile.write(data)
                hub.sent[name] += len(data)


def _etag(path):
    return hashlib.sha1(f"{path}{path.stat().st_mtime_ns}".encode()).hexdigest()
