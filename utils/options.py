"""An option is declared once, as a field of a dataclass. The command line reads it from there."""

import argparse
import dataclasses
from collections.abc import Callable, Container
from typing import Any

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


def option(default: Any, about: str, flag: str = "", **parsing: Any) -> Any:
    """`parsing` is for argparse. The flag is the field's name, unless one is given."""
    if default is not None and "action" not in parsing:
        about += f" (default: {default})"
    return dataclasses.field(default=default, metadata={"flag": flag, "help": about, **parsing})


def add_options(add: Callable[..., Any], kind: Any, only: Container[str] | None = None) -> None:
    for field in dataclasses.fields(kind):
        if field.metadata and (only is None or field.name in only):
            parsing = dict(field.metadata)
            flag = parsing.pop("flag") or f"--{field.name.replace('_', '-')}"
            add(flag, dest=field.name, default=None, **parsing)


def given_for(kind: Any, args: argparse.Namespace) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(kind) if field.metadata)
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}
