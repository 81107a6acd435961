"""The check that comes before every command with an output, and how each knows its own."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from datasets.catalog import Game
from datasets.h5 import is_own_cache
from datasets.opening import resolve
from utils.outputs import RUN, check_output, has_mark

MANIFEST, ROUNDS, STOPPED_AGENT = "manifest.json", "learn.json", "checkpoints/asked.json"

# A command that is not listed knows its results by their mark, and so can replace no folder.
_EARLIER_RESULTS: dict[str, Callable[[Path], bool]] = {
    "import": is_own_cache,
    "record": is_own_cache,
    "export": lambda out: (out / MANIFEST).is_file(),
    "train": lambda out: (out / RUN).is_file(),  # which then goes on, if that was asked for
    "agent": lambda out: (out / STOPPED_AGENT).is_file(),
    "learn": lambda out: (out / ROUNDS).is_file(),
    "retrain": Path.is_dir,  # it only adds to it, and each run has a folder of its own
}


def check_command_output(command: str, out: Path, arguments: Mapping[str, Any]) -> None:
    found = [resolve(name) for name in _texts(arguments.get("footage"))]
    files = [each.file if isinstance(each, Game) else each for each in found]
    check_output(
        out,
        _EARLIER_RESULTS.get(command, lambda out: has_mark(out, command)),
        inputs=[
            text for name in arguments.keys() - {"footage"} for text in _texts(arguments[name])
        ],
        footage=[file for file in files if isinstance(file, Path)],
    )


def _texts(value: Any) -> list[str | Path]:
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str | Path)]
