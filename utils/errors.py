"""The one error type for what a user can mend, and checks that raise it."""

import re
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path

_hidden: list[str] = []  # the longest first


class WorldletError(ValueError):
    """A problem whose one-line message names the cause and says what to do."""

    def __str__(self) -> str:
        text = super().__str__()
        for folder in _hidden:
            text = re.sub(
                rf"{re.escape(folder)}([/\\][^/\\\s:]+)*[/\\]|{re.escape(folder)}\b", "", text
            )
        return printable(text)


def hide_folders(*folders: Path) -> None:
    """From now on, no message of this process shows where in these folders a file lies."""
    forms = {str(form) for each in folders for form in (each.absolute(), each.resolve())}
    _hidden[:] = sorted({*_hidden, *(f for f in forms if Path(f).name)}, key=len, reverse=True)


class Vanished(WorldletError):
    """A file or its folder was deleted while it was being written or opened."""


def quoted(value: object, limit: int = 60) -> str:
    """A user's value as it may stand in a message: on one line, and short."""
    text = repr(value if isinstance(value, (Real, type(None))) else str(value))
    return text if len(text) <= limit else f"{text[: limit - 2]}…{text[-1]}"


def printable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no text can be written with."""
    return text.encode(errors="replace").decode()


def cause(error: BaseException) -> str:
    """The first line of a library's error, without its error number."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return str(text).strip().splitlines()[0]


def split_names(given: str | Sequence[str], count: int | None = None) -> tuple[str, ...]:
    """From a list, or from one text with commas. Each must be a name of its own."""
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise WorldletError(f"A list of names is needed, not {quoted(given)}.")
    names = tuple(str(name).strip() for name in names)
    if len(set(names)) < len(names) or not all(names):
        raise WorldletError(f"Each needs a name of its own: {quoted(','.join(names))}.")
    if count is not None and count != len(names):
        raise WorldletError(f"{count} names are needed, not the {len(names)} of {quoted(given)}.")
    return names


def whole_number(name: str, value: object, low: int, high: int | None = None) -> int:
    """Returns `value` as an int. JSON and sliders send 4.0 for 4, so that passes too."""
    if isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0:
        number = int(value)  # type: ignore[call-overload]
        if low <= number and (high is None or number <= high):
            return int(number)
    allowed = f"of {low} or more" if high is None else f"from {low} to {high}"
    raise WorldletError(f"{name} must be a whole number {allowed}, not {quoted(value)}.")
