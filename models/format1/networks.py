"""The trained parts of a world, in one module."""

import torch
from torch import nn

from models.actions import KeyReader
from models.format1.album import Album
from models.format1.config import WorldConfig
from models.format1.dynamics import Dynamics
from models.format1.steering import Steering
from models.tokenizer import Tokenizer


class Networks(nn.Module):
    def __init__(self, config: WorldConfig) -> None:
        super().__init__()
        digits, actions = config.tokenizer.digits, len(config.actions)
        self.tokenizer = Tokenizer(config.tokenizer)
        self.key_reader = KeyReader(digits, actions) if config.codes is None else None
        self.steering = Steering(digits, actions, config.codes, walls=bool(config.lane))
        self.dynamics = Dynamics(config.dynamics, self.tokenizer.fsq, actions)
        self.album = Album(config.album, config.frame_shapes[0], self.tokenizer.fsq)
        self.lay_out()

    def lay_out(self) -> "Networks":
        """Convolutions are fastest with their channels last in memory."""
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
