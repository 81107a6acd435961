"""An agent's training in a world's dream, by PPO, as a stage of the one loop.

A dream is true to its game for only so long. So dreams are short and start anywhere in the footage,
and the value function stands for what comes after them.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from datasets.footage import Footage
from evaluation.heldout import recorded_actions, step_stride
from models.agent import CONTEXT, SIDE, Agent
from models.world import World
from training.loop import Batch, Losses, Stage
from training.ppo import advantages, log_probs, ppo_loss
from utils.errors import WorldletError, quoted, whole_number
from utils.frames import resize_frames
from utils.options import option
from utils.pixels import to_floats
from utils.progress import Report, silent

DREAMS, STEPS = 32, 16  # a rollout
EPOCHS, MINIBATCHES = 3, 4  # of updates on it
GAE_LAMBDA, LR = 0.9, 0.003
VALUE_WEIGHT, ENTROPY_BONUS = 6, 0.02
TRIAL_STEPS = 4096  # of random keys, in which a dream must pay a reward

# Draws so many real clips [N, T, H, W, 3], with the actions between their frames.
Starts = Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class AgentSettings:
    discount: float = option(0.97, "of a reward, for each step ahead", type=float)
    horizon: int = option(200, "steps of a dream; in learn, 32", type=int)

    def __post_init__(self) -> None:
        whole_number("horizon", self.horizon, 1)
        if not 0 <= self.discount <= 1:
            raise WorldletError(f"The discount must be from 0 to 1, not {quoted(self.discount)}.")


def starts_in(world: World, footages: Sequence[Footage]) -> Starts:
    """Any clip of the footages, each as likely; without one, the few that the world keeps."""
    length = max(CONTEXT, world.context_length)
    offsets = [np.arange(length) * step_stride(world, footage) for footage in footages]
    places = [
        (source, first)
        for source, footage in enumerate(footages)
        for first in footage.clip_starts(range(len(footage)), offsets[source][-1] + 1, moving=True)
    ]
    if not (places if footages else len(world.starts)):
        raise WorldletError(f"An agent needs {length} real frames in a row to dream from.")

    def clip(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if not footages:
            frames = rng.choice(world.starts)[np.arange(-length, 0).clip(-world.context_length)]
            return frames, world.infer_actions(frames)
        source, first = places[rng.integers(len(places))]
        footage, indices = footages[source], first + offsets[source]
        frames = resize_frames(footage[indices], *world.config.frame_shapes[0])
        actions = recorded_actions(world, footage, indices)
        return frames, world.infer_actions(frames) if actions is None else actions

    def draw(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        frames, actions = zip(*(clip(rng) for _ in range(count)), strict=True)
        return np.stack(frames), np.stack(actions)

    return draw


def new_agent(world: World, starts: Starts, seed: int) -> Agent:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        agent = Agent(len(world.actions))
    frames = starts(256, np.random.default_rng([seed, 6]))[0][:, -1]
    agent.background_3HW.copy_(_as_seen(frames).mean(dim=0))
    return agent


def why_idle(
    world: World, starts: Starts, settings: AgentSettings, report: Report = silent
) -> str | None:
    """Why an agent would have nothing to learn in this dream, if so. Most pay at once."""
    usual = np.float32(world.rewards[0] if world.rewards else 0)
    if len(world.rewards) < 2 and not (usual and world.config.dynamics.ends):
        return f"{world.name} dreams no rewards. Train a world on footage that has them."
    rollout, rng = Rollout(world, starts, settings), np.random.default_rng(0)
    untrained = Agent(len(world.actions))
    for number in range(-(-TRIAL_STEPS // rollout.rewards_TN.numel())):
        report("Looking for a reward", number * rollout.rewards_TN.numel() / TRIAL_STEPS)
        rollout.dream(untrained, number, rng)
        paid = (rollout.rewards_TN != usual) & rollout.alive_TN[:-1]
        if paid.any() or (usual and not rollout.alive_TN.all()):
            return None
    return (
        f"{world.name} dreamed no reward in {TRIAL_STEPS:,} steps of random keys. Train it for "
        "longer, or on more rewards."
    )


def agent_stage(
    agent: Agent, world: World, starts: Starts, settings: AgentSettings, seed: int
) -> Stage:
    rollout = Rollout(world, starts, settings)

    def batches(start: int) -> Iterator[Batch]:
        for step in itertools.count(start):
            number, update = divmod(step, EPOCHS * MINIBATCHES)
            if update == 0:
                rollout.dream(agent, number, np.random.default_rng([seed, number, 4]))
            if update == 0 or step == start:
                steps, played = rollout.steps(agent), rollout.alive_TN[:-1].flatten().nonzero()
            epoch, part = divmod(update, MINIBATCHES)
            order = np.random.default_rng([seed, number, epoch, 5]).permutation(played[:, 0])
            chosen = torch.from_numpy(np.array_split(order, MINIBATCHES)[part])
            yield {name: each.index_select(0, chosen) for name, each in steps.items()}

    def loss(batch: Batch) -> Losses:
        with torch.autocast("cpu", enabled=False):  # the ratio must be 1 where nothing changed
            logits, values = agent(batch["observations"], batch["past_actions"])
        return ppo_loss(logits, values, batch, VALUE_WEIGHT, ENTROPY_BONUS)

    return Stage("agent", agent, loss, batches, ahead=False, lr=LR, state=rollout)


class Rollout(nn.Module):
    """The last stretch of each dream, with its context before it. It is saved with the weights, so
    a resumed run goes on exactly.
    """

    frames_NTHW3: Tensor
    actions_NT: Tensor
    log_probs_TN: Tensor
    rewards_TN: Tensor
    expected_TN: Tensor  # the rewards that it learns from
    values_TN: Tensor
    alive_TN: Tensor  # whether the episode still went on at this frame

    def __init__(self, world: World, starts: Starts, settings: AgentSettings) -> None:
        super().__init__()
        self._world, self._starts, self._settings = world, starts, settings
        self._context, steps = max(CONTEXT, world.context_length), min(STEPS, settings.horizon)
        # Rewards count in units of the commonest, and large ones by their logarithm.
        self._unit = next(abs(reward) for reward in world.rewards if reward)
        length, shape = self._context + steps, world.config.frame_shapes[0]
        self.register_buffer("frames_NTHW3", torch.zeros(DREAMS, length, *shape, 3).byte())
        self.register_buffer("actions_NT", torch.zeros(DREAMS, length - 1).long())
        self.register_buffer("log_probs_TN", torch.zeros(steps, DREAMS))
        self.register_buffer("rewards_TN", torch.zeros(steps, DREAMS))
        self.register_buffer("expected_TN", torch.zeros(steps, DREAMS))
        self.register_buffer("values_TN", torch.zeros(steps + 1, DREAMS))
        self.register_buffer("alive_TN", torch.zeros(steps + 1, DREAMS).bool())
        self._seen: list[tuple[Tensor, Tensor]] = []

    @torch.no_grad()
    def dream(self, agent: Agent, number: int, rng: np.random.Generator) -> None:
        """Each dream goes on by a stretch. It begins anew if it is over, and in its turn."""
        frames, actions = self.frames_NTHW3.numpy(), self.actions_NT.numpy()
        past, steps = self._context, len(self.rewards_TN)
        frames[:, :past], actions[:, : past - 1] = frames[:, steps:], actions[:, steps:]
        turn = (number + np.arange(DREAMS)) % (self._settings.horizon // steps) == 0
        if (anew := turn | ~self.alive_TN[-1].numpy()).any():
            frames[anew, :past], actions[anew, : past - 1] = self._starts(anew.sum(), rng)
        dream = self._world.start(
            frames[:, :past], past_actions=actions[:, : past - 1], seed=int(rng.integers(2**31))
        )
        self.alive_TN[0], self._seen = True, []
        for t in range(steps):
            self._seen.append(self._observe(agent, t))
            logits, self.values_TN[t] = agent(*self._seen[t])
            chosen = (logits.numpy() + rng.gumbel(size=logits.shape)).argmax(axis=1)
            self.log_probs_TN[t] = log_probs(logits, torch.from_numpy(chosen))
            frames[:, past + t], actions[:, past + t - 1] = dream.step(chosen), chosen
            self.rewards_TN[t] = torch.tensor(dream.reward)
            self.expected_TN[t] = torch.tensor(dream.expected_rewards())
            self.alive_TN[t + 1] = self.alive_TN[t] & ~torch.tensor(dream.ended)
        self.values_TN[steps] = agent(*self._observe(agent, steps))[1]

    def steps(self, agent: Agent) -> Batch:
        """What the loss needs, flattened with time first."""
        rewards, discount = (self.expected_TN / self._unit).asinh(), self._settings.discount
        gains = advantages(rewards, self.values_TN, self.alive_TN, discount, GAE_LAMBDA)
        seen = self._seen or [self._observe(agent, t) for t in range(len(rewards))]
        observations, past_actions = map(torch.cat, zip(*seen, strict=True))
        return {
            "observations": observations,
            "past_actions": past_actions,
            "actions": self.actions_NT[:, self._context - 1 :].T.flatten(),
            "log_probs": self.log_probs_TN.flatten(),
            "rewards": self.rewards_TN.flatten(),
            "advantages": gains.flatten(),
            "returns": (gains + self.values_TN[:-1]).flatten(),
        }

    def _observe(self, agent: Agent, t: int) -> tuple[Tensor, Tensor]:
        first, stop = self._context + t - CONTEXT, self._context + t
        frames = _as_seen(self.frames_NTHW3[:, first:stop].numpy())
        return agent.observe(frames), self.actions_NT[:, first : stop - 1]


def _as_seen(frames: np.ndarray) -> Tensor:
    return to_floats(resize_frames(frames, SIDE, SIDE), contiguous=True)
