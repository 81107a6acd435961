"""The models that make a world."""

from models.format1.dream import Dream
from models.world import World

__all__ = ["Dream", "World"]
