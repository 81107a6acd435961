import numpy as np
import pytest

from evaluation import coinrun
from tests.rigs.footage import scrolling
from utils.frames import decibels

PLAYER = np.s_[:, 29:35, 30:34]
HOLDS = "the ground and the walls hold"


@pytest.fixture(name="frames")
def real_frames(coinrun):
    return coinrun[np.array(max(coinrun.shots(coinrun.held_out), key=len))].copy()


def test_the_real_game_keeps_its_rules(frames):
    events = coinrun.judge(frames)
    assert all(each.all() for each in events.values()) and len(events[HOLDS]) > 5


def test_a_missing_player_is_seen(frames):
    frames[PLAYER] = 0
    assert not coinrun.judge(frames)["the player is there"].any()


@pytest.mark.parametrize("shift", [(-3, 0), (0, 6)])
def test_a_player_in_the_ground_or_in_a_wall_is_seen(frames, shift):
    moved = np.roll(frames, shift, axis=(1, 2))
    moved[PLAYER] = frames[PLAYER]
    assert coinrun.judge(moved)[HOLDS].mean() < 0.9


@pytest.mark.parametrize(
    ("speed", "forgets", "walks"), [(2, False, 1), (2, True, 1), (0, False, 0)]
)
def test_return_tells_remembered_scenery_from_forgotten_and_leaves_out_who_stayed(
    speed, forgets, walks
):
    land, place = next(scrolling(1, 64, 200)).copy(), 50

    def play(keys):
        nonlocal place
        place += speed * {"r": 1, "l": -1, "n": 0}[keys[0][0]]
        if forgets:
            land[:, :place] = 128
        return land[None, :, place : place + 64].copy(), np.zeros(1, bool)

    errors = coinrun.return_errors(play, 1)
    assert len(errors) == walks and all((decibels(error) < 20) == forgets for error in errors)


@pytest.mark.parametrize(("blocked", "jumps"), [(1, False), (2, True)])
def test_a_walker_jumps_after_two_steps_in_which_it_got_nowhere(blocked, jumps):
    land, pressed = next(scrolling(1, 64, 200)), []

    def play(keys):
        pressed.extend(key for key in keys if key != "none")
        place = 2 * max(0, len(pressed) - blocked)
        return land[None, :, place % 100 :][:, :, :64].copy(), np.zeros(1, bool)

    coinrun.return_errors(play, 1)
    assert ("right-jump" in pressed[: coinrun.WALK]) == jumps
