import numpy as np
import pytest
import torch

from models.actions import assign_keys, general_codes, nearest_code
from models.motion import measure_motion
from models.readers.format1.canvas import DRAW, KEEP, MOVE, Canvas, shift, uncovered
from models.readers.format1.steering import Steering
from models.tokenizer import FSQ
from models.warping import warp
from tests.rigs.footage import episode
from utils.frames import psnr, resize_frame
from utils.pixels import to_bytes, to_floats

SCENE = np.random.default_rng(0).integers(0, 256, (30, 30, 3), np.uint8).repeat(14, 0).repeat(14, 1)


def view(dx, dy):
    """The scene moved right and down by quarter pixels."""
    return resize_frame(SCENE[80 - dy : 336 - dy, 80 - dx : 336 - dx], 64, 64)


@pytest.mark.parametrize(("dx", "dy"), [(0, 0), (1, 0), (-7, 2), (10, -22), (-44, 0)])
def test_a_scroll_is_measured_to_a_quarter_pixel_under_a_hud(dx, dy):
    frames = np.stack([view(0, 0), view(dx, dy)])
    frames[:, :12] = view(60, 60)[:12]
    assert measure_motion(frames).tolist() == [[dx, dy, int(bool(dx or dy))]]


def test_a_sprite_under_a_still_camera_is_told_from_a_scroll():
    frames = np.stack([view(0, 0) // 4] * 2)
    frames[0, 20:28, 20:28] = frames[1, 20:28, 22:30] = view(9, 9)[:8, :8] // 2 + 128
    (dx, dy, camera), codes = measure_motion(frames)[0], general_codes()
    assert abs(dx - 8) <= 1 and abs(dy) <= 1 and not camera
    named = nearest_code(
        np.array([[8, 0, 0], [8, 0, 1], [-20, 0, 1], [0, 0, 0]]), tuple(codes.values())
    )
    assert [list(codes)[n] for n in named] == ["step-right", "left", "right-faster", "none"]


def test_every_general_action_has_keys_of_its_own():
    keys = assign_keys(list(general_codes()))
    assert len(set(map(frozenset, keys.values()))) == len(keys) and ["1"] not in keys.values()
    assert assign_keys(["up-right-fast"])["up-right-fast"] == ["ArrowUp", "ArrowRight", "Shift"]


def test_even_untrained_steering_obeys_an_action_that_stands_for_a_motion():
    codes = tuple(general_codes().values())
    actions = torch.arange(len(codes))[:, None].expand(-1, 4)
    past = torch.tensor([30, -30, 1]).expand(len(codes), 3, 3)
    motions = Steering(4, len(codes), codes).predict(
        torch.zeros(len(codes), 4, 4, 4), past, actions
    )
    assert nearest_code(motions.numpy(), codes).tolist() == list(range(len(codes)))


def test_the_canvas_shifts_as_the_plain_shift_does():
    pixels, motion = to_floats(episode(0)[:3]), torch.tensor([[5, -3, 1], [0, 0, 0], [-48, 17, 1]])
    difference = (Canvas(pixels).move(motion) - shift(pixels, motion)).abs()
    assert difference[0, :, :63, 2:].max() < 1e-5 and difference[1].max() < 1e-5
    assert difference[2, :, 5:, :52].max() < 1e-5
    assert uncovered(motion, 64, 64).sum(dim=(1, 2, 3)).tolist() == [127, 0, 64 * 64 - 52 * 60]


@pytest.mark.parametrize("motion", [(-20, 0, 1), (12, 0, 1), (0, -8, 1), (16, 28, 1)])
def test_a_tiled_floor_goes_on_into_the_gap(motion):
    floor = np.tile(np.random.default_rng(0).integers(0, 256, (7, 7, 3), np.uint8), (14, 14, 1))
    top, left = 12 - motion[1] // 4, 12 - motion[0] // 4
    moved = Canvas(to_floats(floor[None, 12:76, 12:76])).move(torch.tensor([motion]))
    assert np.array_equal(to_bytes(moved)[0], floor[top : top + 64, left : left + 64])


def test_pixels_that_scroll_away_and_back_are_not_blurred():
    frame = episode(0)[:1]
    pixels = blurred = to_floats(frame)
    canvas, moving = Canvas(pixels), torch.full((1, 1, 64, 64), MOVE)
    for dx in [1] * 15 + [-1] * 15:
        canvas.move(motion := torch.tensor([[dx, 0, 1]]))
        pixels, blurred = canvas.paint(moving, pixels), shift(blurred, motion)
    assert np.array_equal(to_bytes(pixels)[:, :, :56], frame[:, :, :56])
    assert psnr(to_bytes(blurred).numpy(), frame) < 40


def test_each_pixel_comes_from_the_source_chosen_for_it():
    kept, drawn = to_floats(view(0, 0)[None]), to_floats(view(50, 50)[None])
    canvas, choice = Canvas(kept), torch.randint(3, (1, 1, 64, 64), generator=torch.manual_seed(0))
    moved = canvas.move(torch.tensor([[6, 0, 1]]))
    painted = canvas.paint(choice, drawn)
    for source, pixels in ((KEEP, kept), (MOVE, moved), (DRAW, drawn)):
        assert ((painted - pixels) * (choice == source)).abs().max() < 1e-5


@pytest.mark.parametrize("fsq", [FSQ(8, 4), FSQ(16, 8), FSQ(6, 5), FSQ(53, 2)])
def test_tokens_and_digits_are_the_same_thing(fsq):
    latents = torch.randn(3, fsq.digits, 5, 5, generator=torch.manual_seed(0)) * 2
    digits = fsq.round(fsq.quantize(latents)).numpy()
    tokens = fsq.pack(digits)
    assert (
        set(np.unique(digits)) == set(range(fsq.levels))
        and 0 <= tokens.min() <= tokens.max() < fsq.vocabulary
    )
    assert np.array_equal(fsq.unpack(tokens), digits)


def test_a_warp_is_exact_at_whole_pixels_and_keeps_its_detail_between_them():
    waves = (torch.arange(64) * 2 * torch.pi / 8).sin().expand(1, 3, 8, 64)
    flow, moved = torch.tensor([0.5, 0]).view(1, 2, 1, 1).expand(1, 2, 8, 64), waves
    assert torch.allclose(warp(waves, 6 * flow)[..., :-3], waves[..., 3:], atol=1e-5)
    for _ in range(16):  # bilinear sampling would leave 28% of the waves
        moved = warp(moved, flow)
    assert torch.allclose(moved[..., 16:40], waves[..., 24:48], atol=0.15)
