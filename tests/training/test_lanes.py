import copy

import numpy as np
import pytest
import torch

from benchmarks.actions import scores
from datasets import open_footage
from models.actions import general_codes
from models.layers import motion_features, one_hot
from training.encode import _through_blanks
from training.material import Material
from training.outset import first_world, study_motion
from training.settings import Settings


def study(game):
    return study_motion(Material([open_footage(game)], [1], [1]), 500)


def test_the_players_paddle_is_found_and_not_the_ball_or_the_rival():
    found = study("paddles")
    lane, codes = found.lane, found.codes
    assert lane.upright and lane.stop < 0.25
    assert codes == {"none": (0, 0, 0), "up": (0, -2, 0), "down": (0, 2, 0)}


@pytest.mark.parametrize("game", ["coinrun", "crafter", "freedoom"])
def test_a_moving_camera_has_no_lane_and_only_crafters_steps_by_tiles(game):
    found = study(game)
    assert found.lane is None and (found.tiles is not None) == (game == "crafter")


def test_on_a_tiled_plain_the_key_tells_of_a_move_that_cannot_be_seen():
    tiles, rng = study("crafter").tiles, np.random.default_rng(0)
    assert tiles.moves.tolist() == [[0, 0], [7, 0], [-7, 0], [0, 7], [0, -7], [0, 0]]
    plain = np.tile(rng.integers(0, 99, (7, 7, 3), np.uint8), (10, 10, 1))[:64, :64]
    blocked = plain.copy()
    blocked[21:28, 35:42] = 255
    cleaned = [
        tiles.clean(np.stack([f, f]), np.array([2]), np.zeros((1, 3), int))
        for f in (plain, blocked)
    ]
    assert np.concatenate(cleaned).tolist() == [[-28, 0, 1], [0, 0, 0]]


def test_the_cars_actions_match_its_keys_far_better_than_optical_flow():
    ours, flow = scores("racer")
    assert ours > max(0.4, 1.5 * flow)


def test_an_empty_sky_takes_the_motion_that_ends_it(coinrun):
    frames = coinrun[:8].copy()
    frames[2:4] = 0
    motions = np.array([[0, 9, 1]] * 2 + [[0, 0, 0]] + [[0, -8, 1]] + [[0, 0, 0]] * 2 + [[4, 0, 1]])
    assert _through_blanks(motions, frames)[:, 1].tolist() == [9, 9, -8, -8, 0, 0, 0]


def test_new_actions_start_out_as_the_likest_of_the_old(base_world, coinrun):
    codes = {name: general_codes()[name] for name in ("none", "up", "right-fast")}
    material = Material([coinrun], [1], [1], labels=False, codes=codes)
    world = first_world(material, Settings(), base_world, "")
    values, motions, outputs = torch.randn(1, 16, 16, 16), torch.randint(-9, 9, (1, 3, 3)), []
    for each in (world, base_world):
        names = ("up", "none", "up", "right-fast")
        actions = torch.tensor([[each.actions.index(name) for name in names]])
        inputs = torch.cat(
            [one_hot(actions[:, 1:], len(each.actions)), motion_features(motions)], 1
        )
        networks = copy.deepcopy(each.networks)
        networks.steering.penalties = None
        outputs.append(
            [networks.steering(values, motions, actions)[0], networks.dynamics.condition(inputs)]
        )
    assert world.actions == list(codes)
    assert all(torch.allclose(*pair, atol=1e-4) for pair in zip(*outputs, strict=True))
