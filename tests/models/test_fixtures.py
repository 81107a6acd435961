"""What a format-1 dream may not lose: its fixtures, and the scenery behind them."""

import numpy as np
import pytest
import torch

from datasets import open_footage
from models import World
from models.readers.format1.backdrop import Backdrop, Cover
from tests.models.test_scenery import floats, view
from tests.rigs.worlds import released_folder


def cyan(frame):
    return int(((frame[:, :8, 1] > 150) & (frame[:, :8, 0] < 130)).sum())


@pytest.mark.parametrize("colour", [(14, 30, 62), (70, 225, 255)], ids=["lost", "stretched"])
def test_a_spoiled_paddle_is_whole_again_a_step_later(colour):
    world = World.from_pretrained(released_folder("paddles"))
    context = world.starts[0].copy()
    context[:, 4:60, 3:6] = colour
    assert 30 <= cyan(world.rollout(context, ["none"] * 2)[-1]) <= 50


def test_a_lost_player_comes_back(format_1_world):
    context = np.zeros((4, 64, 64, 3), np.uint8)
    last = format_1_world.rollout(context, ["none"] * 2)[-1]
    assert (last[28:37, 28:36].max(axis=-1) > 150).sum() > 8


@pytest.mark.parametrize("game", ["paddles", "racer", "coinrun", "crafter", "freedoom"])
def test_real_frames_that_it_never_saw_are_left_alone(game):
    fixtures, frames = (
        World.from_pretrained(released_folder(game)).pages().fixtures,
        open_footage(game)[9000::10],
    )
    mended = [any(each.mend(floats(frame)).any() for each in fixtures) for frame in frames]
    assert fixtures and np.mean(mended) <= 0.05


def test_scenery_that_passes_behind_the_player_comes_out_as_it_went_in():
    held = np.zeros((64, 64))
    held[30:35, 30:34] = 1

    def frame(x):
        return np.where(held[..., None] > 0, np.float32(1), floats(view(x, 100)))[None]

    backdrop = Backdrop(Cover(held), frame(100))
    for x in range(100, 112, 3):
        scenery, hidden = backdrop.move(frame(x), torch.tensor([[-12, 0, 1]]))
    assert np.flatnonzero(hidden[0, 32]).tolist() == list(range(26, 35))
    assert np.abs(scenery[0] - floats(view(112, 100)))[hidden[0, ..., 0]].max() < 1e-4
