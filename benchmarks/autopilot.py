"""Scores in the real games, on seeds that nothing trained on: of random keys, of the autopilot, and
of an agent that has only played in the dream. The agents are kept in --out.
"""

from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.report import Options, Row
from datasets.simulators import SIMULATORS
from models.autopilot import autopilot_games
from workflows.agent import train_agent
from workflows.record import make_driver

STEPS = 500
SEEDS = {"paddles": 20, "bricks": 100, "racer": 20}  # in bricks, skill counts for less than luck
AGENT_MINUTES = {"paddles": 12, "bricks": 30}


def score(game: str, driver: str, seed: int) -> float:
    environment = SIMULATORS[game].make(seed)
    drive = make_driver(driver, game, environment, seed)
    frame, cut, total = environment.reset(), False, 0.0
    for _ in range(STEPS):
        frame, reward, cut = environment.step(drive(frame, cut))
        total += reward
    return total


def scores(game: str, driver: str) -> tuple[float, str]:
    each = [score(game, driver, seed) for seed in range(SEEDS[game])]
    return float(np.mean(each)), f"{np.mean(each):.1f} ± {np.std(each, ddof=1):.1f}"


def measure(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    for game in autopilot_games():
        (best, autopilot), (least, random) = scores(game, "autopilot"), scores(game, "random")
        yield Row(f"{game}: the autopilot, {SEEDS[game]} seeds", autopilot, f"{random} random keys")
        if game in AGENT_MINUTES:
            if not (folder := options.out / f"{game}-agent").exists():
                train_agent(game, folder, AGENT_MINUTES[game])
            mean, agent = scores(game, str(folder))
            way = f"{(mean - least) / (best - least):.0%} of the way to the autopilot"
            yield Row(f"{game}: an agent from the dream", agent, way)
