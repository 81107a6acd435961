"""All that the model.safetensors of a world of format 1 holds."""

from torch import nn

from models.actions import KeyReader
from models.readers.format1.album import Album
from models.readers.format1.config import Format1Config
from models.readers.format1.dynamics import Dynamics
from models.readers.format1.steering import Steering
from models.tokenizer import Tokenizer


class Format1Networks(nn.Module):
    def __init__(self, config: Format1Config) -> None:
        super().__init__()
        digits, actions = config.tokenizer.digits, len(config.actions)
        self.tokenizer = Tokenizer(config.tokenizer)
        self.key_reader = KeyReader(digits, actions) if config.codes is None else None
        self.steering = Steering(digits, actions, config.codes, walls=bool(config.lane))
        self.dynamics = Dynamics(config.dynamics, self.tokenizer.fsq, actions)
        self.album = Album(config.album, config.frame_shapes[0], self.tokenizer.fsq)
