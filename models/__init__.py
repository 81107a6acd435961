"""The models that make a world."""

from models.dream import Dream
from models.world import World

__all__ = ["Dream", "World"]
