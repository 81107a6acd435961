"""Plays a game with random keys, a script or a policy, and writes what it showed as a cache."""

from pathlib import Path
from typing import Any

import numpy as np

from datasets.cache import Facts, write_cache
from datasets.opening import check_cache_name
from datasets.simulators import SIMULATORS
from utils.environment import Driver, Environment, Restart, episodes, held_keys, sloppy
from utils.errors import WorldletError, quoted, whole_number
from utils.progress import Report, silent

MAX_SEED = 2**31 - 1  # Procgen's


def record(
    game: str,
    out: Path,
    *,
    frames: int = 10_000,
    seed: int = 0,
    driver: str = "random",
    report: Report = silent,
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
    drive = make_driver(driver, name, environment, seed)
    facts = Facts(simulator.fps, action_names=environment.actions, game=name)
    actions, rewards, ends = [], [], []
    with write_cache(out, facts) as cache:
        play = episodes(environment, simulator.episode_frames)
        cache.add((step := next(play)).frame)
        for number in range(1, frames):
            actions.append(drive(step.frame, step.cut))
            step = play.send(actions[-1])
            if step.cut:
                facts.cuts.append(number)
            cache.add(step.frame)
            rewards.append(step.reward)
            ends.append(step.cut and not isinstance(step, Restart))
            report(f"Recording {name}", number / frames)
        facts.actions, facts.rewards, facts.ends = map(np.array, (actions, rewards, ends))
    count = len(facts.cuts) + 1
    return {
        "game": name,
        "out": str(out),
        "frames": frames,
        "episodes": count,
        "score": sum(rewards) / count,
    }


def make_driver(kind: str, game: str, environment: Environment, seed: int) -> Driver:
    if kind == "autopilot":
        from models.policy import Autopilot  # random keys need no torch

        return Autopilot.for_game(game, seed)
    if kind == "scripted":
        if not (script := SIMULATORS[game].script):
            scripted = ", ".join(name for name, each in SIMULATORS.items() if each.script)
            raise WorldletError(f"{game} has no scripted player. These have: {scripted}.")
        return sloppy(lambda: script(environment), SIMULATORS[game].key_weights, seed)
    if kind != "random":
        raise WorldletError(
            f"The driver must be random, scripted or autopilot, not {quoted(kind)}."
        )
    keys = held_keys(SIMULATORS[game].key_weights, seed)
    return lambda frame, cut: next(keys)
