"""Plays a game with random keys, a script or a policy, and writes what it showed as a cache."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets.cache import MAX_SIDE, Facts, write_cache
from datasets.opening import check_cache_name
from datasets.simulators import SIMULATORS, Simulator
from datasets.simulators.gym import PREFIX, GymGame
from utils.environment import Driver, Environment, Restart, episodes, sloppy, tapped_keys
from utils.errors import WorldletError, quoted, split_names, whole_number
from utils.frames import resize_frame
from utils.progress import Report, silent

MIN_SIDE = 16
MAX_SEED = 2**31 - 1  # Procgen's


def record(
    game: str,
    out: Path,
    *,
    frames: int = 10_000,
    seed: int = 0,
    driver: str = "random",
    size: int = 64,
    episode_frames: int | None = None,
    arguments: Mapping[str, Any] | None = None,
    action_names: str | Sequence[str] | None = None,
    report: Report = silent,
) -> dict[str, Any]:
    """`episodes` in the summary counts those that finished, and `score` is their mean return.

    `arguments` are a Gymnasium environment's own.
    """
    size = whole_number("size", size, MIN_SIDE, MAX_SIDE)
    frames, seed = (
        whole_number("The frame count", frames, 2),
        whole_number("seed", seed, 0, MAX_SEED),
    )
    check_cache_name(out)
    name, simulator, environment = find_simulator(game, seed, size, arguments, frames + 1)
    note = environment.note.strip() if isinstance(environment, GymGame) else ""
    names = split_names(action_names or environment.actions, len(environment.actions))
    drive = make_driver(driver, name, environment, seed, simulator, names)
    facts = Facts(simulator.fps, action_names=names, game=name, note=note)
    actions, rewards, ends = [], [], []
    with write_cache(out, facts) as cache:
        play = episodes(environment, longest := episode_frames or simulator.episode_frames)
        cache.add(resize_frame((step := next(play)).frame, size, size))
        for number in range(1, frames):
            actions.append(drive(step.frame, step.cut))
            step = play.send(actions[-1])
            if step.cut:
                facts.cuts.append(number)
            cache.add(resize_frame(step.frame, size, size))
            rewards.append(step.reward)
            ends.append(step.cut and not isinstance(step, Restart))
            report(f"Recording {name}", number / frames)
        facts.actions, facts.rewards, facts.ends = map(np.array, (actions, rewards, ends))
    # An episode is finished by the game, or by lasting as long as the driver plays one.
    stops = facts.cuts + [frames] * (frames - max(facts.cuts, default=0) >= longest)
    count = len(stops)
    return {
        "game": name,
        "out": str(out),
        "frames": frames,
        "actions": list(names),
        "notes": [note] * bool(note),
        "episodes": count,
        "score": sum(rewards[: stops[-1]]) / count if count else None,
    }


def find_simulator(
    game: str, seed: int, size: int, arguments: Mapping[str, Any] | None, longest: int
) -> tuple[str, Simulator, Environment]:
    """With its name, and a game of it. A Gymnasium episode is given up after `longest` frames."""
    if game.startswith(PREFIX):
        gym = GymGame(game.removeprefix(PREFIX), seed, size, arguments)
        weights = (1,) * len(gym.actions)
        return game, Simulator(lambda _: gym, longest, weights, gym.fps, None, tapped_keys), gym
    if (name := game.lower()) not in SIMULATORS:
        raise WorldletError(
            f"Cannot record or score {quoted(game)}. "
            f"These games can be: {', '.join(SIMULATORS)}, gym:ID, and to record also screen."
        )
    if arguments:
        raise WorldletError(f"--env goes with gym:ID, and not with {name}.")
    return name, SIMULATORS[name], SIMULATORS[name].make(seed)


def make_driver(
    kind: str,
    game: str,
    environment: Environment,
    seed: int,
    simulator: Simulator | None = None,
    action_names: Sequence[str] = (),
) -> Driver:
    """`kind` is random, scripted, autopilot, or the folder of a policy that `agent` wrote."""
    simulator = simulator or SIMULATORS[game]
    if kind not in ("random", "scripted"):
        from models.autopilot import Autopilot  # random keys need no torch

        if kind == "autopilot":
            return Autopilot.for_game(game, seed)
        return Autopilot.from_folder(Path(kind), action_names or environment.actions, seed)
    if kind == "scripted":
        if not (script := simulator.script):
            scripted = ", ".join(name for name, each in SIMULATORS.items() if each.script)
            raise WorldletError(f"{game} has no scripted player. These have: {scripted}.")
        return sloppy(lambda: script(environment), simulator.key_weights, seed)
    keys = simulator.random_keys(simulator.key_weights, seed)
    return lambda frame, cut: next(keys)
