"""Reads the CSV file of keys that goes with a video or a folder of images."""

import contextlib
import csv
import functools
import itertools
import math
import re
import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from datasets.cache import MAX_ACTIONS
from datasets.importing.pictures import Source, refuse_wrapped
from datasets.importing.steps import NAMES, Steps, steps_of
from utils.errors import WorldletError, quoted

MAX_BYTES, MAX_ROWS, MAX_CELLS = 2**26, 2_000_000, 2**24
_LONGEST_ROW = 2**17  # characters
_LONGEST_NAME = 1000
_HEAD = 20  # rows among which the header is sought
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CLOCKS = dict.fromkeys(("time", "t", "seconds", "s", "times", "timestamp", "timestamps"), 1.0)
_CLOCKS |= dict.fromkeys(("ms", "timems", "timestampms", "milliseconds"), 0.001)
_COUNTERS = ("frame", "index", "step", "frameindex", "frameid", "framenumber")
_ROLES = {name: key for key, names in NAMES.items() if key != "frames" for name in names}
_ROLES |= dict.fromkeys(_CLOCKS, "time") | dict.fromkeys(_COUNTERS, "frame")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "0"}

Row = tuple[int, list[str]]  # its line, and its cells


def read_keylog(path: Path, source: Source, action_names: Sequence[str] | None) -> Steps:
    """A row for each frame; or one for each change, with its time or its frame."""
    header, rows = _table(path)
    roles = [_ROLES.get(_plain(title), "key") for title in header]
    if twice := [role for role in roles if role != "key" and roles.count(role) > 1]:
        raise WorldletError(f"{path.name} has two columns that could be the {twice[0]}.")
    columns = [_Column(path, *each) for each in zip(header, roles, strict=True)]
    for line, row in rows:
        for column, cell in zip(columns, row, strict=True):
            column.add(line, cell)
    arrays, keys, unused = {}, {}, []
    for column in columns:
        values = np.asarray(column.values)
        if column.role == "actions":
            arrays["actions"], action_names = _actions(path, column, action_names)
        elif column.role != "key":
            arrays[column.role] = values
        elif column.title and "actions" not in roles and column.switches:
            keys[column.title] = values
        elif column.title:
            unused.append(column.title)
    if keys:
        arrays["actions"], action_names = np.stack([*keys.values()], axis=1), list(keys)
        if len(keys) == 1:
            action_names = ["none", *keys]
    if "actions" not in arrays:
        raise WorldletError(
            f"{path.name} needs a column named action, or a 0/1 column for each key. Its columns "
            f"are {quoted(', '.join(header))}."
        )
    if unused:
        source.add_note(f"Left out these columns of {path.name}: {', '.join(unused)}.")
    times, frames = arrays.pop("time", None), arrays.pop("frame", None)
    if frames is not None and len(frames) > 1 and (np.diff(frames) == 1).all() and frames[0] <= 1:
        times = frames = None  # they only number the rows
    at = times if frames is None else frames
    if at is None:
        return steps_of(f"{source.name} with {path.name}", source.count(), arrays, action_names)
    if frames is None:
        at = at * _CLOCKS[_plain(header[roles.index("time")])]
    return _changes(path, source, at, frames is None, arrays, action_names)


def _changes(
    path: Path,
    source: Source,
    at: np.ndarray,
    by_time: bool,
    arrays: dict[str, np.ndarray],
    action_names: Sequence[str] | None,
) -> Steps:
    length, unit = (source.seconds or np.inf, "s") if by_time else (source.count(), "frames")
    if by_time and source.fps_assumed:
        raise WorldletError(f"{path.name} has times, and {source.name} none. Give --source-fps.")
    if at.min() < 0 or at.max() > length + 1:
        raise WorldletError(
            f"{path.name} runs from {at.min():g} to {at.max():g}, and {source.name} from 0 to "
            f"{length:g} {unit}. Count from its first frame; name a column of milliseconds time_ms."
        )
    order = np.argsort(at, kind="stable")
    steps = steps_of(path.name, len(at), {k: a[order] for k, a in arrays.items()}, action_names)
    steps.at, steps.by_time = at[order], by_time
    if at.min() > 0:  # no key was held before the first row
        names = steps.action_names
        idle = next((name for name in names if name.lower() in ("none", "noop", "0")), "none")
        steps.action_names = tuple(dict.fromkeys([*names, idle]))
        for key in ("at", "actions", "rewards", "ends", "cuts"):
            if (values := getattr(steps, key)) is not None:
                first = steps.action_names.index(idle) if key == "actions" else 0
                setattr(steps, key, np.insert(values, 0, first))
    return steps


