"""Keeps a long-lived process small. glibc holds on to what each thread has freed."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def share_heaps() -> None:
    """Call before any thread starts."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 2)


def release_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
