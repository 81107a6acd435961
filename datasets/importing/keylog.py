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
from datasets.importing.options import ImportOptions
from datasets.importing.pictures import Source, refuse_wrapped
from datasets.importing.steps import NAMES, Steps, steps_of
from utils.errors import WorldletError, quoted
from utils.names import IDLE

MAX_BYTES, MAX_ROWS, MAX_CELLS = 2**26, 2_000_000, 2**24
_LONGEST_ROW = 2**17  # characters
_LONGEST_NAME = 200
_HEAD = 20  # rows among which the header is sought
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CLOCKS = dict.fromkeys(("time", "t", "seconds", "s", "times", "timestamp", "timestamps"), 1.0)
_CLOCKS |= dict.fromkeys(("ms", "timems", "timestampms", "milliseconds"), 0.001)
_COUNTERS = ("frame", "index", "step", "frameindex", "frameid", "framenumber")
_ROLES = {n.replace("_", ""): key for key, names in NAMES.items() if key != "frames" for n in names}
_ROLES |= dict.fromkeys(_CLOCKS, "time") | dict.fromkeys(_COUNTERS, "frame")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "0"}
_COMMENT = r"#(?!N/A|[A-Z/0]+[!?])|sep=|```"  # a spreadsheet's errors begin with # too
_EVENTS = r"(?:key)?(?:(down|press|pressed|repeat|hold)|up|release|released)"
_STATES = ("pressed", "down", "isdown", "ispressed", "state", "event")

Row = tuple[int, list[str]]  # its line, and its cells


def read_keylog(path: Path, source: Source, options: ImportOptions) -> Steps:
    """A row for each frame; or one for each change or key event, with its time or its frame."""
    columns, log = _columns(path), f"{source.name} with {path.name}"
    arrays = {each.role: np.asarray(each.values) for each in reversed(columns) if each.numeric}
    times, frames = arrays.pop("time", None), arrays.pop("frame", None)
    at, by_time = (times, True) if frames is None else (frames, False)
    episodic = "episodes" in arrays and source.count() - len(columns[0].values) in (0, 1)
    changes = None if at is None or episodic else _changes(path, source, at, by_time)
    order = np.arange(len(columns[0].values)) if changes is None else changes
    arrays = {key: each[order] for key, each in arrays.items()}
    arrays["actions"], names = _actions(path, columns, order, options.action_names)
    if unused := [each.title for each in columns if each.title and not each.used]:
        source.add_note(f"Left out these columns of {path.name}: {quoted(', '.join(unused), 200)}.")
    if at is None or changes is None:
        return steps_of(log, source.count(), arrays, names, options.layout)
    if options.layout:
        raise WorldletError(f"--layout needs a row for each frame, which {path.name} has not.")
    steps = steps_of(log, len(order), arrays, names)
    steps.at, steps.by_time = at[order], by_time
    if at.min() > 0 and not any(name.lower() in IDLE for name in steps.action_names):
        steps.action_names += ("none",)
    return steps


def _changes(path: Path, source: Source, at: np.ndarray, by_time: bool) -> np.ndarray | None:
    """The rows up to the source's end, in order. None if `at` only counts off the frames, perhaps
    by a clock that began long before.
    """
    length, unit = (source.seconds or np.inf, "s") if by_time else (source.count(), "frames")
    if len(gaps := np.diff(at)) and by_time and at[0] > length + 1:
        if (np.abs(gaps - gaps.mean()) < gaps.mean()).all() and source.count() - len(at) in (0, 1):
            return None
    elif len(gaps) and not by_time and at[0] <= 1 and (gaps == 1).all():
        return None
    if by_time and source.fps_assumed:
        raise WorldletError(f"{path.name} has times, and {source.name} none. Give --source-fps.")
    if 2 * np.count_nonzero((at < 0) | (at > length + 1)) >= len(at):
        raise WorldletError(
            f"{path.name} runs from {at.min():.10g} to {at.max():.10g}, and {source.name} from 0 to"
            f" {length:g} {unit}. Count from its first frame; name milliseconds time_ms."
        )
    if late := np.count_nonzero(at > length + 1):
        source.add_note(f"Left out the rows of {path.name} that come after the end: {late}.")
    return np.argsort(at, kind="stable")[: len(at) - late]


