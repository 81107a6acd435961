"""Training and scoring of worlds."""
