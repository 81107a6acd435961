"""Videos come out as a player shows them."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from datasets import FootageWarning, open_footage
from tests.rigs.footage import scrolling, write_video
from utils.frames import psnr

CORNERS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (230, 230, 230)]], np.uint8)
CARD = CORNERS.repeat(24, 0).repeat(48, 1)


def corners(frame):
    return frame[16::32, 16::32].astype(int)


def shades(count):
    return [np.full((32, 32, 3), 10 * n, np.uint8) for n in range(count)]


def shade_numbers(footage):
    return (footage[:].mean(axis=(1, 2, 3)) / 10).round().astype(int).tolist()


@pytest.mark.parametrize(
    ("name", "frames", "shown"),
    [
        ("formats/av1_video.mkv", 125, (640, 360)),
        ("formats/h264_10bits.mp4", 30, None),
        ("formats/nasa_13013_rotated.mp4", 17, (270, 480)),
        ("formats/testsrc2_odd_height_and_width_vp9.mp4", 25, (321, 241)),
        ("formats/test_non_zero_start.mp4", 12, None),
        ("formats/no_duration.webm", 74, None),
        ("formats/video_180.mov", 3, None),
        ("games/zelda_nes.gif", 94, None),
        ("games/enduro.gif", 301, None),
        ("games/mario.gif", 71, None),
    ],
)
def test_real_files_give_all_their_frames_upright(real_clips, name, frames, shown):
    footage = open_footage(real_clips / name, crop="none")
    assert (len(footage), footage.facts.warning) == (frames, "")
    with av.open(real_clips / name) as video:
        stored = next(video.decode(video=0))
    turns = {"nasa_13013_rotated.mp4": 1, "video_180.mov": 2}.get(name.partition("/")[2], 0)
    upright = np.rot90(stored.to_ndarray(format="rgb24"), turns)
    assert shown in (None, upright.shape[1::-1])
    assert (
        psnr(
            footage[0], np.asarray(Image.fromarray(upright).resize((64, 64), Image.Resampling.BOX))
        )
        > 27
    )


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_and_mirroring_are_applied(tmp_path, degrees, mirrored):
    path = write_video(tmp_path / "a.mp4", [CARD] * 3, rotation=(degrees, mirrored))
    expected = np.rot90(CORNERS, degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(corners(open_footage(path)[0]) - expected).max() < 6


@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"layout": "yuv420p10le"},
        {"layout": "yuvj420p", "tags": {"color_range": 2}},
        {"tags": {"color_range": 2, "colorspace": 1}},
        {"layout": "yuv444p10le", "tags": {"color_range": 2, "colorspace": 1}},
        {"tags": {"color_range": 1, "colorspace": 1}},
        {"codec": "ffv1", "layout": "bgr0"},
    ],
)
def test_colours_are_right_in_every_depth_range_and_matrix(tmp_path, encoding):
    path = write_video(tmp_path / "a.mkv", [CARD] * 3, **encoding)
    assert np.abs(corners(open_footage(path)[0]) - CORNERS).max() <= 3


@pytest.mark.parametrize(("curve", "grey", "white"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_is_mapped_to_ordinary_colours(tmp_path, curve, grey, white):
    """The signals of a grey card and of white are those of ITU-R BT.2408."""
    ramp = np.arange(0, 256, 4, dtype=np.uint8)[None, :, None].repeat(64, 0).repeat(3, 2)
    tags = {"color_trc": curve, "color_primaries": 9}
    shown = open_footage(
        write_video(tmp_path / "a.mp4", [ramp] * 2, layout="yuv420p10le", tags=tags)
    )[0]
    greys = shown[32, :, 1].astype(int)
    assert (np.diff(greys) >= -1).all() and greys[0] < 3
    assert 90 < greys[round(64 * grey)] < 120 and 240 < greys[round(64 * white)] < 253


def test_pixels_that_are_not_square_are_stretched(tmp_path):
    white = np.full((48, 48, 3), 255, np.uint8)
    path = write_video(tmp_path / "a.mp4", [white] * 3, tags={"sample_aspect_ratio": Fraction(2)})
    lit = open_footage(path, fit="pad")[0][..., 0] > 128
    assert (lit.any(axis=1).sum(), lit.any(axis=0).sum()) == (32, 64)


@pytest.mark.parametrize(
    ("name", "codec", "layout"), [("a.mov", "png", "rgba"), ("a.webm", "libvpx-vp9", "yuva420p")]
)
def test_transparency_is_shown_against_black(tmp_path, name, codec, layout):
    frame = np.full((32, 32, 4), 200, np.uint8)
    frame[:, :16, 3], frame[:, 16:, 3] = 0, 128
    shown = open_footage(write_video(tmp_path / name, [frame] * 2, codec=codec, layout=layout))[0]
    assert np.abs(shown[32, [8, 56], 0].astype(int) - [0, 100]).max() <= 3


def test_a_variable_rate_keeps_every_frame_or_is_resampled_by_time(tmp_path):
    path = write_video(tmp_path / "a.mkv", shades(8), times=[0, 50, 100, 150, 200, 600, 700, 800])
    whole = open_footage(path)
    assert (shade_numbers(whole), whole.fps) == (list(range(8)), pytest.approx(7 / 0.8))
    assert shade_numbers(open_footage(path, fps=10)) == [0, 2, 4, 4, 4, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("options", "kept", "fps"),
    [
        ({"every": 7}, [0, 7, 14], 30 / 7),
        ({"fps": 6}, [0, 5, 10, 15], 6),
        ({"fps": 30}, list(range(20)), 30),
        ({"start": 3, "end": 6}, [3, 4, 5], 30),
        ({"start": 0.5, "end": "3/5"}, [10, 11], 30),
        ({"start": "85%", "end": 1.0}, [17, 18, 19], 30),
        ({"start": "0.2s", "end": "0:00.3"}, [6, 7, 8], 30),
        ({"start": 1, "end": 999, "every": 9}, [1, 10, 19], 30 / 9),
    ],
)
def test_options_choose_the_frames(tmp_path, options, kept, fps):
    footage = open_footage(write_video(tmp_path / "a.mp4", shades(20)), **options)
    assert (shade_numbers(footage), footage.fps) == (kept, pytest.approx(fps))


def test_fit_and_crop_choose_the_pixels(tmp_path):
    frame = np.zeros((300, 900, 3), np.uint8)
    frame[:, 300:600] = 200
    path = write_video(tmp_path / "a.mp4", [frame] * 2)
    assert open_footage(path, fit="crop", size=32)[0].min() > 190
    assert open_footage(path, crop="310,10,100,50")[0].min() > 190
    with pytest.warns(FootageWarning, match="is black"):
        assert open_footage(path, crop=(0, 0, 290, 300))[0].max() < 10
    assert open_footage(path)[0].mean() == pytest.approx(200 / 3, abs=2)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.gif"])
def test_a_video_cut_in_half_gives_the_frames_before_and_a_warning(tmp_path, name):
    encoding = {
        "a.mp4": {"container_options": {"movflags": "+faststart"}},
        "a.avi": {"codec": "mjpeg", "layout": "yuvj420p"},
        "a.gif": {"codec": "gif", "layout": "rgb8", "fps": 25},
    }.get(name, {})
    path = write_video(tmp_path / name, scrolling(200, speed=3), **encoding)
    whole = open_footage(path)[:]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(FootageWarning, match=f"{name} breaks off"):
        half = open_footage(path)[:]
    assert 60 < len(half) < 140
    assert np.array_equal(half, whole[: len(half)])


def test_an_animated_webp_is_a_video_too(tmp_path):
    first, *rest = map(Image.fromarray, shades(5))
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, duration=50, lossless=True)
    footage = open_footage(tmp_path / "a.webp")
    assert (shade_numbers(footage), footage.fps) == ([0, 1, 2, 3, 4], pytest.approx(20))
