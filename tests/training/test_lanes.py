import dataclasses

import numpy as np
import pytest

from benchmarks.actions import scores
from datasets import open_footage
from evaluation.action_scores import agreement
from models import World
from models.actions import general_codes
from models.marker import Marker, hues
from tests.rigs.worlds import random_world
from training.data import TrainingSet, find_actions
from training.earlier import fitted_codes
from training.init import first_world
from training.settings import Settings


def study(game):
    return find_actions(TrainingSet([open_footage(game)], [1], [1], labels=False), 500)


def test_the_players_paddle_is_found_and_not_the_ball_or_the_rival():
    found = study("paddles")
    lane, codes = found.lane, found.codes
    assert lane.upright and lane.stop < 0.25
    assert codes == {"none": (0, 0, 0), "up": (0, -2, 0), "down": (0, 2, 0)}


@pytest.mark.parametrize("game", ["coinrun", "crafter", "freedoom"])
def test_a_game_with_a_moving_camera_has_no_lane(game):
    found = study(game)
    assert found.lane is None


def test_the_cars_actions_match_its_keys_far_better_than_optical_flow():
    ours, flow = scores("racer")
    assert ours > max(0.4, 1.5 * flow)


def test_new_actions_start_out_as_the_likest_of_the_old(coinrun):
    old, names = random_world(shape=(64, 64)), ["right", "none", "right"]
    old.config = dataclasses.replace(old.config, codes=((0, 0, 0), (-2, 0, 1), (2, 0, 1)))
    codes = {name: general_codes()[name] for name in ("right-fast", "none")}
    data = TrainingSet([coinrun], [1], [1], labels=False, codes=codes)
    world, renamed = first_world(data, Settings(), old, ""), [0, 1, 0]
    assert world.actions == list(codes)
    assert np.array_equal(
        world.rollout(coinrun[:4], renamed, past_actions=renamed, temperature=0),
        old.rollout(coinrun[:4], names, past_actions=names, temperature=0),
    )


def test_a_format_1_start_gives_its_tokenizer_and_nothing_of_its_rules(format_1_world, coinrun):
    world = first_world(TrainingSet([coinrun], [1], [1]), Settings(), format_1_world, "")
    assert np.array_equal(*(each.encode_digits(coinrun[:2]) for each in (world, format_1_world)))
    assert (world.format_version, world.actions) == (3, format_1_world.actions)
    assert not {"copy_bias", "recall", "album"} & world.config.to_json().keys()


def test_breakouts_paddle_is_found_though_it_rests_most_of_the_time(cli, tmp_path):
    assert cli("record", "gym:ALE/Breakout-v5", tmp_path / "a.h5", "--frames", 1000).code == 0
    found = study(tmp_path / "a.h5")
    assert not found.lane.upright and found.lane.start > 0.8
    assert {"left", "right"} <= found.codes.keys()


def test_a_plain_arrow_gets_a_games_own_speed_if_the_usual_one_is_not_its_own():
    right_by_7, left_by_2 = [-28, 0, 1], [9, 0, 1]
    codes = fitted_codes(np.array([right_by_7, left_by_2] * 20))
    rights = {name: code[0] for name, code in codes.items() if name.startswith("right")}
    assert rights == {"right-slower": 3.5, "right-slow": 5, "right": 7}
    assert all(codes[name] == code for name, code in general_codes().items() if "left" in name)


def test_a_fish_that_roams_among_others_gets_keys_that_steer_it(cli, narrow, tmp_path):
    pytest.importorskip("procgen")
    path = tmp_path / "a.h5"
    assert cli("record", "procgen-bigfish", path, "--frames", 1200).code == 0
    assert cli("train", path, "--no-labels", "--steps", 3, "--out", tmp_path / "w").code == 0
    world, footage = World.from_pretrained(tmp_path / "w"), open_footage(path)
    assert {"none", "left", "right", "up", "down"} <= set(world.actions)
    shots = [np.array(shot) for shot in footage.shots(range(len(footage))) if len(shot) > 1]
    inferred = np.concatenate([world.infer_actions(footage[shot]) for shot in shots])
    keys = np.concatenate([footage.actions[shot[:-1]] for shot in shots])
    assert agreement(inferred, keys)["nmi"] > 0.4
    for number, name in enumerate(footage.action_names[1:], 1):
        assert world.actions[np.bincount(inferred[keys == number]).argmax()] == name


def test_a_marker_that_is_gone_or_doubled_has_not_moved():
    frames = np.zeros((5, 32, 32, 3), np.uint8)
    for t, x in ((0, 4), (1, 6), (3, 8), (4, 9), (4, 28)):
        frames[t, 10:12, x : x + 2] = (20, 200, 60)
    motions = Marker(int(hues(frames)[0, 10, 4])).measure(frames)
    assert motions.tolist() == [[8, 0, 0]] + [[0, 0, 0]] * 3
