"""Which device to use, and at which precision."""

import contextlib
import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

import torch

from utils.errors import WorldletError, quoted

_GPUS = ("cuda", "mps")
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device named here or in WORLDLET_DEVICE; otherwise CUDA if it is there.

    Apple's GPU has to be asked for, as nothing here has run on one.
    """
    name = name or os.environ.get("WORLDLET_DEVICE") or "auto"
    if name == "auto":
        return torch.device("cuda" if _has("cuda") else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise WorldletError(f"Unknown device {quoted(name)}: use cpu, cuda or mps.") from None
    if device.type in _GPUS and not _has(device.type):
        raise WorldletError(f"The device {quoted(name)} was asked for, but torch finds no GPU.")
    return device


def _has(gpu: str) -> bool:
    return bool(getattr(torch, gpu).is_available())


def autocast(device: torch.device, *, training: bool = False) -> contextlib.AbstractContextManager:
    """bf16 where the hardware has it. Emulated, as on AVX2, it is far slower than float32.

    Inference on a CPU stays in float32, so that a seed starts the same dream on every CPU.
    """
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = training and device.type == "cpu" and cpu_has_bf16()
    return torch.autocast(device.type, torch.bfloat16) if native else contextlib.nullcontext()


@contextlib.contextmanager
def without_denormals() -> Iterator[None]:
    """Floats below 1e-38 count as zero, in this thread. Late in a run gradients are full of them,
    and Intel's CPUs then take several times as long.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def cpu_has_bf16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "an Apple GPU"
    threads = torch.get_num_threads()
    return f"{threads} thread{'s' * (threads > 1)} of {describe_cpu()}"


def describe_cpu() -> str:
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            name = match[1]
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


def usable_cores() -> int:
    """A container sees all cores of its host. Its share is in CPU_CORES, or in its cgroup."""
    if (share := os.environ.get("CPU_CORES", "")).isdecimal() and int(share):
        return int(share)
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):  # no cgroup, or "max" for no limit
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
