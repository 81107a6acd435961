"""Plays a game with random keys, and writes what it showed as a cache."""

from pathlib import Path
from typing import Any

import numpy as np

from datasets.cache import Facts, write_cache
from datasets.catalog import DEFAULT_FPS
from datasets.opening import check_cache_name
from datasets.simulators import SIMULATORS
from utils.environment import Step, held_keys
from utils.errors import WorldletError, quoted, whole_number
from utils.progress import Report, silent

MAX_SEED = 2**31 - 1  # Procgen's


def record(
    game: str, out: Path, *, frames: int = 10_000, seed: int = 0, report: Report = silent
) -> dict[str, Any]:
    """`score` in the summary is the mean reward of an episode."""
    name = game.lower()
    if name not in SIMULATORS:
        raise WorldletError(
            f"Cannot record {quoted(game)}. These games can be: {', '.join(SIMULATORS)}."
        )
    frames, seed = (
        whole_number("The frame count", frames, 2),
        whole_number("seed", seed, 0, MAX_SEED),
    )
    check_cache_name(out)
    simulator = SIMULATORS[name]
    environment = simulator.make(seed)
    keys = held_keys(simulator.key_weights or [1] * len(environment.actions), seed)
    facts = Facts(DEFAULT_FPS, action_names=environment.actions, game=name)
    actions, reward, began = [], 0.0, 0
    with write_cache(out, facts) as cache:
        cache.add(environment.reset())
        for number in range(1, frames):
            actions.append(next(keys))
            given_up = number - began >= simulator.episode_frames
            step = (
                Step(environment.reset(), cut=True) if given_up else environment.step(actions[-1])
            )
            if step.cut:
                facts.cuts.append(began := number)
            cache.add(step.frame)
            reward += step.reward
            report(f"Recording {name}", number / frames)
        facts.actions = np.array(actions)
    episodes = len(facts.cuts) + 1
    return {
        "game": name,
        "out": str(out),
        "frames": frames,
        "episodes": episodes,
        "score": reward / episodes,
    }
