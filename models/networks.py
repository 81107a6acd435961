"""The trained parts of a world, in one module."""

import torch
from torch import nn

from models.actions import KeyReader
from models.config import WorldConfig
from models.dynamics import Dynamics
from models.steering import Steering
from models.tokenizer import Tokenizer


class Networks(nn.Module):
    def __init__(self, config: WorldConfig) -> None:
        super().__init__()
        digits, actions = config.tokenizer.digits, len(config.actions)
        self.tokenizer = Tokenizer(config.tokenizer)
        self.key_reader = KeyReader(digits, actions) if config.codes is None else None
        self.steering = Steering(digits, actions, config.codes)
        self.dynamics = Dynamics(config.dynamics, self.tokenizer.fsq, actions)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
