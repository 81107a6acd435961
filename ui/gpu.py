"""Where work runs: on ZeroGPU, on a GPU of the Space's own, or on the CPU. The work is the same."""

import contextlib
import functools
import gc
import math
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gradio as gr
import spaces
import torch
from cachetools import FIFOCache

from models.world import World
from ui import worlds
from ui.progress import visitor
from ui.turns import Turns
from utils.devices import choose_device, usable_cores
from utils.errors import WorldletError
from utils.memory import release_memory
from utils.progress import Report, silent
from workflows.adapt import Adaptation, Summary
from workflows.jobs import Done, Job, run_here

NO_QUOTA = "ZeroGPU has no time for you just now, so this ran on the CPU, as your next runs will."
_TOO_LONG = "This needs more than is left of your ZeroGPU quota, so it ran on the CPU."
_FAULT = "ZeroGPU failed ({}), so this ran on the CPU. Your next run tries it again."
_SPENT = "ZeroGPU quota exceeded"  # a caller with no token also gets it for a long queue
_OURS, _OUR_BUG = "Error", "worldlet failed"  # the titles of errors from inside a call
_START_SECONDS = 10  # a cold worker's start, and its first kernels
_AROUND_TRAINING = _START_SECONDS + 8  # and scoring the start and the result
_LONG_JOB = 0.8  # estimated seconds
_REFUSAL_SECONDS = 300

_staged: dict[Path | None, World] = {}
_refused: FIFOCache[str | None, float] = FIFOCache(10_000)  # until when
_short_jobs = Turns(max(2, usable_cores()), "Waiting for a core")
_long_jobs = Turns(max(1, usable_cores() - 1), "Waiting for a core")
_trainings = Turns(1, "Waiting for another visitor's training to end")  # one takes all the cores
_forking, _apple_gpu = threading.Lock(), threading.Lock()


def on_zero_gpu() -> bool:
    return bool(spaces.config.Config.zero_gpu)


def has_gpu() -> bool:
    return bool(_staged)


def most_training_seconds() -> int:
    return 60 if on_zero_gpu() else 600


def stage_worlds() -> None:
    """Call in the main thread before `launch`: ZeroGPU stages the weights moved to the GPU by then.

    Outside a GPU call those weights read as zeros, so the CPU has a copy of its own.
    """
    # The models are small: a thread per visitor serves more of them, and is safe to fork.
    torch.set_num_threads(1)
    if on_zero_gpu():
        _fork_one_at_a_time()
    if (device := choose_device()).type != "cpu" or on_zero_gpu():
        for world in worlds.loaded.values():
            assert world.place
            _staged[world.place] = World.from_pretrained(world.place, device=device)


def _fork_one_at_a_time() -> None:
    """On Python 3.12, filelock fails a fork that begins while another is under way."""
    try:  # private to `spaces`, which the Space's builder installs in a version of its own
        from spaces.zero import wrappers

        forking = wrappers.Process
    except (ImportError, AttributeError):
        return

    class Process(forking):  # type: ignore[misc, valid-type]
        def start(self) -> None:
            with _forking:
                super().start()

    wrappers.Process = Process


def off_main_thread(work: Callable[..., Any], *arguments: Any) -> Any:
    """ZeroGPU watches every torch call in the main thread, which makes them many times slower."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *arguments).result()


def run_on_cpu(world: World, job: Job, report: Report = silent) -> Done:
    """Short jobs have cores of their own, and so never wait for a long one."""
    turns = _long_jobs if job.gpu_seconds() * world.step_cost > _LONG_JOB else _short_jobs
    with turns.take(visitor(), report):
        return run_here(world, job, report)


def run_anywhere(world: World, job: Job, report: Report) -> Done:
    """On the GPU if there is one, and if it will."""
    if not has_gpu():
        return run_on_cpu(world, job, report)
    report("Waiting for the GPU", None)
    seconds = job.gpu_seconds() * math.sqrt(world.step_cost)  # a GPU is far from full
    done, note = _try_gpu(functools.partial(_run_on_gpu, world.place, job, seconds))
    return run_on_cpu(world, job, report)._replace(note=note) if note else Done(*done)


def train_anywhere(job: Adaptation, report: Report) -> tuple[Summary, str]:
    """With a note if it could not use the GPU. The CPU goes on from where that got."""
    if on_zero_gpu():
        summary, note = job.watch(lambda _: _try_gpu(lambda: _train_on_gpu(job), long=True), report)
        return train_on_cpu(job, report) if note else summary, note
    if not has_gpu():
        return train_on_cpu(job, report), ""
    with _trainings.take(visitor(), report), _one_at_a_time():
        return job.watch(Adaptation.run, report), ""


def train_on_cpu(job: Adaptation, report: Report) -> Summary:
    with _trainings.take(visitor(), report):
        return job.watch(Adaptation.run_apart, report)


def _one_at_a_time() -> contextlib.AbstractContextManager:
    """Two threads on Apple's GPU at once end the process."""
    apple = any(world.device.type == "mps" for world in _staged.values())
    return _apple_gpu if apple else contextlib.nullcontext()


def _try_gpu(call: Callable[[], Any], *, long: bool = False) -> tuple[Any, str]:
    """The call's result, or else a note on why the CPU must do it.

    A `long` one may be refused while the quota still has room for others.
    """
    if time.monotonic() < _refused.get(caller := visitor(), 0):
        return None, NO_QUOTA
    try:
        return call(), ""
    except gr.Error as error:
        if error.title == _OURS:
            raise WorldletError(error.message) from None
        if error.title == _OUR_BUG:
            raise
        if error.title == "ZeroGPU illegal duration" or (long and error.title == _SPENT):
            return None, _TOO_LONG
        if error.title != _SPENT:
            return None, _FAULT.format(error.title.removeprefix("ZeroGPU "))
    except Exception as error:  # from the scheduler or the fork, as ours are all gr.Error
        traceback.print_exc()
        return None, _FAULT.format(type(error).__name__)
    if caller:
        _refused[caller] = time.monotonic() + _REFUSAL_SECONDS
    return None, NO_QUOTA


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """On ZeroGPU a call runs in a forked worker, which only a gr.Error leaves with its message."""
    try:
        with _one_at_a_time():
            yield
    except WorldletError as error:
        raise gr.Error(str(error), title=_OURS, print_exception=False) from None
    except Exception as error:
        if isinstance(error, torch.OutOfMemoryError) or "CUDA" in str(error):  # the GPU's fault
            raise
        raise gr.Error(f"A bug raised {type(error).__name__}.", title=_OUR_BUG) from error


# Asking for little gets a place sooner, and fits into what is left of a visitor's quota.
@spaces.GPU(duration=lambda place, job, seconds: math.ceil(_START_SECONDS + seconds))
def _run_on_gpu(place: Path, job: Job, seconds: float) -> tuple[Any, str]:
    """A warm worker knows no world that came after it forked, so such a one is read from disk."""
    with _plain_errors():
        done = run_here(_staged.get(place) or World.from_pretrained(place, device=None), job)
    return done.result, done.device


@spaces.GPU(duration=lambda job: math.ceil(job.seconds + _AROUND_TRAINING))
def _train_on_gpu(job: Adaptation) -> Summary:
    with _plain_errors():
        summary = job.run()
    gc.collect()
    release_memory()  # the worker stays, for the next training
    return summary
