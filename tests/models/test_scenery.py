import dataclasses

import cv2
import numpy as np
import pytest
import torch

from models.readers.format1.album import Album, AlbumConfig
from models.readers.format1.config import Format1Config
from models.readers.format1.mirror import Mirror
from models.readers.format1.scenery import Pages, Scenery
from models.tokenizer import FSQ

LEVEL = cv2.resize(np.random.default_rng(0).integers(0, 256, (50, 50, 3), np.uint8), (300, 300))
CONFIG = Format1Config(("none",), album=AlbumConfig(0, 4, (0, 64, 0, 64)))
NO_HUD = np.zeros((64, 64))


def view(x, y):
    return LEVEL[y : y + 64, x : x + 64]


def floats(frame):
    return frame.astype(np.float32) / 127.5 - 1


@pytest.fixture(scope="module")
def pages():
    places = range(40, 180, 7)
    return Pages(np.stack([view(x, y) for x in places for y in places]), NO_HUD, CONFIG)


@pytest.mark.parametrize(("dx", "dy"), [(3, 0), (-2, 0), (0, 5), (0, -1)])
def test_scrolling_through_a_known_level_brings_what_really_lies_there(pages, dx, dy):
    scenery = Scenery(pages, np.random.default_rng(0))
    picture = floats(view(110, 110))
    for step in range(1, 11):
        picture = np.roll(picture, (dy, dx), axis=(0, 1))
        assert scenery.fill(picture, np.array([4 * dx, 4 * dy, 1])).any()
        assert np.abs(picture - floats(view(110 - step * dx, 110 - step * dy))).mean() < 0.01


def test_nothing_is_recalled_for_a_sprites_move_or_where_no_page_is_alike(pages):
    scenery = Scenery(pages, np.random.default_rng(0))
    assert not scenery.fill(floats(view(110, 110)), np.array([8, 0, 0])).any()
    assert not scenery.fill(np.ones((64, 64, 3), np.float32), np.array([8, 0, 1])).any()


@pytest.mark.parametrize(("recall", "ends"), [(1, True), (0, False)])
def test_a_plain_wall_ends_on_one_map_though_more_of_it_would_fit_better(recall, ends):
    wall = np.full((64, 64, 3), (200, 0, 0), np.uint8)
    corner = np.full((64, 64, 3), (170, 0, 0), np.uint8)
    corner[:, :12] = (0, 0, 200)
    config = dataclasses.replace(CONFIG, recall=recall)
    pages = Pages(np.stack([wall, wall, wall, corner]), NO_HUD, config)
    scenery, picture, blue = Scenery(pages, np.random.default_rng(0)), floats(wall), []
    for _ in range(30):
        picture = np.roll(picture, 4, axis=1)
        scenery.fill(picture, np.array([16, 0, 1]))
        blue.append(picture[..., 2].max() > 0)
    assert not any(blue[:8])
    assert any(blue) == ends


def test_the_likest_page_is_moved_to_match():
    frames = np.stack([view(x, 110) for x in range(40, 180, 14)])
    pages = Pages(frames, NO_HUD, dataclasses.replace(CONFIG, recall=1))
    likest = pages.likest(floats(view(112, 110)))
    assert np.abs(likest - floats(view(112, 110)))[:, 8:-8].max() < 1e-6


@pytest.mark.parametrize("fsq", [FSQ(8, 4), FSQ(16, 8), FSQ(5, 5)])
def test_tokens_come_back_from_the_album_unchanged(fsq):
    tokens = np.random.default_rng(0).integers(fsq.vocabulary, size=(4, 16, 16))
    album = Album(CONFIG.album, (64, 64), fsq)
    spelled = tokens.astype("<i8")[..., None].view(np.uint8)[..., : album.pages.shape[-1]]
    album.pages = torch.from_numpy(spelled)
    assert np.array_equal(album.tokens(), tokens)


def test_with_no_album_a_half_seen_thing_gets_its_other_half_and_ends():
    picture, mirror = np.full((64, 64, 3), 0.5, np.float32), Mirror()
    picture[20:40, -4:] = np.array([-1, 0, -0.5, 1])[:, None]
    for _ in range(10):
        picture = np.roll(picture, -3, axis=1)
        mirror.fill(picture, np.array([-12, 0, 1]))
    assert picture[30, 29:39, 0].round(3).tolist() == [0.5, -1, 0, -0.5, 1, 1, -0.5, 0, -1, 0.5]
    assert np.allclose(picture[:, 39:], 0.5, atol=1e-3)
