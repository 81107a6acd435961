"""Atari 100k: `learn` on one thread, beside Stable-Baselines3's PPO with as many real steps.

It needs stable-baselines3. Runs are kept in --out, and are only scored if they are there already.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from benchmarks.report import Options, Row, seconds
from evaluation.returns import summarise
from models import World
from models.gym import DreamVectorEnv
from tests.rigs.worlds import released_folder
from training.agent import DREAMS
from workflows.learn import Plan, learn
from workflows.score import score

MINUTES = {"Boxing": 110, "Pong": 105, "Breakout": 45, "MsPacman": 35}
EPISODES = 30


def ppo_returns(game: str) -> list[float]:
    """With the wrappers and the settings for Atari of the PPO paper and of RL Baselines3 Zoo."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecFrameStack

    def games(count: int, seed: int) -> Any:
        options = {"frameskip": 1, "repeat_action_probability": 0.0}
        made = make_atari_env(f"ale_py:ALE/{game}-v5", count, seed, env_kwargs=options)
        return VecFrameStack(made, 4)

    agent = PPO(
        "CnnPolicy",
        games(8, 0),
        learning_rate=lambda left: 2.5e-4 * left,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        clip_range=lambda left: 0.1 * left,
        ent_coef=0.01,
        seed=0,
    ).learn(Plan.steps)
    return evaluate_policy(
        agent, games(10, 1000), EPISODES, deterministic=False, return_episode_rewards=True
    )[0]


def with_interval(found: dict[str, Any]) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(found["mean"], *found["interval"])


def speed(world: World) -> Row:
    """In turns, so that both meet the same machine."""
    earlier = DreamVectorEnv(released_folder("paddles", 2), 64)
    earlier.reset(seed=0)
    dream = world.start(world.starts[np.arange(DREAMS) % len(world.starts)])
    turns = [
        (seconds(lambda: dream.step(0)), seconds(lambda: earlier.step([0] * 64))) for _ in range(30)
    ]
    ours, theirs = np.array([DREAMS, 64]) / np.median(turns, axis=0)
    baseline = f"{theirs:.0f} for 64 of format 2's paddles"
    return Row("the agent's dreams", f"{ours:.0f} frames/s", baseline)


def measure(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    for game, minutes in MINUTES.items():
        name, out = f"gym:ALE/{game}-v5", options.out / f"learn-{game}"
        learn(Plan(name, minutes=minutes), out, resume=True)
        found = score(str(out / "agent"), name, episodes=EPISODES)
        baselines = with_interval(summarise(ppo_returns(game))), with_interval(found["random"])
        measured = f"{with_interval(found)}; human-normalised {found['human_normalised']:.2f}"
        yield Row(game, measured, "{} PPO, {} random".format(*baselines))
    yield speed(World.from_pretrained(out / "world"))
