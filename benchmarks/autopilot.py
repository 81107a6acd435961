"""The autopilot's score in an episode, on seeds that it never trained on, beside random keys."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Options, Row
from datasets.simulators import SIMULATORS
from models.policy import autopilot_games
from workflows.record import make_driver

SEEDS = 20


def score(game: str, driver: str, seed: int) -> float:
    environment = SIMULATORS[game].make(seed)
    drive = make_driver(driver, game, environment, seed)
    frame, total = environment.reset(), 0.0
    for _ in range(SIMULATORS[game].episode_frames):
        frame, reward, _ = environment.step(drive(frame, False))
        total += reward
    return total


def measure(options: Options) -> Iterator[Row]:
    for game in autopilot_games():
        scores = ([score(game, d, seed) for seed in range(SEEDS)] for d in ("autopilot", "random"))
        ours, random = (f"{np.mean(each):.1f} ± {np.std(each, ddof=1):.1f}" for each in scores)
        yield Row(
            f"{game}: score, mean ± deviation of {SEEDS} seeds", ours, f"{random} random keys"
        )
