"""Picks a size and a batch for a GPU and the minutes, by timing a few steps on it."""

import dataclasses
import time
from collections.abc import Callable

import torch

from models.dynamics import Dynamics, State, Truth, loss
from models.tokenizer import PATCH
from training.settings import SIZES, Settings
from utils.devices import autocast

# The best first. `large` is left to be asked for, as no browser plays it in time.
CHOICES = (("medium", 128), ("medium", 64), ("small", 128), ("small", 64), ("small", 16))
ENOUGH_STEPS = 15_000  # of the dynamics; about what a half hour of a CPU gives `small`
WORTH_TIMING = 5  # minutes; a shorter run has no time to spare, and gets `small`
_DYNAMICS_SHARE = 0.7  # of the minutes, at the least
_MEMORY_SHARE = 0.3  # the rest is for the footage, and for a graph of each kind of step

Timer = Callable[[str, int], float]  # the seconds of a step; infinite if it does not fit


def sized(settings: Settings, timer: Timer) -> Settings:
    """The first choice that gets enough steps, or else the quickest, which is seldom the smallest
    batch on a GPU. What the user has chosen stays.
    """
    if (settings.minutes or 0) < WORTH_TIMING or settings.start or settings.batch:
        return settings
    choices = dict.fromkeys((settings.model or model, batch) for model, batch in CHOICES)
    most, timed = 60 * (settings.minutes or 0) * _DYNAMICS_SHARE / ENOUGH_STEPS, {}
    for choice in choices:
        timed[choice] = timer(*choice)
        if timed[choice] <= most:
            break
    else:
        choice = next(each for each in choices if timed[each] <= 1.25 * min(timed.values()))
    return dataclasses.replace(settings, model=choice[0], batch=choice[1])


def timer_on(device: torch.device, height: int, width: int) -> Timer:
    """Without a CUDA graph, so a fast GPU will do better than this."""

    def seconds(model: str, batch: int) -> float:
        size = SIZES[model]
        dynamics = Dynamics(size.dynamics, size.tokenizer.digits, 1).to(device)
        frames = torch.zeros(batch, size.dynamics.context, 3, height, width, device=device)
        tokens = frames.new_zeros(batch, size.tokenizer.digits, height // PATCH, width // PATCH)
        actions, times = frames[..., 0, 0, 0].long(), []
        truth = Truth(frames[:, 0], actions[:, 0], actions[:, 0].bool())
        for _ in range(4):
            began = time.perf_counter()
            with autocast(device, training=True):
                state, zero = State(frames, actions[:, 1:]), frames.new_zeros(1, 1, 1, 1)
                terms = loss(dynamics(tokens, state, actions[:, 0], zero, truth), truth, zero.sum())
            torch.stack([*terms.values()]).sum().backward()
            next(dynamics.parameters()).sum().item()  # waits for the device
            times.append(time.perf_counter() - began)
        return min(times)

    def if_it_fits(model: str, batch: int) -> float:
        torch.cuda.reset_peak_memory_stats(device)
        try:
            taken = seconds(model, batch)
        except torch.OutOfMemoryError:
            taken = torch.inf
        torch.cuda.empty_cache()
        room = _MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
        return taken if torch.cuda.max_memory_allocated(device) <= room else torch.inf

    return if_it_fits if device.type == "cuda" else seconds