class _Column:
    """Takes a cell at a time, and keeps a number for each: a file is never held as text."""

    def __init__(self, path: Path, title: str, role: str) -> None:
        self._path, self.title, self.role = path, title, role
        self.used = self.numeric = role not in ("actions", "key")
        self.values = array("d" if self.numeric else "H")
        self.words: dict[str, int] = {}  # unless it is numeric, its values index these
        self._unit = _CLOCKS.get(_plain(title), 1)

    def add(self, line: int, cell: str) -> None:
        if self.numeric:
            self.values.append(self._unit * self._number(line, cell))  # type: ignore[arg-type]
        elif len(cell) <= _LONGEST_NAME and len(self.words) <= 16 * MAX_ACTIONS:  # as spelled
            self.values.append(self.words.setdefault(cell, len(self.words)))
        elif self.role == "actions":
            raise WorldletError(
                f"{self._path.name}, line {line}: its actions are continuous, or over the limit of "
                f"{MAX_ACTIONS}, or have a name of over {_LONGEST_NAME} characters."
            )
        else:
            self.values.append(self.words.setdefault("…", len(self.words)))

    def states(self, of_events: bool = False) -> np.ndarray | None:
        """0 or 1 for each row, if all of them say off or on; or else up or down."""
        events = [re.fullmatch(_EVENTS, _plain(word)) for word in self.words]
        meanings = [_switch(word) for word in self.words]
        if of_events and any(events) and not all(events):
            odd = quoted(list(self.words)[events.index(None)])
            raise WorldletError(f"{self._path.name}: {self.title} is {odd}, and not down or up.")
        if of_events and (any(events) or _plain(self.title) not in _STATES):
            meanings = [event and int(bool(event[1])) for event in events]  # type: ignore[misc]
        if self.numeric or not self.title or None in meanings:
            return None
        return np.array(meanings, np.uint8)[np.asarray(self.values)]

    def _number(self, line: int, cell: str) -> float:
        text = cell if self.role in ("time", "frame") else _WORDS.get(cell.lower(), cell)
        parts = reversed(text.replace(",", ".").replace("−", "-").split(":"))
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(number := sum(float(p) * 60**n for n, p in enumerate(parts))):
                return number
        raise WorldletError(
            f"{self._path.name}, line {line}: {self.title} is {quoted(cell)}, which is no number."
        )


def _columns(path: Path) -> list[_Column]:
    header, rows = _table(path)
    head, titles = list(itertools.islice(rows, _HEAD)), [_plain(title) for title in header]
    roles = [_ROLES.get(title.removeprefix("next"), "key") for title in titles]
    switches = [all(_switch(row[n]) is not None for _, row in head) for n in range(len(header))]
    if ("key", True) in zip(roles, switches, strict=True):  # among keys, S and T are two more
        for n in np.flatnonzero(np.isin(titles, ("s", "t", "keys")) & switches):
            roles[n] = "key"
    if twice := [r for r in roles if r not in ("key", "frame", "actions") and roles.count(r) > 1]:
        raise WorldletError(f"{path.name} has two columns that could be the {twice[0]}.")
    columns = [_Column(path, *each) for each in zip(header, roles, strict=True)]
    for line, row in itertools.chain(head, rows):
        for column, cell in zip(columns, row, strict=True):
            column.add(line, cell)
    return columns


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
                if any(row) and not re.match(_COMMENT, row[0]):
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
    path: Path, columns: list[_Column], order: np.ndarray, names: Sequence[str] | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Of the rows in `order`: from actions, from keys and their events, or from 0/1 columns."""
    named = [each for each in columns if each.role == "actions"]
    keys = min(named, key=lambda each: not _plain(each.title).startswith("key"), default=None)
    for events in columns:
        if keys and events is not keys and (down := events.states(True)) is not None:
            keys.used = events.used = True
            return _spelled(path, *_chords(keys, down, order), names)
    if len(named) > 1:
        raise WorldletError(f"{path.name} has two columns that could be the actions.")
    for each in named:
        each.used = True
        used, cells = np.unique(np.asarray(each.values)[order], return_inverse=True)
        return _spelled(path, cells, np.array([*each.words])[used].tolist(), names)
    switches = {each: states for each in columns if (states := each.states()) is not None}
    if not switches:
        raise WorldletError(
            f"{path.name} needs a column named action, or a 0/1 column for each key. Its columns "
            f"are {quoted(', '.join(each.title for each in columns))}."
        )
    for each in switches:
        each.used = True
    titles = [each.title for each in switches]
    return np.stack([*switches.values()], axis=1)[order], ["none"] * (len(titles) == 1) + titles


def _chords(keys: _Column, down: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """What is held after each event, as an index into the names."""
    words, held, cells = [word.lower() for word in keys.words], set[str](), np.zeros_like(order)
    chords: dict[str, int] = {}
    for n, row in enumerate(order):
        (held.add if down[row] else held.discard)(words[keys.values[row]])
        cells[n] = chords.setdefault("-".join(sorted(held)), len(chords))
        if len(chords) > MAX_ACTIONS:
            raise WorldletError(f"The keys make over {MAX_ACTIONS} actions, which is the limit.")
    return cells, list(chords)


def _spelled(
    path: Path, cells: np.ndarray, words: list[str], names: Sequence[str] | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Indices and their names, from numbers or from names in any spelling."""
    words = [word.removesuffix(".") or word for word in words]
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
