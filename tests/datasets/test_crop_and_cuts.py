import itertools

import cv2
import numpy as np
import pytest

from datasets import open_footage
from datasets.importing.crop import find_game
from datasets.importing.cuts import ShotFinder
from tests.rigs.footage import WINDOW, episode, in_window, scrolling, write_video


def finder_of(frames):
    finder = ShotFinder()
    for frame in frames:
        finder.add(frame)
    return finder


def is_near(box, expected):
    corners = (np.reshape(each, (2, 2)).cumsum(axis=0) for each in (box, expected))
    return box is not None and np.abs(np.subtract(*corners)).max() <= 2


@pytest.fixture(scope="module")
def real_games(real_clips):
    paths = sorted((real_clips / "games").iterdir())
    return [open_footage(path, size=128, crop="none")[:70] for path in paths]


@pytest.mark.parametrize(
    "look",
    [
        {},
        {"desktop": (200, 200, 200), "title": (60, 60, 64)},
        {"title": (10, 36, 140), "border": 0},
        {"border": 0},
    ],
)
def test_the_game_is_found_in_a_window(look, tmp_path):
    path = write_video(tmp_path / "a.mp4", in_window(scrolling(40, 144, 192), **look))
    note = open_footage(path).facts.note
    assert is_near([int(n) for n in note.split()[3].split(",")], WINDOW), note


def test_real_games_are_found_in_a_window_with_their_still_parts(real_games):
    for frames in real_games:
        assert is_near(find_game(in_window(frames[::2])), WINDOW)


def test_real_games_without_chrome_keep_their_score_bars_and_skies(real_games):
    for frames in real_games:
        box = find_game(frames[::2])
        assert box is None or (box.y <= 1 and box.height > 115 and box.width > 115)


def test_black_bars_go():
    frames = (np.pad(frame, ((0, 0), (40, 40), (0, 0))) for frame in scrolling(9, 120, 160))
    assert find_game(frames) == (40, 0, 160, 120)


def test_a_bare_window_is_found_on_a_wallpaper():
    wallpaper = cv2.resize(
        np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8), (320, 240)
    )
    screens = np.stack([wallpaper] * 9)
    screens[:, 50:170, 90:250] = list(scrolling(9, 120, 160))
    assert is_near(find_game(screens), (90, 50, 160, 120))


def test_a_sprite_on_a_plain_background_is_not_cropped_to_its_path():
    frames = np.full((20, 100, 100, 3), 128, np.uint8)
    for t, frame in enumerate(frames):
        frame[40:60, 3 * t + 5 : 3 * t + 25] = 255
    assert find_game(frames) is None
    assert find_game(frames[:1].repeat(5, axis=0)) is None


@pytest.mark.parametrize("chrome", [False, True])
def test_splices_between_games_are_found(chrome):
    frames = itertools.chain(*(episode(seed, 128)[:12] for seed in range(15)))
    assert finder_of(in_window(frames) if chrome else frames).cuts() == list(range(12, 180, 12))


@pytest.mark.parametrize("chrome", [False, True])
def test_splices_between_real_games_are_found_and_no_others(real_games, chrome):
    frames = itertools.chain(
        *(game[at : at + 14] for at in range(0, 70, 14) for game in real_games)
    )
    assert finder_of(in_window(frames) if chrome else frames).cuts() == list(range(14, 210, 14))


@pytest.mark.parametrize("speed", [1, 5, 16])
def test_fast_scrolling_is_no_cut_even_with_repeated_frames(speed):
    frames = np.stack(list(scrolling(100, speed=speed)))
    assert finder_of(frames).cuts() == finder_of(frames.repeat(4, axis=0)).cuts() == []


def test_the_keyframes_of_a_starved_encoder_are_no_cuts(tmp_path):
    assert open_footage(write_video(tmp_path / "a.avi", scrolling(90), codec="mpeg4")).cuts == []


def test_a_pause_is_stored_and_left_out_of_the_moving_shots(tmp_path):
    frames = list(scrolling(60))
    footage = open_footage(
        write_video(tmp_path / "a.mp4", frames[:30] + frames[29:30] * 45 + frames[30:])
    )
    assert (footage.facts.frozen, footage.cuts) == ([(30, 75)], [])
    assert footage.shots(range(105), moving=True) == [range(30), range(75, 105)]
