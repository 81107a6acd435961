"""Proximal policy optimisation in real games or in dreams, as a stage of the one loop.

The games' states are not in the checkpoint, so a resumed run starts new episodes.
"""

import functools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.gym import DreamVectorEnv
from models.policy import HIDDEN, Policy, glimpse
from models.world import World
from training.loop import Batch, Losses, Stage
from training.trajectories import advantages, check_groups, minibatches
from utils.axes import split_dim
from utils.environment import Environment, Step, episodes

FIRST_SEED = 1000  # of the games trained on; scores use those below


@dataclass(frozen=True)
class PPOSettings:
    environments: int = 16
    steps: int = 32  # played in each environment between updates
    minibatches: int = 4
    epochs: int = 2
    discount: float = 0.95
    gae_lambda: float = 0.9
    clip: float = 0.2
    entropy_bonus: float = 0.01
    episode_frames: int = 200

    def __post_init__(self) -> None:
        check_groups(self.environments, self.minibatches)


Games = Generator[list[Step], list[int], None]  # first frames; then a step of each, for its action


def real_games(
    make: Callable[[int], Environment], settings: PPOSettings, rng: np.random.Generator
) -> Games:
    seeds = rng.integers(FIRST_SEED, 2**31, settings.environments).tolist()
    games = [episodes(make(seed), settings.episode_frames) for seed in seeds]
    actions = yield [next(game) for game in games]
    while True:
        actions = yield [game.send(action) for game, action in zip(games, actions, strict=True)]


def dreamed_games(world: World, settings: PPOSettings, rng: np.random.Generator) -> Games:
    dreams = DreamVectorEnv(world, settings.environments, max_steps=settings.episode_frames)
    frames, _ = dreams.reset(seed=int(rng.integers(2**31)))
    actions = yield [Step(frame, cut=True) for frame in frames]
    while True:
        frames, rewards, ended, truncated, _ = dreams.step(actions)
        if (over := ended | truncated).any():
            frames, _ = dreams.reset(options={"reset_mask": over})
        actions = yield list(map(Step, frames, rewards, over))


def autopilot_stage(
    policy: Policy, make: Callable[[int], Environment], settings: PPOSettings
) -> Stage:
    return ppo_stage(policy, functools.partial(real_games, make, settings), settings)


def ppo_stage(
    policy: Policy, begin: Callable[[np.random.Generator], Games], settings: PPOSettings
) -> Stage:
    def batches(start: int) -> Iterator[Batch]:
        rng = np.random.default_rng([start, 4])
        for steps, hidden in _play(policy, begin(rng), settings, rng):
            for _ in range(settings.epochs):
                yield from minibatches(steps, hidden, settings.minibatches, rng)

    def loss(batch: Batch) -> Losses:
        hidden = batch.pop("hidden")
        steps = {name: split_dim(flat, 0, -1, len(hidden)) for name, flat in batch.items()}
        with torch.autocast("cpu", enabled=False):  # the ratio must be 1 where nothing changed
            logits, values, _hidden = policy(steps["frames"], steps["last"], steps["masks"], hidden)
        logs = logits.log_softmax(dim=-1)
        ratio = (_of(logs, steps["actions"]) - steps["log_probs"]).exp()
        gain = (steps["advantages"] - steps["advantages"].mean()) / (
            steps["advantages"].std() + 1e-6
        )
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        entropy = -(logs.exp() * logs).sum(dim=-1).mean()
        total = F.mse_loss(values, steps["returns"]) * 2 - settings.entropy_bonus * entropy
        total = total - torch.minimum(ratio * gain, clipped * gain).mean()
        return total, {"reward": 100 * steps["rewards"].mean(), "entropy": entropy}

    return Stage("autopilot", policy, loss, batches, ahead=False, lr=0.005, soap=False)


def _play(
    policy: Policy, games: Games, settings: PPOSettings, rng: np.random.Generator
) -> Iterator[tuple[Batch, Tensor]]:
    """Stretches of play by the policy as it then is, each with its first hidden state."""
    seen = next(games)
    hidden, actions = torch.zeros(len(seen), HIDDEN), torch.zeros(len(seen), dtype=torch.long)
    while True:
        rows, first_hidden = [], hidden
        for t in range(settings.steps + 1):
            row = {
                "frames": glimpse(np.stack([step.frame for step in seen])),
                "last": actions,
                "masks": torch.tensor([float(not step.cut) for step in seen]),
            }
            with torch.no_grad():
                logits, values, after = policy(*(part[None] for part in row.values()), hidden)
            rows.append(row | {"values": values[0]})
            if t < settings.steps:  # the last frame is only valued, and begins the next stretch
                noise = torch.from_numpy(rng.gumbel(size=logits[0].shape))
                hidden, actions = after, (logits[0] + noise).argmax(dim=-1)
                seen = games.send(actions.tolist())
                rows[-1]["actions"] = actions
                rows[-1]["log_probs"] = _of(logits[0].log_softmax(dim=-1), actions)
                rows[-1]["rewards"] = torch.tensor([float(step.reward) for step in seen])
        steps = {name: torch.stack([row[name] for row in rows if name in row]) for name in rows[0]}
        steps["advantages"] = advantages(
            steps["rewards"],
            steps["values"],
            steps["masks"],
            settings.discount,
            settings.gae_lambda,
        )
        steps["returns"] = steps["advantages"] + steps["values"][:-1]
        yield {name: array[: settings.steps] for name, array in steps.items()}, first_hidden


def _of(logs: Tensor, actions: Tensor) -> Tensor:
    return logs.gather(-1, actions[..., None])[..., 0]
