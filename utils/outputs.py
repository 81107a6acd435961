"""What a command may write over: an earlier result of the same kind, and nothing else."""

import contextlib
import json
import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from utils.errors import WorldletError
from utils.files import making_folder, writing

RUN = "run.json"
_LOCK = ".in-use.lock"
_LITTER = (_LOCK, ".partial", ".writer", ".DS_Store")


def mark(kind: str) -> str:
    """Stands in a picture, a video or a file of arrays as a comment, to tell it from a user's."""
    return f"Written by worldlet {kind}."


def has_mark(path: Path, kind: str) -> bool:
    with (
        contextlib.suppress(OSError, ValueError),  # a folder, or an empty file
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(mark(kind).encode()) >= 0
    return False


def check_output(
    out: Path,
    is_earlier_result: Callable[[Path], bool],
    *,
    inputs: Iterable[str | Path] = (),
    footage: Iterable[str | Path] = (),
) -> None:
    """A folder of `footage` is read whole, so nothing may be written anywhere inside it."""
    place, folders = Path(os.path.realpath(out)), _existing(footage)
    for source in (*_existing(inputs), *folders):
        if os.path.isfile(place) and place.samefile(source):
            raise WorldletError(f"{out} is an input of this command. Choose another name.")
    for folder in folders:
        if any(
            os.path.exists(above) and above.samefile(folder) for above in (place, *place.parents)
        ):
            raise WorldletError(
                f"{out} lies inside the footage {folder}, and would be read as a part of it. "
                "Choose a place outside that folder."
            )
    if not is_vacant(out) and not is_earlier_result(out):
        raise WorldletError(
            f"{out} holds something else{_sample(out)}, which would be lost. Choose another name, "
            "or delete it first."
        )


def is_vacant(path: Path) -> bool:
    if os.path.exists(path) and path.is_dir():
        return all(entry.name.endswith(_LITTER) for entry in path.iterdir())
    return not os.path.exists(path) or (path.is_file() and not path.stat().st_size)


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a folder that another command is writing into."""
    if os.path.isfile(folder):
        raise WorldletError(f"{folder} is a file. Choose a new or empty folder.")
    lock = FileLock(folder / _LOCK, timeout=0)
    with making_folder(folder):
        with writing(folder):
            try:
                lock.acquire()
            except Timeout:
                raise WorldletError(
                    f"Another command is writing into {folder}. Wait, or choose another folder."
                ) from None
        try:
            yield
        finally:
            lock.release()
            with contextlib.suppress(OSError):  # on Windows, the next command may have it open
                (folder / _LOCK).unlink()


def read_run(folder: Path, name: str, resume: bool) -> dict[str, Any]:
    """What the run in `folder` has noted in its file `name`; nothing if the folder is vacant."""
    if not ((path := folder / name).is_file() and b'"asked"' in (saved := path.read_bytes())):
        if is_vacant(folder):
            return {}
        raise WorldletError(f"{folder} holds something else. Choose a new or empty folder.")
    if not resume:
        raise WorldletError(
            f"{folder} already holds a run. Add --resume to go on, or choose another folder."
        )
    try:
        return dict(json.loads(saved))
    except (ValueError, TypeError):
        raise WorldletError(f"{path} is damaged. Train again into an empty folder.") from None


def check_resumable(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Raises unless a run is asked for what it was started with."""
    named = {"footage": "other footage", "start": "another --from", "world": "another world"}
    for name, value in json.loads(json.dumps(now)).items():
        if before.get(name, value) != value:
            change = named.get(name, f"{name} {before[name]}, not {value}")
            raise WorldletError(f"Cannot resume {folder}: it was started with {change}.")


def _sample(path: Path) -> str:
    return f" ({max(entry.name for entry in path.iterdir())})" if path.is_dir() else ""


def _existing(paths: Iterable[str | Path]) -> list[Path]:
    expanded = (os.path.expanduser(path) for path in paths)  # noqa: PTH111
    return [Path(path) for path in expanded if os.path.exists(path)]
