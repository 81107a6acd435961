"""A trained player as a driver of games, and the folder that one is stored in."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from models.agent import Agent
from models.policy import Policy
from models.storage import WEIGHTS, read_weights, weights_file
from utils.errors import WorldletError, quoted
from utils.files import ASSETS
from utils.frames import resize_frames
from utils.pixels import to_floats

SHIPPED = ASSETS / "autopilots"
AGENT, FORMAT_VERSION = "agent.json", 2
Player = Agent | Policy
_NETWORKS: dict[int, type[Player]] = {1: Policy, FORMAT_VERSION: Agent}


class Autopilot:
    """It sees only frames, so it plays a real game and a dream of it alike."""

    def __init__(self, player: Player, seed: int = 0) -> None:
        self._player, self._rng = player, np.random.default_rng(seed)
        self._memory, self._last = torch.zeros(1, player.memory_size), 0

    @classmethod
    def for_game(cls, game: str, seed: int = 0) -> "Autopilot":
        if game not in autopilot_games():
            raise WorldletError(
                f"{quoted(game)} has no autopilot. These have: {', '.join(autopilot_games())}. "
                "Any game can be recorded with --driver random."
            )
        return cls(shipped_policy(game), seed)

    @classmethod
    def from_folder(cls, folder: Path, actions: Sequence[str], seed: int = 0) -> "Autopilot":
        """One that `agent` wrote, for a game with these actions."""
        return cls(read_agent(folder, actions), seed)

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray, cut: bool = False) -> int:
        seen = to_floats(resize_frames(frame[None], self._player.side, self._player.side))
        memory = self._memory * (not cut)
        logits, self._memory = self._player.act(seen, torch.tensor([self._last]), memory)
        self._last = int(np.argmax(logits[0].numpy() + self._rng.gumbel(size=logits.shape[-1])))
        return self._last


def agent_files(agent: Agent, facts: dict[str, Any]) -> dict[str, bytes]:
    """`facts` must name the `actions`."""
    described = json.dumps({"format_version": FORMAT_VERSION} | facts, indent=1) + "\n"
    return {AGENT: described.encode(), WEIGHTS: weights_file(agent)}


def read_agent(folder: Path, actions: Sequence[str]) -> Player:
    try:
        facts = {"format_version": 1} | json.loads((folder / AGENT).read_bytes())
        known, version = facts["actions"], facts["format_version"]
        if version <= FORMAT_VERSION:
            player = read_weights(folder / WEIGHTS, lambda: _NETWORKS[version](len(known)))
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError):
        raise WorldletError(
            f"{quoted(folder)} is no folder that `agent` wrote. "
            "A driver may also be random, scripted or autopilot."
        ) from None
    if version > FORMAT_VERSION:
        raise WorldletError(f"{folder.name} has format version {version}. Upgrade worldlet.")
    if known != list(actions):
        raise WorldletError(
            f"{folder.name} plays {quoted(known)}, and this game has {', '.join(actions)}."
        )
    return player


def autopilot_games() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.safetensors"))


@functools.cache
def shipped_policy(game: str) -> Policy:
    return read_weights(SHIPPED / f"{game}.safetensors", Policy)
