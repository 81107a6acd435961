"""Scores of worlds on footage that they never trained on, each beside a baseline."""
