"""Runs the checkpoints of TinyWorlds (github.com/AlmondGod/tinyworlds) behind `World`."""
