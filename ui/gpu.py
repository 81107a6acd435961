"""Where a job runs: on ZeroGPU, on a GPU of the Space's own, or on the CPU. The job is the same."""

import math
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gradio as gr
import spaces
import torch

from models.shelf import shipped_worlds
from models.world import World
from utils.devices import choose_device
from utils.errors import WorldletError, quoted
from workflows.jobs import Done, Job, Runner, run_here

ON_CPU_NOTE = (
    "ZeroGPU has no time for you just now, so this ran on the CPU, as your next runs will."
)
_START_SECONDS = 4  # a cold worker's first kernels
_REFUSALS_KEPT = 10_000

_on_cpu: dict[str, World] = {}
_staged: dict[str, World] = {}
_refused: OrderedDict[str, None] = OrderedDict()
_cores = threading.BoundedSemaphore(max(2, os.cpu_count() or 1))


def load_worlds() -> None:
    """Call in the main thread before `launch`: ZeroGPU stages the weights moved to the GPU by then.

    Outside a GPU call those weights read as zeros, so the CPU has a copy of its own.
    """
    # The models are small: a thread per visitor serves more of them, and is safe to fork.
    torch.set_num_threads(1)
    device = choose_device()
    for name in shipped_worlds():
        _on_cpu[name] = World.from_pretrained(name)
        if device.type != "cpu" or spaces.config.Config.zero_gpu:
            _staged[name] = World.from_pretrained(name, device=device)


def worlds() -> dict[str, World]:
    return _on_cpu


def find_world(name: object) -> World:
    """Only a loaded world, so a visitor can name no path and no repo."""
    if not isinstance(name, str) or name.strip().lower() not in _on_cpu:
        raise WorldletError(f"Unknown world {quoted(name)}. The worlds are {', '.join(_on_cpu)}.")
    return _on_cpu[name.strip().lower()]


def off_main_thread(work: Callable[..., Any], *arguments: Any) -> Any:
    """ZeroGPU watches every torch call in the main thread, which makes them many times slower."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *arguments).result()


def run_on_cpu(world: World, job: Job) -> Done:
    with _cores:
        return run_here(world, job)


def runner_for(request: gr.Request | None) -> Runner:
    """Runs on the GPU until ZeroGPU refuses this visitor once; from then on, on the CPU."""
    visitor = request and request.session_hash

    def run(world: World, job: Job) -> Done:
        if world.name not in _staged:
            return run_on_cpu(world, job)
        if visitor not in _refused:
            try:
                return Done(*_run_on_gpu(world.name, job))
            except gr.Error as error:
                if error.title == "Error":
                    raise WorldletError(error.message) from None
                if error.title == "ZeroGPU worker error":  # a crash of ours must not pass for quota
                    raise
            if visitor:
                _refused[visitor] = None
                if len(_refused) > _REFUSALS_KEPT:
                    _refused.popitem(last=False)
        return run_on_cpu(world, job)._replace(note=ON_CPU_NOTE)

    return run


def duration(name: str, job: Job) -> int:
    """Asking for little gets a place sooner, and fits into what is left of a visitor's quota."""
    return math.ceil(_START_SECONDS + job.gpu_seconds())


@spaces.GPU(duration=duration)
def _run_on_gpu(name: str, job: Job) -> tuple[Any, str]:
    """On ZeroGPU this runs in a forked worker, which only a gr.Error leaves with its message."""
    try:
        done = run_here(_staged[name], job)
    except WorldletError as error:
        raise gr.Error(str(error), print_exception=False) from None
    return done.result, done.device
