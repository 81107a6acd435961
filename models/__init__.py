"""The models that make a world."""

from models.world import Dream, World

__all__ = ["Dream", "World"]
