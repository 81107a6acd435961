"""Worlds of format 1, read only: networks, and the hand-written rules that they need."""
