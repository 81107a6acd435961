"""Dreams as Gymnasium environments, and arrays as footage. It needs stable-baselines3."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import torch

from benchmarks.processes import alone
from benchmarks.report import Options, Row, seconds
from datasets import import_footage
from datasets.simulators.paddles import Paddles
from models.gym import DreamVectorEnv

PPO_STEPS = 60_000


def frames_a_second(count: int) -> float:
    env = DreamVectorEnv("paddles", count)
    env.reset(seed=0)
    return count / np.median(
        [seconds(lambda: env.step(env.action_space.sample())) for _ in range(40)]
    )


def real_score(choose: Callable[[np.ndarray], int]) -> str:
    """Of 500 steps in the real game, on 20 seeds."""
    scores = []
    for game in map(Paddles, range(1000, 1020)):
        frame, score = game.reset(), 0.0
        for _ in range(500):
            frame, reward, _cut = game.step(choose(frame))
            score += reward
        scores.append(score)
    return f"{np.mean(scores):.1f} ± {np.std(scores):.1f}"


def outside_ppo() -> Row:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    dreams = make_vec_env("worldlet/Dream-v0", 8, seed=0, env_kwargs={"world": "paddles"})
    agent = PPO("CnnPolicy", dreams, n_steps=128, batch_size=128, n_epochs=4, gamma=0.9, seed=0)
    agent.learn(PPO_STEPS)
    rng = np.random.default_rng(0)
    learned = real_score(lambda frame: int(agent.predict(frame)[0]))
    chance = real_score(lambda _: int(rng.integers(3)))
    return Row(
        f"real score after {PPO_STEPS:,} dreamed steps of PPO", learned, f"{chance} random keys"
    )


def write_arrays(path: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    block = rng.integers(256, size=(1000, 32, 32, 3), dtype=np.uint8)
    with h5py.File(path, "w") as file:
        frames = file.create_dataset("observations", (count, *block.shape[1:]), np.uint8)
        for start in range(0, count, len(block)):
            frames[start : start + len(block)] = block
        file["actions"], file["rewards"] = rng.integers(4, size=count), rng.random(count)
        file["terminals"] = np.arange(count) % 500 == 499
    return path


def import_arrays(path: Path) -> None:
    import_footage(path, path.with_name("cache.h5"))


def measure(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    one, many = frames_a_second(1), frames_a_second(64)
    yield Row(
        "64 dreams in a batch", f"{many:.0f} frames/s, {many / one:.1f} times", f"{one:.0f} for one"
    )
    with tempfile.TemporaryDirectory() as folder:
        short, long = (
            alone(import_arrays, write_arrays(Path(folder) / "a.h5", count)).megabytes
            for count in (30_000, 300_000)
        )
    yield Row("memory to import 300,000 frames", f"{long:.0f} MB", f"{short:.0f} MB for 30,000")
    yield outside_ppo()
