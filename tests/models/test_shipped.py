"""The shipped weights, on frames that they never saw. `eval` gives the full figures."""

import cv2
import numpy as np
import pytest

from datasets import open_footage
from datasets.catalog import BUILT_IN
from evaluation.evaluate import Effort, evaluate
from models import World
from models.motion import heading, measure_motion
from tests.rigs.footage import scrolling
from tests.rigs.worlds import released_folder
from utils.edges import edges
from utils.files import ASSETS
from utils.frames import psnr, thumbnail


@pytest.mark.parametrize("game", BUILT_IN)
def test_each_world_beats_its_baselines(game):
    world = World.from_pretrained(game)
    scores = evaluate(world, open_footage(game), Effort(20, long_dreams=0, last_step=4))
    assert (scores["frames"], scores["actions"]) == ([9000, 10_000], "recorded")
    assert world.bits_per_token <= (52 if world.format_version == 3 else 16)
    assert scores["reconstruction"]["psnr"] >= 32
    assert all(step["psnr"] >= step["copy_last"] + 3 for step in scores["prediction"])
    assert scores["control"]["delta_psnr"] >= (1 if game == "bigfish" else 3)  # a fish among many


def test_freedoom_2_predicts_and_obeys_better_than_freedoom():
    footage, effort = open_footage("freedoom"), Effort(20, long_dreams=0, last_step=4)
    old, new = (
        evaluate(World.from_pretrained(n), footage, effort) for n in ("freedoom", "freedoom-2")
    )
    assert new["prediction"][-1]["psnr"] > old["prediction"][-1]["psnr"]
    assert new["control"]["delta_psnr"] > old["control"]["delta_psnr"]


def test_hindsight_helps_base_2_to_keep_a_new_hud_while_the_scenery_scrolls():
    frames = np.stack(list(scrolling(8)))
    writing = np.zeros((8, 64, 3), np.uint8)
    frames[:, :8] = cv2.putText(writing, "SCORE 01250", (1, 6), 0, 0.28, (255, 255, 255))
    dream = World.from_pretrained(released_folder("base-2", 2)).start(frames[:4])
    blind = dream.fork()
    blind.state = blind.state._replace(hindsight_N2HW=0 * dream.state.hindsight_N2HW)
    last, without = ([each.step("right") for _ in range(4)][-1] for each in (dream, blind))
    assert psnr(last[:8], writing) > psnr(without[:8], writing) + 3
    assert psnr(last[8:], frames[7, 8:]) > psnr(frames[3, 8:], frames[7, 8:]) + 4


def test_base_2_reconstructs_real_games_better_than_base(base_world, real_clips):
    clips = [open_footage(path)[::10] for path in (real_clips / "games").iterdir()]
    old, new = (
        np.mean([psnr(world.decode(world.encode(clip)), clip) for clip in clips])
        for world in (base_world, World.from_pretrained("base-2"))
    )
    assert new >= old + 1.5


def test_on_a_long_walk_crafters_hud_and_player_stay_and_new_scenery_comes():
    world = World.from_pretrained("crafter")
    start = world.starts[0]
    frames = world.rollout(start, (["right"] * 5 + ["down"] * 5 + ["left"] * 2) * 4).astype(int)
    assert psnr(frames[-1, 49:], start[-1, 49:]) > 20
    assert (frames[-1, 21:28, 28:35] @ [1, 0, 1] > 255).sum() > 4  # no ground is as bright
    assert psnr(frames[-1, :49], frames[24, :49]) < 25


def test_base_reconstructs_real_games_5_db_above_the_thumbnail(base_world, real_clips):
    clips = [open_footage(path)[::3] for path in (real_clips / "games").iterdir()]
    gains = [
        psnr(base_world.decode(base_world.encode(c)), c) - psnr(thumbnail(c), c) for c in clips
    ]
    assert np.mean(gains) >= 5


def test_base_beats_copy_last_on_mario_and_keeps_its_detail(base_world, real_clips):
    mario = open_footage(real_clips / "games" / "mario.gif")
    scores = evaluate(base_world, mario, Effort(windows=20, long_dreams=0))
    assert all(step["psnr"] > step["copy_last"] for step in scores["prediction"])
    last = base_world.rollout(mario[40:44], base_world.infer_actions(mario[43:60]))[-1]
    assert 0.6 < edges(last).mean() / edges(mario[59]).mean() < 1.3


@pytest.mark.parametrize(("action", "way"), [("right", 1), ("left", -1)])
def test_in_base_an_arrow_goes_its_way(base_world, coinrun, action, way):
    context = coinrun[coinrun.clip_starts(coinrun.held_out, 4)[0] + np.arange(4)]
    travel = heading(measure_motion(base_world.rollout(context, [action] * 6))).sum(axis=0)
    assert way * travel[0] > 4 and abs(travel[1]) < 2


def test_the_assets_stay_small_enough_for_plain_git():
    sizes = [path.stat().st_size for path in ASSETS.rglob("*") if path.is_file()]
    assert max(sizes) < 10e6 and sum(sizes) < 80e6
