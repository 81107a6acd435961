"""Where work runs: on ZeroGPU, on a GPU of the Space's own, or on the CPU. The work is the same."""

import contextlib
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gradio as gr
import spaces
import torch

from models.world import World
from ui import worlds
from ui.make.adapt import Trainer, Training, train_apart
from ui.progress import progress_report
from utils.devices import choose_device, usable_cores
from utils.errors import WorldletError
from utils.progress import Report
from workflows.jobs import Done, Job, Runner, run_here

ON_CPU_NOTE = (
    "ZeroGPU has no time for you just now, so this ran on the CPU, as your next runs will."
)
_START_SECONDS = 4  # a cold worker's first kernels
_AROUND_TRAINING = 10  # those, reading the start, and writing the result
_REFUSALS_KEPT = 10_000

_staged: dict[Path | None, World] = {}
_refused: OrderedDict[str, None] = OrderedDict()
_cores = threading.BoundedSemaphore(max(2, usable_cores()))
_training = threading.Lock()  # one takes all the cores, or all of a GPU of our own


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
    worlds.load_worlds()
    if (device := choose_device()).type != "cpu" or on_zero_gpu():
        for world in worlds.loaded.values():
            assert world.place
            _staged[world.place] = World.from_pretrained(world.place, device=device)


def off_main_thread(work: Callable[..., Any], *arguments: Any) -> Any:
    """ZeroGPU watches every torch call in the main thread, which makes them many times slower."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *arguments).result()


def run_on_cpu(world: World, job: Job) -> Done:
    with _cores:
        return run_here(world, job)


def runner_for(request: gr.Request | None) -> Runner:
    """Runs on the GPU until ZeroGPU refuses this visitor once; from then on, on the CPU."""

    def run(world: World, job: Job) -> Done:
        if not has_gpu():
            return run_on_cpu(world, job)
        seconds = job.gpu_seconds() * math.sqrt(world.step_cost)  # a GPU is far from full
        if done := _unless_refused(request, _run_on_gpu, world.place, job, seconds):
            return Done(*done)
        return run_on_cpu(world, job)._replace(note=ON_CPU_NOTE)

    return run


def trainer_for(request: gr.Request | None) -> Trainer:
    def train(training: Training, report: Report) -> str:
        if on_zero_gpu() and _unless_refused(request, _train_on_gpu, training):
            return ""
        with _turn_to_train(report):
            if has_gpu() and not on_zero_gpu():
                training(report)
            else:
                train_apart(training, report)
        return ON_CPU_NOTE if on_zero_gpu() else ""

    return train


@contextlib.contextmanager
def _turn_to_train(report: Report) -> Iterator[None]:
    while not _training.acquire(timeout=0.5):
        report("Waiting for another visitor's training to end", None)
    try:
        yield
    finally:
        _training.release()


def _unless_refused(request: gr.Request | None, call: Callable[..., Any], *arguments: Any) -> Any:
    """The call's result; or None, if ZeroGPU refuses this visitor or has done so before."""
    visitor = request and request.session_hash
    if visitor in _refused:
        return None
    try:
        return call(*arguments)
    except gr.Error as error:
        if error.title == "Error":
            raise WorldletError(error.message) from None
        if error.title == "ZeroGPU worker error":  # a crash of ours must not pass for quota
            raise
    if visitor:
        _refused[visitor] = None
        if len(_refused) > _REFUSALS_KEPT:
            _refused.popitem(last=False)
    return None


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """On ZeroGPU a call runs in a forked worker, which only a gr.Error leaves with its message."""
    try:
        yield
    except WorldletError as error:
        raise gr.Error(str(error), print_exception=False) from None


# Asking for little gets a place sooner, and fits into what is left of a visitor's quota.
@spaces.GPU(duration=lambda place, job, seconds: math.ceil(_START_SECONDS + seconds))
def _run_on_gpu(place: Path, job: Job, seconds: float) -> tuple[Any, str]:
    """A warm worker knows no world that came after it forked, so such a one is read from disk."""
    with _plain_errors():
        done = run_here(_staged.get(place) or World.from_pretrained(place, device=None), job)
    return done.result, done.device


@spaces.GPU(duration=lambda training: math.ceil(training.seconds + _AROUND_TRAINING))
def _train_on_gpu(training: Training) -> bool:
    with _plain_errors():
        training(progress_report())
    return True