class _Column:
    """Takes a cell at a time, and keeps a number for each: a file is never held as text."""

    def __init__(self, path: Path, title: str, role: str) -> None:
        self._path, self.title, self.role = path, title, role
        self.values = array({"key": "B", "actions": "H"}.get(role, "d"))
        self.words: dict[str, int] = {}  # of a column of actions; its values index these
        self.switches = True  # whether every cell so far is on or off

    def add(self, line: int, cell: str) -> None:
        if self.role == "actions":
            self.values.append(self.words.setdefault(cell[:_LONGEST_NAME], len(self.words)))
            if len(self.words) > 16 * MAX_ACTIONS:  # each may be spelled in several ways
                raise WorldletError(
                    f"{self._path.name} has continuous actions, or more than the limit of "
                    f"{MAX_ACTIONS}. A world needs one discrete action for each step."
                )
        elif self.role != "key":
            self.values.append(self._number(line, cell))  # type: ignore[arg-type]
        elif self.switches and (switch := _switch(cell)) is not None:
            self.values.append(switch)
        else:
            self.switches = False

    def _number(self, line: int, cell: str) -> float:
        text = cell if self.role in ("time", "frame") else _WORDS.get(cell.lower(), cell)
        parts = reversed(text.replace(",", ".").replace("−", "-").split(":"))
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(number := sum(float(p) * 60**n for n, p in enumerate(parts))):
                return number
        raise WorldletError(
            f"{self._path.name}, line {line}: {self.title} is {quoted(cell)}, which is no number."
        )


def _table(path: Path) -> tuple[list[str], Iterator[Row]]:
    """The header, and the rows under it, each as wide as the header."""
    rows = _rows(path)
    if not (head := list(itertools.islice(rows, _HEAD))):
        raise WorldletError(f"{path.name} holds no rows of text.")
    widths = [len(row) - [*map(bool, reversed(row))].index(True) for _, row in head]
    known = (n for n, (_, row) in enumerate(head) if any(_plain(c) in _ROLES for c in row))
    top = next(known, widths.index(max(widths)) if max(widths) > 1 else -1)
    header = ["action"] if top < 0 else head[top][1]
    body = (each for each in itertools.chain(head[top + 1 :], rows) if each[1] != header)
    if not (first := next(body, None)) or None not in map(_switch, header):
        raise WorldletError(
            f"{path.name} needs a header that names its columns, and rows under it."
        )

    def filled() -> Iterator[Row]:
        for count, (line, row) in enumerate(itertools.chain([first], body), 1):
            if any(row[len(header) :]):
                raise WorldletError(f"{path.name}, line {line}: it has more cells than the header.")
            if count * len(header) > MAX_CELLS:
                raise WorldletError(f"{path.name} is over the limit of {MAX_CELLS:,} cells.")
            yield line, row[: len(header)] + [""] * (len(header) - len(row))

    return header, filled()


def _rows(path: Path) -> Iterator[Row]:
    """All but the empty ones and the comments."""
    with path.open(encoding=_encoding(path), errors="replace", newline="") as file:
        start = unicodedata.normalize("NFKC", file.read(9999))
        delimiter = max(
            ",;\t|", key=lambda sign: (len(re.findall(rf"(?m)^.*\{sign}", start)), sign != ",")
        )
        file.seek(0)
        length = 0  # of the row so far

        def lines() -> Iterator[str]:
            nonlocal length
            while line := file.readline(_LONGEST_ROW + 1):
                if (length := length + len(line)) > _LONGEST_ROW:
                    raise csv.Error(f"a row is over the limit of {_LONGEST_ROW:,} characters")
                yield unicodedata.normalize("NFKC", line.removeprefix("\ufeff"))

        delimiter = delimiter if delimiter in start else ","
        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                row, length = [cell.strip() for cell in cells], 0
                if any(row) and not row[0].startswith(("#", "sep=", "```")):
                    yield reader.line_num, row
        except csv.Error as error:
            raise WorldletError(f"{path.name}, line {reader.line_num}: {error}.") from None


def _encoding(path: Path) -> str:
    """Of a file that is within the limits."""
    refuse_wrapped(path)
    if path.stat().st_size > MAX_BYTES:
        raise WorldletError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MB.")
    data = path.read_bytes()
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_ROWS:
        raise WorldletError(
            f"{path.name} is over the limit of {MAX_ROWS:,} rows. Keep only those in which a key "
            "changes, with their times."
        )
    if not (found := from_bytes(data, cp_isolation=_ENCODINGS).best()):
        raise WorldletError(f"{path.name} holds no rows of text.")
    return found.encoding


def _actions(
    path: Path, column: _Column, names: Sequence[str] | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Indices and their names, from numbers or from names in any spelling."""
    cells, words = np.asarray(column.values), [w.removesuffix(".") or w for w in column.words]
    if all(re.fullmatch(r"[-+]?\d+([.,]\d+)?", word) for word in words):
        return np.array([float(word.replace(",", ".")) for word in words])[cells], names
    spellings = {name.lower(): name for name in names or ()}
    idle = spellings.get("noop") or next((w for w in words if w.lower() == "noop"), "none")
    spelled = [spellings.setdefault((word or idle).lower(), word or idle) for word in words]
    named = steps_of(path.name, len(words), {"actions": np.array(spelled)}, names)
    assert named.actions is not None
    return named.actions[cells], named.action_names


@functools.lru_cache(64)
def _switch(cell: str) -> int | None:
    """0 or 1, if it says off or on."""
    word = _WORDS.get(cell.lower(), cell)
    return int(word[0]) if re.fullmatch(r"[01]([.,]0*)?", word) else None


def _plain(title: str) -> str:
    return re.sub(r"[^a-z0-9]", "", title.lower())
