"""Where files live, and how to write them so that a half-written one is never trusted."""

import contextlib
import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from utils.errors import Vanished, WorldletError, cause

ASSETS = Path(__file__).resolve().parent.parent / "assets"
_RENAMES = 20  # tries, a twentieth of a second apart


def cache_dir(part: str) -> Path:
    """A folder under WORLDLET_CACHE. Everything there can be deleted and will be made again."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "worldlet"
    return Path(os.environ.get("WORLDLET_CACHE") or default).expanduser() / part


def digest(*parts: object) -> str:
    """A short name for a set of values, safe in a path whatever they hold."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def stamp(path: Path) -> tuple[str, int, int]:
    """Changes when the file does."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a full disk or a read-only folder into a message that names `path`."""
    try:
        yield
    except OSError as error:
        kind = Vanished if isinstance(error, FileNotFoundError) else WorldletError
        raise kind(f"Cannot write {path}: {cause(error)}.") from error


@contextlib.contextmanager
def making_folder(folder: Path) -> Iterator[None]:
    """If the block fails, the folders that were made for it go again, as far as they are empty."""
    new = [each for each in (folder, *folder.parents) if not os.path.exists(each)]
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            for each in new:
                each.rmdir()
        raise


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name that becomes `path` once the block has ended without an error."""
    partial = path.with_name(f".{digest(path.name)}.{secrets.token_hex(4)}.partial")
    lock = FileLock(partial.with_suffix(".writer"))
    with writing(path), making_folder(path.parent):
        if path.is_dir():
            raise WorldletError(f"Cannot write {path}: it is a folder.")
        _remove_abandoned(path)
        try:
            with lock:
                yield partial
                with partial.open("r+b") as file:
                    os.fsync(file.fileno())
                _rename(partial, path)
        finally:
            partial.unlink(missing_ok=True)
            partial.with_suffix(".writer").unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", "replace")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """None takes its place until all are written. Then they do, from the last to the first."""
    with contextlib.ExitStack() as stack:
        for name, data in files.items():
            stack.enter_context(replacing(folder / name)).write_bytes(data)


def _rename(partial: Path, path: Path) -> None:
    """Windows refuses for as long as a reader or a virus scanner has either file open."""
    for _ in range(_RENAMES - 1):
        with contextlib.suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(0.05)
    partial.replace(path)


def _remove_abandoned(path: Path) -> None:
    """Deletes what killed writers of `path` left. A living writer still holds its lock."""
    for left in path.parent.glob(f".{digest(path.name)}.*.*"):
        with contextlib.suppress(Timeout, OSError):
            with FileLock(left.with_suffix(".writer"), timeout=0):
                left.with_suffix(".partial").unlink(missing_ok=True)
            left.with_suffix(".writer").unlink(missing_ok=True)


@contextlib.contextmanager
def sole_maker(path: Path, waiting: Callable[[], object] = bool) -> Iterator[None]:
    """Lets one thread or process at a time make `path`. Other paths are not held up.

    The others call `waiting` a few times a second, which may raise to give up.
    """
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.25)
            except Timeout:
                waiting()
    try:
        yield
    finally:
        lock.release()
