"""Footage, and the datasets made from it. Importing this does not import torch."""

from datasets.footage import Footage
from datasets.opening import FootageWarning, import_footage, open_footage, write_footage

__all__ = ["Footage", "FootageWarning", "import_footage", "open_footage", "write_footage"]
