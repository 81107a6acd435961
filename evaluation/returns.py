"""What the returns of some episodes say: their mean, its interval, and for Atari a human's."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

# The random and the human score of each game of Atari 100k, as Open RL Benchmark lists them.
ATARI = {
    "Alien": (227.8, 7127.7),
    "Amidar": (5.8, 1719.5),
    "Assault": (222.4, 742.0),
    "Asterix": (210.0, 8503.3),
    "BankHeist": (14.2, 753.1),
    "BattleZone": (2360.0, 37187.5),
    "Boxing": (0.1, 12.1),
    "Breakout": (1.7, 30.5),
    "ChopperCommand": (811.0, 7387.8),
    "CrazyClimber": (10780.5, 35829.4),
    "DemonAttack": (152.1, 1971.0),
    "Freeway": (0.0, 29.6),
    "Frostbite": (65.2, 4334.7),
    "Gopher": (257.6, 2412.5),
    "Hero": (1027.0, 30826.4),
    "Jamesbond": (29.0, 302.8),
    "Kangaroo": (52.0, 3035.0),
    "Krull": (1598.0, 2665.5),
    "KungFuMaster": (258.5, 22736.3),
    "MsPacman": (307.3, 6951.6),
    "Pong": (-20.7, 14.6),
    "PrivateEye": (24.9, 69571.3),
    "Qbert": (163.9, 13455.0),
    "RoadRunner": (11.5, 7845.0),
    "Seaquest": (68.4, 42054.7),
    "UpNDown": (533.4, 11693.2),
}


def summarise(returns: Sequence[float]) -> dict[str, Any]:
    """The `interval` holds the true mean with 95% confidence, by Student's t. One has none."""
    mean, count, interval = float(np.mean(returns)), len(returns), None
    if count > 1:
        t = np.quantile(np.abs(np.random.default_rng(0).standard_t(count - 1, 10**6)), 0.95)
        half = float(t * np.std(returns, ddof=1) / count**0.5)
        interval = [mean - half, mean + half]
    return {"returns": list(map(float, returns)), "mean": mean, "interval": interval}


def human_normalised(game: str, score: float) -> float | None:
    """0 for the published random score, and 1 for the human one. None for other games."""
    named = re.fullmatch(r"gym:(?:ALE/)?(\w+?)(?:NoFrameskip)?-v\d", game)
    if not (named and named[1] in ATARI):
        return None
    random, human = ATARI[named[1]]
    return (score - random) / (human - random)
