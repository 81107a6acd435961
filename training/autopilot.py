"""The shipped autopilots' training: recurrent PPO in the real game, as a stage of the one loop.

The games' states are not in the checkpoint, so a resumed run starts new episodes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from models.policy import HIDDEN, SIDE, Policy
from training.loop import Batch, Losses, Stage
from training.ppo import advantages, log_probs, ppo_loss
from training.trajectories import check_groups, minibatches
from utils.axes import split_dim
from utils.environment import Environment, episodes
from utils.frames import resize_frames
from utils.pixels import to_floats

FIRST_SEED = 1000  # of the games trained on; scores use those below


@dataclass(frozen=True)
class PPOSettings:
    environments: int = 16
    steps: int = 32  # played in each environment between updates
    minibatches: int = 4
    epochs: int = 2
    discount: float = 0.95
    gae_lambda: float = 0.9
    episode_frames: int = 200

    def __post_init__(self) -> None:
        check_groups(self.environments, self.minibatches)


def autopilot_stage(
    policy: Policy, make: Callable[[int], Environment], settings: PPOSettings
) -> Stage:
    def batches(start: int) -> Iterator[Batch]:
        rng = np.random.default_rng([start, 4])
        for steps, hidden in _play(policy, make, settings, rng):
            for _ in range(settings.epochs):
                yield from minibatches(steps, hidden, settings.minibatches, rng)

    def loss(batch: Batch) -> Losses:
        hidden = batch.pop("hidden")
        steps = {name: split_dim(flat, 0, -1, len(hidden)) for name, flat in batch.items()}
        with torch.autocast("cpu", enabled=False):  # the ratio must be 1 where nothing changed
            logits, values, _hidden = policy(steps["frames"], steps["last"], steps["masks"], hidden)
        return ppo_loss(logits, values, steps, value_weight=2, entropy_bonus=0.01)

    return Stage("autopilot", policy, loss, batches, ahead=False, lr=0.005, soap=False)


def _play(
    policy: Policy,
    make: Callable[[int], Environment],
    settings: PPOSettings,
    rng: np.random.Generator,
) -> Iterator[tuple[Batch, Tensor]]:
    """Stretches of play by the policy as it then is, each with its first hidden state."""
    seeds = rng.integers(FIRST_SEED, 2**31, settings.environments).tolist()
    games = [episodes(make(seed), settings.episode_frames) for seed in seeds]
    seen = [next(game) for game in games]
    hidden, actions = torch.zeros(len(seen), HIDDEN), torch.zeros(len(seen), dtype=torch.long)
    while True:
        rows, first_hidden = [], hidden
        for t in range(settings.steps + 1):
            row = {
                "frames": to_floats(resize_frames(np.stack([s.frame for s in seen]), SIDE, SIDE)),
                "last": actions,
                "masks": torch.tensor([float(not step.cut) for step in seen]),
            }
            with torch.no_grad():
                logits, values, after = policy(*(part[None] for part in row.values()), hidden)
            rows.append(row | {"values": values[0]})
            if t < settings.steps:  # the last frame is only valued, and begins the next stretch
                noise = torch.from_numpy(rng.gumbel(size=logits[0].shape))
                hidden, actions = after, (logits[0] + noise).argmax(dim=-1)
                seen = [game.send(key) for game, key in zip(games, actions.tolist(), strict=True)]
                rows[-1]["actions"] = actions
                rows[-1]["log_probs"] = log_probs(logits[0], actions)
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
