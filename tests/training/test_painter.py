"""The painter, and the panoramas that it learns from, in a small game whose map is known."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch

from datasets import open_footage, write_footage
from models import World
from models.painter import FIRST_PASSES, normals_needed, scroll_canvas
from tests.rigs.worlds import random_world
from training.augment import wipe_overlay
from training.data import encode, gather, join
from training.distributed import Distributed
from training.init import first_world
from training.loop import Budget, fit
from training.painter import count_overlay, painter_stage, panoramas, settle_shifts, stitch
from training.settings import Settings
from training.stages import dynamics_stage

CPU = Distributed(torch.device("cpu"))
TILE, SIDE, HUD = 5, 40, 8
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
pytestmark = pytest.mark.usefixtures("narrow")


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    """A walk over a plain with a few stones, behind a player and over a HUD."""
    rng = np.random.default_rng(0)
    stones = rng.random((60, 60, 1)) < 0.08
    land = np.where(stones, (230, 220, 200), (30, 120, 40)).repeat(TILE, 0).repeat(TILE, 1)
    keys = rng.integers(5, size=250).repeat(2)
    places = TILE * np.r_[[(0, 0)], MOVES[keys].cumsum(axis=0)]
    frames = np.stack([np.roll(land, (-y, -x), (0, 1))[:SIDE, :SIDE] for x, y in places])
    frames[:, 16:20, 16:20], frames[:, -HUD:] = (255, 0, 0), (0, 0, 90)
    path, names = tmp_path_factory.mktemp("plain") / "a.h5", ["none", "left", "right", "up", "down"]
    write_footage(path, frames.astype(np.uint8), fps=15, actions=keys, action_names=names)
    return open_footage(path), land, places


@pytest.fixture(scope="module")
def settled(game, narrow):
    settings = Settings(steps=3, painter=True)
    data = gather([game[0]], settings, None)
    world = first_world(data, settings, None, "plain")
    (steps,) = join([encode(world, data, *piece) for piece in data.pieces()], data, CPU.device)
    measured = steps.shifts.clone()
    count_overlay(world.networks.dynamics.painter, steps, CPU)
    settle_shifts(world.networks.dynamics.painter, steps)
    return world, steps, measured


def test_the_overlay_is_the_player_and_the_hud_and_the_tile_is_one_move(settled):
    painter = settled[0].networks.dynamics.painter
    overlay = painter.overlay_for(SIDE, SIDE)[0, 0]
    assert overlay[16:20, 16:20].all() and overlay[-HUD:].all()
    assert overlay[: -HUD - 2].mean() < 0.1 and painter.tile == TILE


def test_settled_shifts_are_the_true_ones_even_where_they_could_not_be_measured(settled):
    _, steps, measured = settled
    true, real = torch.from_numpy(-4 * TILE * MOVES)[steps.actions], steps.weights > 0
    assert torch.equal(steps.shifts[real], true[real])
    assert not torch.equal(measured[real], true[real])


def test_a_panorama_is_the_land_itself_without_the_player_or_the_hud(game, settled):
    (_, land, places), (world, steps, _) = game, settled
    view = panoramas(world.networks.dynamics.painter, steps)[0]
    x, y = places[steps.origins[0, 1]] + view.corner
    true = np.roll(land, (-y, -x), (0, 1))[: len(view.pixels), : view.pixels.shape[1]]
    seen = view.pixels[..., 3] > 0
    assert seen.sum() > 2 * SIDE**2 and np.array_equal(view.pixels[seen, :3], true[seen])


def test_stitching_mends_shifts_that_are_a_little_off():
    land = np.random.default_rng(0).integers(256, size=(20, 80, 3), dtype=np.uint8)
    frames = np.stack([land[:, x : x + 32] for x in range(0, 49, 4)])
    view = stitch(frames, np.tile([-14, 0], (len(frames), 1)), np.ones((20, 32), bool))
    assert np.array_equal(view.pixels[..., :3], land)


def test_the_painter_learns(settled, tmp_path):
    world, steps, _ = settled
    history = fit(painter_stage(world, [steps], 4, [0]), Budget(60), CPU, tmp_path / "a").history
    losses = [entry["loss"] for entry in history]
    assert np.mean(losses[-10:]) < 0.6 * np.mean(losses[:10])


@torch.inference_mode()
def test_what_is_painted_stays_while_the_screen_goes_away_and_comes_back():
    painter, rng = random_world("painter").networks.dynamics.painter, np.random.default_rng(0)
    shape = FIRST_PASSES, 1, normals_needed(8, 8, 8)
    first = painter.begin(torch.ones(1, 8, 8, 8), torch.from_numpy(rng.standard_normal(shape, "f")))
    canvas, screen = first, np.s_[..., 10:18, 10:18]
    assert (first[:, -1][screen] == 1).all() and not first[..., :2].any()
    places = torch.tensor([[[x, -x / 3]] for x in (*range(0, 40, 3), *range(36, -1, -3))])
    for before, after in itertools.pairwise(places):
        normal = torch.from_numpy(rng.standard_normal(shape[1:], "f"))
        canvas, _ = painter.paint(scroll_canvas(canvas, before, after), after, normal)
        assert (canvas[:, -1, 11:18, 11:18] == 1).all()
    assert torch.equal(canvas[screen], first[screen]) and not torch.equal(canvas, first)


def test_train_adds_a_painter_on_request_and_keeps_it(cli, game, tmp_path):
    cli("train", game[0].path, "--out", tmp_path / "a", "--steps", 8, "--painter")
    cli("train", game[0].path, "--out", tmp_path / "b", "--steps", 8, "--from", tmp_path / "a")
    assert World.from_pretrained(tmp_path / "b").networks.dynamics.painter.tile == TILE
    assert "2 for the painter" in (tmp_path / "b" / "README.md").read_text("utf-8")


def test_a_painter_for_a_still_camera_is_refused(cli, tmp_path):
    said = cli("train", "paddles", "--out", tmp_path / "a", "--steps", 8, "--painter")
    assert "never moves" in said.refusal and not (tmp_path / "a").exists()


def test_steps_that_no_shift_explains_are_left_out(settled):
    world, steps, _ = settled
    steps = type(steps)(*(part[:60].clone() for part in steps))
    kept = steps.weights > 0
    steps.frames[40] = torch.randint(256, steps.frames[40].shape)
    settle_shifts(world.networks.dynamics.painter, steps)
    assert kept[[40, 41]].all()
    kept[[40, 41]] = False
    assert torch.equal(steps.weights > 0, kept)


@pytest.fixture(scope="module")
def jumps(tmp_path_factory, narrow):
    """A camera that leaps out of sight of the ground, beside a plain wall; once for very long."""
    leap = np.r_[0, 0, 0, 0, 0, 8:-9:-1]
    speeds = np.r_[np.tile(leap, 2), leap[:13], [0] * 20, leap[14:], np.tile(leap, 12)]
    frames = np.zeros((len(speeds), SIDE, SIDE, 3), np.uint8)
    for frame, height in zip(frames, speeds.cumsum(), strict=True):
        frame[8 + height :], frame[:, :6] = (200, 140, 60), 230
    path, keys = tmp_path_factory.mktemp("jumps") / "a.h5", (speeds[1:] == 8).astype(int)
    write_footage(path, frames, fps=15, actions=keys, action_names=["none", "jump"])
    settings = Settings(steps=3, painter=True)
    data = dataclasses.replace(gather([open_footage(path)], settings, None), camera=True)
    world = first_world(data, settings, None, "jumps")
    (steps,) = join([encode(world, data, 0, range(120))], data, CPU.device)
    settle_shifts(world.networks.dynamics.painter, steps)
    return world, steps, torch.from_numpy(4 * speeds[:120])


def test_a_leap_keeps_its_course_while_no_ground_is_in_sight(jumps):
    _, steps, true = jumps
    assert not steps.frames[10:16, :, 6:].any() and steps.weights[4:44].all()
    assert torch.equal(steps.shifts[10:17, 1], true[10:17])
    assert not steps.weights[58:76].any()


def test_the_camera_learns_to_make_up_for_a_skid_that_its_dream_does_not_record(jumps):
    world, steps, _ = jumps
    stage, camera, asked = dynamics_stage(world, [steps], 24), world.networks.dynamics.camera, []
    (pool,), loss, rng = stage.state, camera.loss, np.random.default_rng(0)
    camera.loss = lambda *given: asked.append(given) or loss(*given)
    mended = 0
    for _ in range(12):
        at, skids = pool.at_N.clone(), pool.skids_N2.clone()
        stage.loss({}, rng)[0].backward()
        rows = (pool.at_N != at).nonzero()[0, 0] // 24 * 24 + torch.arange(24)
        true, wanted = steps.shifts[pool.at_N[rows] - 1], asked[-1][2]
        mending = (wanted != true).any(dim=1)
        assert torch.equal(wanted[mending], (true - skids[rows])[mending])
        assert torch.equal(pool.shifts_NT2[rows, -1], true)
        mended += mending.sum()
    assert mended > 10 and camera.head.weight.grad.any() and "camera" in stage.model


def test_a_wiped_context_has_scenery_where_the_player_was(settled):
    world, steps, _ = settled
    networks, at = world.networks, steps.weights.nonzero()[:2, 0]
    real = steps.state_before(at, world)
    clear = networks.dynamics.clear(real.frame_N3HW)
    wiped = wipe_overlay(real, torch.tensor([True, False]), clear, networks.tokenizer)
    assert (wiped.frame_N3HW[0, 1, 16:20, 16:20] > -1).all()  # the player has no green
    assert torch.equal(wiped.frame_N3HW * clear, real.frame_N3HW * clear)
    assert torch.equal(wiped.values_NTDHW[1], real.values_NTDHW[1])
    seen = networks.tokenizer.encode(wiped.frame_N3HW)
    assert torch.allclose(wiped.values_NTDHW[:, -1], seen, atol=1e-5)


def test_a_textured_world_draws_whole_frames_and_takes_no_painter(cli, game, tmp_path):
    words = "train", game[0].path, "--steps", 3, "--texture", "--out"
    assert "not both" in cli(*words, tmp_path / "a", "--painter").refusal
    assert cli(*words, tmp_path / "b").code == 0
    again = "train", game[0].path, "--steps", 3, "--from", tmp_path / "b", "--out"
    assert "not both" in cli(*again, tmp_path / "c", "--painter").refusal
    assert cli(*again, tmp_path / "d").code == 0
    for name in "bd":
        config = World.from_pretrained(tmp_path / name).config
        assert config.tokenizer.texture
        assert not (config.dynamics.camera or config.dynamics.compositor)


def test_texture_does_not_take_a_starts_painter_away_in_silence(cli, game, tmp_path):
    words = "train", game[0].path, "--steps", 3, "--from", "coinrun", "--texture"
    assert "not both" in cli(*words, "--out", tmp_path).refusal
