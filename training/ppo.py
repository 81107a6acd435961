"""Proximal policy optimisation (Schulman et al., 2017): its advantages and its loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.loop import Batch, Losses

CLIP = 0.2


def advantages(
    rewards_TN: Tensor, values_TN: Tensor, masks_TN: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimates. Values and masks run one step beyond the rewards."""
    estimates, running = torch.zeros_like(rewards_TN), torch.zeros_like(rewards_TN[0])
    for t in reversed(range(len(rewards_TN))):
        goes_on = discount * masks_TN[t + 1]
        td_error = rewards_TN[t] + goes_on * values_TN[t + 1] - values_TN[t]
        estimates[t] = running = td_error + gae_lambda * goes_on * running
    return estimates


def ppo_loss(
    logits: Tensor, values: Tensor, steps: Batch, value_weight: float, entropy_bonus: float
) -> Losses:
    """`steps` has the actions, their log_probs when played, rewards, advantages and returns."""
    logs, gain = logits.log_softmax(dim=-1), steps["advantages"]
    ratio = (log_probs(logits, steps["actions"]) - steps["log_probs"]).exp()
    gain = (gain - gain.mean()) / (gain.std() + 1e-6)
    surrogate = torch.minimum(ratio * gain, ratio.clamp(1 - CLIP, 1 + CLIP) * gain).mean()
    entropy = -(logs.exp() * logs).sum(dim=-1).mean()
    total = value_weight * F.mse_loss(values, steps["returns"]) - entropy_bonus * entropy
    return total - surrogate, {"reward": 100 * steps["rewards"].mean(), "entropy": entropy}


def log_probs(logits: Tensor, actions: Tensor) -> Tensor:
    return logits.log_softmax(dim=-1).gather(-1, actions[..., None])[..., 0]
