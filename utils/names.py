"""Telling what worldlet knows by name from what the user has on disk."""

from utils.errors import WorldletError

BUILT_IN_PREFIX = "builtin:"


def ambiguous(name: str, kind: str) -> WorldletError:
    return WorldletError(
        f"{name} is the name of a {kind} that worldlet knows, and also of one in this folder. "
        f"Write ./{name} for yours, or {BUILT_IN_PREFIX}{name} for the other."
    )
