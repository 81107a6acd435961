"""Reads the CSV file of keys that goes with a video or a folder of images."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from datasets.importing.pictures import Source, refuse_wrapped
from datasets.importing.steps import NAMES, Steps, steps_of
from utils.errors import WorldletError, quoted

MAX_BYTES = 2**26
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
    arrays, keys, unused = {}, {}, []
    for column, (title, role) in enumerate(zip(header, roles, strict=True)):
        cells = [(line, row[column]) for line, row in rows]
        if role == "actions":
            arrays[role] = _actions(cells, action_names)
        elif role != "key":
            arrays[role] = _numbers(path, title, cells, required=role in ("time", "frame"))
        elif title and "actions" not in roles and all(_is_switch(cell) for _, cell in cells):
            keys[title] = _numbers(path, title, cells)
        elif title:
            unused.append(title)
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


def _table(path: Path) -> tuple[list[str], list[Row]]:
    """The header, and the rows under it."""
    refuse_wrapped(path)
    if path.stat().st_size > MAX_BYTES:
        raise WorldletError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MB.")
    text = str(from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS).best() or "")
    text = unicodedata.normalize("NFKC", text)
    delimiter = max(
        ",;\t|", key=lambda sign: (len(re.findall(rf"(?m)^.*\{sign}", text[:9999])), sign != ",")
    )
    delimiter = delimiter if delimiter in text else ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise WorldletError(f"{path.name}, line {reader.line_num}: {error}.") from None
    rows = [
        (line, row)
        for line, row in rows
        if any(row) and not row[0].startswith(("#", "sep=", "```"))
    ]
    if not rows:
        raise WorldletError(f"{path.name} holds no rows of text.")
    widths = [len(row) - [*map(bool, reversed(row))].index(True) for _, row in rows[:20]]
    known = (n for n, (_, row) in enumerate(rows[:20]) if any(_plain(c) in _ROLES for c in row))
    top = next(known, widths.index(max(widths)) if max(widths) > 1 else -1)
    header = ["action"] if top < 0 else rows[top][1]
    rows = [(line, row) for line, row in rows[top + 1 :] if row != header]
    if not rows or all(map(_is_switch, header)):
        raise WorldletError(
            f"{path.name} needs a header that names its columns, and rows under it."
        )
    for line, row in rows:
        if any(row[len(header) :]):
            raise WorldletError(f"{path.name}, line {line}: it has more cells than the header.")
    return header, [(line, row + [""] * (len(header) - len(row))) for line, row in rows]


def _actions(cells: list[tuple[int, str]], names: Sequence[str] | None) -> np.ndarray:
    """Indices, or names in one spelling each."""
    words = [cell.removesuffix(".") or cell for _, cell in cells]
    if all(re.fullmatch(r"[-+]?\d+([.,]\d+)?", word) for word in words):
        return np.array([float(word.replace(",", ".")) for word in words])
    spellings = {name.lower(): name for name in names or ()}
    idle = spellings.get("noop") or next((w for w in words if w.lower() == "noop"), "none")
    return np.array([spellings.setdefault((word or idle).lower(), word or idle) for word in words])


def _numbers(
    path: Path, title: str, cells: list[tuple[int, str]], required: bool = False
) -> np.ndarray:
    numbers = []
    for line, cell in cells:
        try:
            text = cell if required else _WORDS.get(cell.lower(), cell)
            parts = reversed(text.replace(",", ".").replace("−", "-").split(":"))
            numbers.append(sum(float(part) * 60**power for power, part in enumerate(parts)))
            if not np.isfinite(numbers[-1]):
                raise ValueError
        except (ValueError, OverflowError):
            raise WorldletError(
                f"{path.name}, line {line}: {title} is {quoted(cell)}, which is no number."
            ) from None
    return np.array(numbers)


def _is_switch(cell: str) -> bool:
    return cell.lower() in _WORDS or bool(re.fullmatch(r"[01]([.,]0*)?", cell))


def _plain(title: str) -> str:
    return re.sub(r"[^a-z0-9]", "", title.lower())
