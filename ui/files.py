"""Visitors' uploads and results on the server's disk: how long they stay, and how much of them."""

import contextlib
import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder

from utils.errors import WorldletError, quoted
from utils.files import cache_dir, writing
from utils.memory import release_memory

NOT_AN_UPLOAD = (
    "The video must be a file uploaded here, and not yet deleted; a path or a URL is not taken. "
    "With gradio_client, pass handle_file('clip.mp4')."
)
MADE = "made-"  # begins the name of a visitor's world
_OWN = "worldlet"
# A result's folder; one of Gradio's; and an upload that is under way, or broke off.
_SERVED = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}|tmp[a-z0-9_]{8}")
_CACHED = re.compile(  # a world; an import, its lock, and what a killed one leaves
    MADE + r"[0-9a-f]{32}|\.?[0-9a-f]{16}\.(h5|h5\.lock|[0-9a-f]{8}\.(partial|writer))"
)
_IN_USE = 1 / 12  # of a file's lifetime; so long it is safe from eviction
_SWEEPS = 30  # in a file's lifetime
_SPARE_BYTES = 2**30  # of the disk, for the built-in games

_lasting: set[Path] = set()
_used: list[Path | None] = []
_promised: list[int] = []  # bytes that are being written
_counting = threading.Lock()


def max_upload_mb() -> float:
    return _setting("WORLDLET_MAX_UPLOAD_MB", 2048)


def max_disk_mb() -> float:
    return _setting("WORLDLET_MAX_DISK_MB", 20480)


def kept_minutes() -> float:
    return _setting("WORLDLET_KEEP_MINUTES", 60)


def _setting(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    with contextlib.suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise WorldletError(f"{name} must be a number above 0, not {quoted(text)}.")


def served_folder() -> Path:
    """Inside Gradio's, which other apps may share. The server makes it Gradio's own."""
    folder = Path(get_upload_folder())
    return folder if folder.name == _OWN else folder / _OWN


def result_path(name: str) -> Path:
    """In an unguessable folder, from where it is served without a copy."""
    folder = served_folder() / secrets.token_hex(16)
    with writing(folder / name):
        folder.mkdir(parents=True)
    return folder / name


def keep_while_running(file: Path) -> Path:
    _lasting.add(file.parent)
    return file


@contextlib.contextmanager
def in_use(entry: Path | None) -> Iterator[None]:
    """However long the work waits for its turn, this file or folder is not deleted under it."""
    _used.append(entry)
    try:
        yield
    finally:
        _used.remove(entry)


def uploaded_path(file: Any) -> Path:
    """`file` is what the client sent, unchecked. Only a file that was uploaded here is taken."""
    given = file.get("path") if isinstance(file, dict) else None
    if isinstance(given, str) and "\0" not in given:
        path = Path(os.path.realpath(given))
        if path.is_relative_to(os.path.realpath(served_folder())) and os.path.isfile(path):
            return path
    raise WorldletError(NOT_AN_UPLOAD)


def still_uploaded(path: Any) -> str | None:
    """A path that a browser has kept, if its upload is still there."""
    with contextlib.suppress(WorldletError):
        return str(uploaded_path({"path": path}))
    return None


def discard(upload: Path) -> None:
    """It goes with a coming sweep, and not now: another call may be about to refuse it too."""
    with contextlib.suppress(OSError):
        os.utime(upload.parent, (time.time() - 60 * kept_minutes() * (1 - 1 / _SWEEPS),) * 2)


def seconds_left(entry: Path) -> float:
    return 60 * kept_minutes() - _age(entry)


@contextlib.contextmanager
def room_for(size: int) -> Iterator[None]:
    """For writing this many bytes. The oldest uploads and results make way, but never a world."""
    with _counting:
        if not _evict(size):
            raise WorldletError(
                f"The server's disk is full: it keeps at most {max_disk_mb():,g} MB for its "
                "visitors. Try again in a few minutes, or with a smaller file."
            )
        _promised.append(size)
    try:
        yield
    finally:
        _promised.remove(size)


def sweep() -> None:
    """Goes by the files' own times, so it also deletes what an earlier server left."""
    for folder in tuple(_lasting):
        with contextlib.suppress(OSError):
            os.utime(folder)
    for entry in _entries():
        if seconds_left(entry) < 0 and entry not in _used:
            _delete(entry)
    with _counting:
        _evict(0)


def keep_sweeping() -> None:
    pause = 60 * kept_minutes() / _SWEEPS

    def loop() -> None:
        while True:
            sweep()
            release_memory()
            time.sleep(pause)

    max_disk_mb()  # a wrong setting stops the start, and not the thread
    threading.Thread(target=loop, daemon=True).start()


def _evict(size: int) -> bool:
    """Whether `size` more bytes fit now. If they cannot, nothing is evicted for them."""
    sizes = {entry: _size(entry) for entry in _entries()}
    with writing(folder := served_folder()):
        folder.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(folder)
    free = disk.free - min(_SPARE_BYTES, disk.total / 4)
    lacking = size + sum(_promised) - min(free, max_disk_mb() * 2**20 - sum(sizes.values()))
    if lacking <= 0:
        return True
    spare = [
        entry
        for entry in sorted(sizes, key=_age, reverse=True)
        if _age(entry) > _IN_USE * 60 * kept_minutes()
        and entry not in (*_lasting, *_used)
        and not entry.name.startswith(MADE)
    ]
    if size and sum(sizes[entry] for entry in spare) < lacking:
        return False
    for entry in spare:
        _delete(entry)
        if (lacking := lacking - sizes[entry]) <= 0:
            break
    return lacking <= 0


def _entries() -> list[Path]:
    """What the app has made, by its names. Whatever else lies there is left alone."""
    places = (served_folder(), _SERVED), (cache_dir("uploads"), _CACHED)
    return [each for place, ours in places for each in place.glob("*") if ours.fullmatch(each.name)]


def _age(entry: Path) -> float:
    try:
        return time.time() - entry.stat().st_mtime
    except OSError:  # it has just gone
        return 0


def _size(entry: Path) -> int:
    size = 0
    with contextlib.suppress(OSError):  # it has just gone
        for path in (entry, *entry.rglob("*")):
            size += path.stat().st_size
    return size


def _delete(entry: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
