"""Action scripts, such as `right*8, jump, none*4`."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from utils.environment import held_keys
from utils.errors import WorldletError, quoted

MAX_SCRIPT_LENGTH = 100_000
_SIGNS = re.compile(r"[,;*×]")  # of a script, which an action's name may hold too
_RUN = re.compile(r"(?P<name>[^*×]+)(?:[*×] ?(?P<count>[0-9]{1,12}))?")


@dataclass(frozen=True)
class Script:
    """Actions without end: runs of (action, count) whose last is held; or, with none, random."""

    runs: tuple[tuple[int, int], ...]
    choices: int
    seed: int = 0

    def __iter__(self) -> Iterator[int]:
        if not self.runs:
            return held_keys([1] * self.choices, self.seed)
        runs = (itertools.repeat(action, count) for action, count in self.runs)
        return itertools.chain(*runs, itertools.repeat(self.runs[-1][0]))

    @property
    def length(self) -> int:
        return sum(count for _, count in self.runs)


def parse_script(text: object, actions: Sequence[str], seed: int = 0) -> Script | None:
    """None for an empty text. Names may have any letter case, and an index may stand for one."""
    if text is None or (isinstance(text, str) and not text.strip()):
        return None
    if not isinstance(text, str) or len(text) > MAX_SCRIPT_LENGTH:
        raise WorldletError(
            f"actions must be text of at most {MAX_SCRIPT_LENGTH:,} characters, not {quoted(text)}."
        )
    if text.strip().lower() == "random":
        return Script((), len(actions), seed)
    known = {str(n): n for n in range(len(actions))} | {a.lower(): n for n, a in enumerate(actions)}
    runs = []
    for name in sorted(filter(_SIGNS.search, actions), key=len, reverse=True):
        whole = rf"(?i)(?:^|(?<=[,;\n\r]))\s*{re.escape(name)}(?= *([,;\n\r*×]|$))"
        text = re.sub(whole, str(actions.index(name)), text)
    for item in filter(None, map(str.strip, re.split(r"[,;\n\r]", text))):
        match = _RUN.fullmatch(" ".join(item.split()))
        if not match or int(match["count"] or 1) < 1:
            raise WorldletError(
                f"Cannot read {quoted(item)} in the actions: write a name, or a name, * and a "
                f"count of 1 or more, as in {actions[-1]}*8."
            )
        name = match["name"].strip()
        if name.lower() not in known:
            raise WorldletError(
                f"Unknown action {quoted(name)}. This world has {', '.join(actions)}."
            )
        runs.append((known[name.lower()], int(match["count"] or 1)))
    if not runs:
        raise WorldletError(f"The actions {quoted(text)} name no action.")
    return Script(tuple(runs), len(actions))
