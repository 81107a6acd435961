import av
import numpy as np
import pytest
from PIL import Image

from tests.rigs.footage import scrolling
from utils.edges import edge_change, edges, outside_edges
from utils.figures import BACKGROUND, GAP, stack
from utils.frames import MAX_PSNR, psnr, thumbnail
from utils.pixels import to_bytes, to_floats
from utils.video import video_writer


def test_psnr_pools_the_error_so_blank_frames_do_not_inflate_it():
    truth = np.zeros((2, 8, 8, 3), np.uint8)
    guess = np.stack([truth[0], truth[1] + 10])
    assert psnr(guess, truth) == pytest.approx(10 * np.log10(255**2 / 50))
    assert psnr(truth, truth) == MAX_PSNR


def test_a_thumbnail_keeps_colour_and_loses_detail():
    checks = (np.indices((16, 16)).sum(0) % 2 * 200).astype(np.uint8)[None, ..., None].repeat(3, -1)
    assert (thumbnail(checks) == 100).all()


def test_every_shade_survives_the_way_to_floats_and_back():
    frames = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1).repeat(3, -1)
    floats = to_floats(frames)
    assert (floats.min(), floats.max(), floats.shape) == (-1, 1, (1, 3, 16, 16))
    assert np.array_equal(to_bytes(floats), frames)


@pytest.mark.parametrize(
    ("colour", "found"),
    [((10, 10, 10), False), ((11, 11, 11), True), ((0, 0, 80), False), ((0, 20, 0), True)],
)
def test_an_edge_is_a_step_in_grey_of_more_than_ten(colour, found):
    frame = np.zeros((6, 8, 3), np.uint8)
    frame[:, 4:] = colour
    assert edges(frame).any(axis=0).tolist() == [False] * 3 + [found] * 2 + [False] * 3


def test_dilation_does_something_at_64_pixels_and_stays_in_its_frame():
    masks = np.zeros((3, 64, 64), bool)
    masks[1, 63, 10] = True
    assert (~outside_edges(masks)).sum(axis=(1, 2)).tolist() == [0, 6, 0]


def test_edge_change_is_the_larger_of_both_directions():
    busy = next(scrolling(1))
    assert edge_change(busy, busy) == 0
    assert edge_change(busy, 0 * busy) == edge_change(0 * busy, busy) == 1


def test_a_video_is_h264_that_browsers_play_even_at_odd_sizes(tmp_path):
    frames = np.stack(list(scrolling(5, 65, 99)))
    with video_writer(tmp_path / "a.mp4", 12.5) as add:
        for frame in frames:
            add(frame)
    with av.open(tmp_path / "a.mp4") as video:
        stream = video.streams.video[0]
        coder = stream.codec_context
        assert (coder.name, coder.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 12.5)
        back = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(stream)])
    assert back.shape == (5, 66, 100, 3)
    assert psnr(back[:, :65, :99], frames) > 28


def test_a_gif_keeps_its_frames_and_colours(tmp_path):
    frames = list(scrolling(5))
    with video_writer(tmp_path / "a.gif", 10) as add:
        for frame in frames:
            add(frame)
    with Image.open(tmp_path / "a.gif") as gif:
        gif.seek(4)
        assert (gif.n_frames, gif.info["duration"]) == (5, 100)
        assert psnr(np.asarray(gif.convert("RGB")), frames[4]) > 35


@pytest.mark.parametrize("across", [False, True])
def test_pictures_of_any_size_are_stacked_with_a_gap(across):
    small, large = np.full((2, 3, 3), 1, np.uint8), np.full((5, 5, 3), 2, np.uint8)
    expected = np.full((5, 8 + GAP, 3) if across else (7 + GAP, 5, 3), BACKGROUND)
    expected[:2, :3], expected[-5:, -5:] = 1, 2
    assert np.array_equal(stack([small, large], across=across), expected)
