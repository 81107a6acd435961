"""What worldlet knows by name, and telling that from what the user has on disk."""

import re
from pathlib import Path

from utils.errors import WorldletError

BUILT_IN_PREFIX = "builtin:"
IDLE = ("none", "noop", "no-op", "no_op", "nothing", "idle", "0")  # actions that press no key


def ambiguous(name: str, kind: str) -> WorldletError:
    return WorldletError(
        f"{name} is the name of a {kind} that worldlet knows, and also of one in this folder. "
        f"Write ./{name} for yours, or {BUILT_IN_PREFIX}{name} for the other."
    )


def short_name(name: str) -> str:
    """A file's name without its ending, fit to be part of another's."""
    return re.sub(r"[^\w-]+", "-", Path(name).stem)[:40].strip("-") or "video"
