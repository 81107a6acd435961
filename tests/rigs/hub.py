"""A Hub for the real huggingface_hub client, with the faults that a real one has."""

import base64
import hashlib
import itertools
import json
import re
import tempfile
import threading
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

from tests.rigs.loopback import Handler, Loopback

_RESOLVE = re.compile(
    r"(?P<cdn>/cdn)?(/datasets|/spaces)?/(?P<repo>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<name>.+)"
)
_TREE = re.compile(r"/api/(datasets|models|spaces)/(?P<repo>[^/]+/[^/]+)/tree/.*")
_INFO = re.compile(r"/api/(models|spaces)/(?P<repo>[^/]+/[^/?]+)")
_WRITE = re.compile(
    r"(/api/\w+|/spaces)?/(?P<repo>[^/]+/[^/]+?)"
    r"(\.git/info/lfs/objects)?/(?P<verb>preupload|batch|commit|hardware).*"
)
WRITE_TOKEN, READ_TOKEN = "hf_canWrite0123456789", "hf_onlyReads0123456789"


class Hub(Loopback):
    """`files[repo, name]` is a path.

    `faults[name]` is gated, broken, flaky, no-ranges, cut, trickle or stall. A flaky file answers
    some requests with 429 or 503, and breaks some off. `faults[repo]` is limited.
    """

    def __init__(self):
        super().__init__(_HubHandler)
        self.files, self.faults, self.sent = {}, {}, Counter()
        self.stalling, self.go_on = threading.Event(), threading.Event()
        self.requests = itertools.count()
        self.repos, self.posts, self.store = {}, [], tempfile.TemporaryDirectory()

    def is_private(self, repo):
        asked = self.repos.get(repo, {})
        return bool(asked.get("private") or asked.get("visibility") == "private")

    def reset(self):
        self.go_on.set()
        self.stalling, self.go_on = threading.Event(), threading.Event()
        self.faults.clear()
        self.sent.clear()
        self.posts.clear()


class _HubHandler(Handler):
    def do_GET(self):
        hub = self.server
        match = _RESOLVE.fullmatch(unquote(self.path)) or _TREE.fullmatch(self.path)
        match = match or _INFO.fullmatch(self.path)
        if match and hub.faults.get(match["repo"]) == "limited":
            return self.reply(429, {"RateLimit": '"api";r=0;t=120'})
        if not match or match["repo"] not in {*hub.repos, *(repo for repo, _ in hub.files)}:
            return self.reply(404, {"X-Error-Code": "RepoNotFound"})
        if match.re is _INFO:
            return self.reply(
                200, body={"id": match["repo"], "private": hub.is_private(match["repo"])}
            )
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

    def do_POST(self):
        hub, data = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        hub.posts.append(self.path)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token != WRITE_TOKEN:  # a careless server, which repeats the token in its answer
            return self.reply(403 if token == READ_TOKEN else 401, body={"error": f"No, {token}"})
        if self.path == "/api/validate-yaml":
            return self.reply(200, body={})
        if self.path == "/api/repos/create":
            asked = json.loads(data)
            repo = f"{asked['organization']}/{asked['name']}"
            status = 409 if repo in hub.repos else 200
            hub.repos.setdefault(repo, asked)
            return self.reply(status, body={"url": f"{hub.url}/{repo}"})
        repo, verb = _WRITE.fullmatch(self.path).group("repo", "verb")
        return self.reply(200, body=getattr(self, f"_{verb}")(repo, data))

    def do_PUT(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self._stored(data)
        self.reply(200)

    def _stored(self, data):
        path = Path(self.server.store.name) / hashlib.sha256(data).hexdigest()
        path.write_bytes(data)
        return path

    def _preupload(self, repo, data):
        modes = {True: "lfs", False: "regular"}
        files = [
            {"path": f["path"], "uploadMode": modes[f["size"] > 50_000], "shouldIgnore": False}
            for f in json.loads(data)["files"]
        ]
        return {"files": files}

    def _batch(self, repo, data):
        upload = {"actions": {"upload": {"href": f"{self.server.url}/lfs"}}}
        return {"objects": [each | upload for each in json.loads(data)["objects"]]}

    def _commit(self, repo, data):
        hub = self.server
        for line in map(json.loads, data.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                hub.files[repo, value["path"]] = self._stored(base64.b64decode(value["content"]))
            elif kind == "lfsFile":
                hub.files[repo, value["path"]] = Path(hub.store.name) / value["oid"]
            elif kind == "deletedFile":
                del hub.files[repo, value["path"]]
        return {"commitUrl": f"{hub.url}/{repo}/commit/{'c' * 40}", "commitOid": "c" * 40}

    def _hardware(self, repo, data):
        flavor = self.server.repos[repo]["hardware"] = json.loads(data)["flavor"]
        return {"stage": "BUILDING", "hardware": {"current": None, "requested": flavor}}

    def _send(self, path, name, fault):
        hub, size = self.server, path.stat().st_size
        if fault == "flaky":
            fault = {1: 429, 3: 503, 5: "cut"}.get(next(hub.requests) % 7)
            if isinstance(fault, int):
                return self.reply(fault)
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
        if fault == "cut" and (hub.sent[name] > size / 50 or hub.faults.get(name) == "flaky"):
            stop, self.close_connection = (start + stop) // 2, True
        with path.open("rb") as file:
            file.seek(start)
            while self.command == "GET" and (data := file.read(min(2**16, stop - file.tell()))):
                self.wfile.write(data)
                hub.sent[name] += len(data)
                if fault == "trickle" and not hub.go_on.wait(0.1):
                    hub.stalling.set()


def _etag(path):
    return hashlib.sha1(f"{path}{path.stat().st_mtime_ns}".encode()).hexdigest()
