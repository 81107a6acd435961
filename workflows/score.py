"""An agent's returns in whole episodes of the real game, beside those of random keys."""

import contextlib
from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evaluation.returns import human_normalised, summarise
from utils.environment import Driver, Step
from utils.environment import episodes as play_episodes
from utils.errors import split_names, whole_number
from utils.figures import zoom_for
from utils.frames import enlarge, resize_frame
from utils.outputs import mark
from utils.progress import Report, between, silent
from utils.video import video_writer
from workflows.choices import check_out
from workflows.record import MAX_SEED, find_simulator, make_driver

SEED = MAX_SEED  # far from the seeds that recordings are made with
SIDE = 64
LONGEST_EPISODE = 27_000  # steps of an environment: Atari's usual limit of 108,000 frames


def score(
    agent: str,
    game: str,
    *,
    episodes: int = 30,
    video: Path | None = None,
    arguments: Mapping[str, Any] | None = None,
    action_names: str | Sequence[str] | None = None,
    report: Report = silent,
) -> dict[str, Any]:
    """`agent` is any driver of `record`. The `video` shows its first episode."""
    count = whole_number("episodes", episodes, 1, 100_000)
    if video:
        check_out(video, ("mp4", "gif"))

    def returns(driver: str, video: Path | None, report: Report) -> list[float]:
        name, simulator, environment = find_simulator(game, SEED, SIDE, arguments, LONGEST_EPISODE)
        names = split_names(action_names or environment.actions, len(environment.actions))
        drive = make_driver(driver, name, environment, SEED, simulator, names)
        play = play_episodes(environment, simulator.episode_frames + 1)
        step = next(play)
        totals: list[float] = []
        writer = video_writer(video, simulator.fps, mark("score")) if video else None
        with writer or contextlib.nullcontext() as add:
            for number in range(count):
                report(f"Playing {name}", number / count)
                step, total = _episode(play, step, drive, None if number else add)
                totals.append(total)
        return totals

    found = summarise(returns(agent, video, between(report, 0, 0.5)))
    random = summarise(returns("random", None, between(report, 0.5, 1)))
    normalised = None if arguments else human_normalised(game, found["mean"])
    return {"game": game, **found, "random": random, "human_normalised": normalised}


def _episode(
    play: Generator[Step, int, None],
    step: Step,
    drive: Driver,
    film: Callable[[np.ndarray], None] | None,
) -> tuple[Step, float]:
    """From an episode's first step to that of the next, and the return."""
    total = 0.0
    while True:
        if film:
            film(enlarge(frame := resize_frame(step.frame, SIDE, SIDE), zoom_for(frame, 384)))
        step = play.send(drive(step.frame, step.cut))
        total += step.reward
        if step.cut:
            return step, total
