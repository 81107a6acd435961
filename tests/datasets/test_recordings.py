"""The recordings that people really have. Each kind of trouble comes in two forms or more."""

import gzip
import os
import shutil
import warnings
from fractions import Fraction

import av
import h5py
import numpy as np
import pytest
from PIL import Image

from datasets import FootageWarning, import_footage, open_footage
from tests.rigs.footage import barred, bars_of, in_window, scrolling, write_video
from utils.errors import WorldletError
from utils.frames import psnr
from workflows.script import parse_script

LOSSLESS = {"codec": "ffv1", "layout": "bgr0"}
B_FRAMES = {"preset": "veryfast", "bf": "3", "x264-params": "b-adapt=0"}


def save_images(folder, names, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names, frames, strict=True):
        Image.fromarray(frame).save(folder / name)
    return folder


def read(path, **options):
    footage = open_footage(path, crop="none", **options)
    return bars_of(footage[:]), footage.fps


# Time


@pytest.mark.parametrize("name", ["a.avi", "a.asf", "a.flv", "a.h264"])
def test_the_rate_is_true_with_b_frames_in_any_container(tmp_path, name):
    path = write_video(tmp_path / name, barred(60), fps=50, options=B_FRAMES)
    assert read(path) == (list(range(60)), 50)


@pytest.mark.parametrize(("name", "pause"), [("a.mp4", 20), ("a.mkv", 90), ("a.ts", 700)])
def test_a_still_spell_changes_neither_the_rate_nor_the_clock(tmp_path, name, pause):
    times = [40 * n + 1000 * pause * (n >= 30) for n in range(60)]
    path = write_video(tmp_path / name, barred(60), times=times)
    assert read(path) == (list(range(60)), 25)
    assert read(path, start=f"{pause}s")[0][0] == 30


@pytest.mark.parametrize("rates", [(60, 15), (25, 30)])
def test_recordings_of_two_rates_each_keep_their_speed(tmp_path, rates):
    for name, fps in zip(("a.mp4", "b.mkv"), rates, strict=True):
        write_video(tmp_path / name, barred(2 * fps), fps=fps)
    footage = open_footage(tmp_path)
    assert [len(shot) / footage.fps for shot in footage.shots(range(len(footage)))] == [2, 2]


def test_files_of_two_rates_that_were_joined_keep_their_speeds(tmp_path):
    parts = [write_video(tmp_path / f"{fps}.ts", barred(2 * fps), fps=fps) for fps in (40, 20)]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(p.read_bytes() for p in parts))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FootageWarning)  # the seam may cost a frame
        footage = open_footage(joined)
    assert (footage.fps, len(footage)) == (40, pytest.approx(160, abs=3))


@pytest.mark.parametrize("seed", range(12))
def test_numbered_frames_come_back_in_order_and_on_time(tmp_path, seed):
    rng = np.random.default_rng(seed)
    period, count = int(rng.choice([20, 25, 40, 50, 100])), int(rng.integers(30, 60))
    ticks = np.cumsum([0, *rng.choice([1, 3, 70, 900], count - 1, p=[0.9, 0.05, 0.03, 0.02])])
    name = rng.choice(["a", "my play", "ü 1.5", "-x'$"]) + rng.choice(
        [".mp4", ".mkv", ".ts", ".flv"]
    )
    options = B_FRAMES if rng.random() < 0.5 else {}
    path = write_video(
        tmp_path / name, barred(count), times=(ticks * period).tolist(), options=options
    )
    numbers, fps = read(path)
    assert list(dict.fromkeys(numbers)) == list(range(count))
    assert fps == pytest.approx(1000 / period, rel=0.01)
    on_show = np.searchsorted(ticks, np.arange(ticks[-1] + 1), "right") - 1
    assert read(path, fps=1000 / period, size=32)[0][: len(on_show)] == on_show.tolist()


# Choosing and ordering


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"{1700000000 + n / 20}.png",
        lambda n: f"t_{n / 8}s.png",
        lambda n: f"shot {n // 12}.{n % 12}.png",
        lambda n: f"{n}_{'left' if n % 3 else 'right'}.png",
    ],
)
def test_images_come_in_the_order_of_their_times_or_counters(tmp_path, name):
    assert read(save_images(tmp_path, map(name, range(24)), barred(24)))[0] == list(range(24))


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_the_main_stream_is_read_and_the_other_named(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as out:
        streams = [out.add_stream("libx264", 30, width=64, height=64) for _ in range(2)]
        streams[1].disposition = av.stream.Disposition.default.value
        for stream, count in zip(streams, (1, 20), strict=True):
            for frame in barred(count):
                out.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            out.mux(stream.encode(None))
    footage = open_footage(tmp_path / name)
    assert len(footage) == 20 and "left out 1 more" in footage.facts.note


@pytest.mark.parametrize("name", ["play.mp4", "play.h264"])
def test_screenshots_do_not_hide_a_recording_nor_a_preview_the_frames(tmp_path, name):
    write_video(tmp_path / name, barred(40))
    save_images(tmp_path, [f"shot{n}.png" for n in range(4)], barred(4))
    footage = open_footage(tmp_path)
    assert len(footage) == 40 and "shot0.png" in footage.facts.note
    save_images(tmp_path, [f"shot{n}.png" for n in range(39)], barred(39))
    footage = open_footage(tmp_path)
    assert len(footage) == 39 and name in footage.facts.note


@pytest.mark.parametrize(
    "names", [("{}_rgb", "{}_depth"), ("view{}", "mask{}"), ("rgb/{}", "seg/{}")]
)
def test_a_second_series_is_left_out_and_named(tmp_path, names):
    for name, frames in zip(names, (barred(12), 255 - barred(12)), strict=True):
        folder, _, stem = name.rpartition("/")
        save_images(tmp_path / folder, [f"{stem.format(n)}.png" for n in range(12)], frames)
    assert read(tmp_path)[0] == list(range(12))
    assert names[1].format(0).split("/")[0] in open_footage(tmp_path).facts.note


def test_each_subfolder_is_a_shot(tmp_path):
    frames = barred(30)
    for folder, part in (("ep10/rgb", frames[20:]), ("ep2", frames[:10]), ("ep9", frames[10:20])):
        save_images(tmp_path / folder, [f"{n}.png" for n in range(10)], part)
    assert (read(tmp_path)[0], open_footage(tmp_path).cuts) == (list(range(30)), [10, 20])


# Pixels


def test_an_alpha_of_zero_everywhere_hides_nothing(tmp_path):
    frames = np.pad(barred(4), [(0, 0)] * 3 + [(0, 1)])
    folder = save_images(tmp_path / "a", [f"{n}.png" for n in range(4)], frames)
    video = write_video(tmp_path / "a.mov", frames, codec="png", layout="rgba")
    assert all(np.array_equal(open_footage(p, crop="none")[:], barred(4)) for p in (folder, video))


@pytest.mark.parametrize(
    ("kind", "white", "end"), [("u2", 255, "png"), ("u2", 4095, "tif"), ("f4", 1, "tif")]
)
def test_deep_grey_is_scaled_by_the_range_that_it_uses(tmp_path, kind, white, end):
    greys = barred(4)[..., 0]
    deep = (greys / 255 * white + 0.5 * (white > 1)).astype(kind)
    save_images(tmp_path, [f"{n}.{end}" for n in range(4)], deep)
    assert np.array_equal(open_footage(tmp_path, crop="none")[:][..., 0], greys)


def test_footage_that_is_all_black_says_so(tmp_path):
    with pytest.warns(FootageWarning, match="Every frame of a.mp4 is black"):
        open_footage(write_video(tmp_path / "a.mp4", np.zeros((3, 32, 32, 3), np.uint8)))


@pytest.mark.parametrize(("ground", "options"), [(30, {"fps": 15}), (220, {"every": 2})])
def test_thinning_keeps_sprites_that_flicker(tmp_path, ground, options):
    frames = np.full((60, 64, 64, 3), ground, np.uint8)
    for t, frame in enumerate(frames):
        frame[10 + 20 * (t % 2) :][:6, t // 2 :][:, :6] = 255 - ground
    kept = open_footage(write_video(tmp_path / "a.mkv", frames, fps=60, **LOSSLESS), **options)[:]
    assert (np.ptp(kept[:-1, [12, 32]], axis=(2, 3)) > 100).all()


@pytest.mark.parametrize("options", [{"fps": 15}, {}])
@pytest.mark.parametrize("period", [3, 4])
def test_sprites_that_take_turns_are_all_kept(tmp_path, period, options):
    frames, rows = np.full((120, 64, 64, 3), 30, np.uint8), 6 + 14 * np.arange(period)
    for t, frame in enumerate(frames):
        frame[rows[t % period] - 2 :][:6, t // 4 :][:, :6] = 225
    video = write_video(tmp_path / "a.mkv", frames, fps=60, **LOSSLESS)
    kept = open_footage(video, crop="none", **options)[:]
    assert (np.ptp(kept[: -len(kept) // 12, rows], axis=(2, 3)) > 100).all()


@pytest.mark.parametrize(
    "encoding",
    [
        {"options": {"flags": "+ildct+ilme"}},
        {"codec": "mpeg2video", "options": {"flags": "+ildct+ilme", "b": "9M"}},
    ],
)
def test_an_interlaced_frame_gives_one_moment(tmp_path, encoding):
    moments = np.stack(list(scrolling(12, 128, 128, speed=8)))[..., :1].repeat(3, axis=3)
    woven = moments[::2].copy()
    woven[:, 1::2] = moments[1::2, 1::2]
    footage = open_footage(write_video(tmp_path / "a.ts", woven, **encoding), size=128, crop="none")
    assert psnr(footage[:], moments[::2]) > psnr(woven, moments[::2]) + 6


@pytest.mark.parametrize("matrix", [8, 14])
def test_colours_that_cannot_be_converted_are_named(cli, tmp_path, matrix):
    path = write_video(tmp_path / "a.mkv", barred(3), tags={"colorspace": matrix})
    said = cli("import", path, tmp_path / "a.h5")
    assert said.code == 0 or "colours" in said.refusal  # newer FFmpegs know more of them
    assert said.code or bars_of(open_footage(tmp_path / "a.h5")[:]) == [0, 1, 2]


# Damage


@pytest.mark.parametrize("name", ["a.ts", "a.avi"])
def test_one_bad_packet_loses_only_its_frames(tmp_path, name):
    encoding = (
        {"options": {"g": "10"}} if name == "a.ts" else {"codec": "mjpeg", "layout": "yuvj420p"}
    )
    data = bytearray((path := write_video(tmp_path / name, barred(100), **encoding)).read_bytes())
    with av.open(path) as video:
        packet = list(video.demux())[30]
    data[packet.pos + 188 : packet.pos + 376] = (
        b"" if name == "a.ts" else data[packet.pos + 188 :][:188]
    )
    if name == "a.avi":
        data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(data)
    with pytest.warns(FootageWarning, match="damaged in places"):
        numbers, fps = read(path)
    assert set(range(100)) - set(numbers) <= set(range(29, 40)) and numbers == sorted(numbers)
    assert fps == 30


@pytest.mark.parametrize("chunks", [None, (1, 64, 64, 3), (64, 8, 8, 1)])
def test_frames_that_were_never_written_are_no_footage(tmp_path, chunks):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("frames", (200, 64, 64, 3), np.uint8, chunks=chunks)[:40] = barred(40)
    with pytest.warns(FootageWarning, match="last 160 frames"):
        assert read(tmp_path / "a.h5") == (list(range(40)), 60)


@pytest.mark.parametrize("name", ["a.h5", "a.mp4", "a.npz"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (gzip.compress(b"frames", mtime=0), "Unpack"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "web page"),
    ],
)
def test_a_file_that_only_stands_for_the_footage_is_called_what_it_is(
    tmp_path, name, content, cause
):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(WorldletError, match=cause):
        open_footage(tmp_path / name)


# Framing and cuts


@pytest.mark.parametrize("order", [1, -1])
def test_each_size_of_a_video_is_framed_by_itself(tmp_path, order):
    game = np.stack(list(scrolling(40, 64, 96)))
    parts = [np.pad(game, [(0, 0), (0, 0), (32, 32), (0, 0)]), game.repeat(2, 1).repeat(2, 2)]
    files = [write_video(tmp_path / f"{n}.h264", part) for n, part in enumerate(parts[::order])]
    (joined := tmp_path / "joined.h264").write_bytes(b"".join(f.read_bytes() for f in files))
    footage = open_footage(joined)
    assert psnr(footage[:40], footage[40:]) > 22 and "changes its size" in footage.facts.note


@pytest.mark.parametrize("view", ["upright", "sideways", "in a window"])
def test_the_crop_keeps_a_player_on_a_grey_pavement(tmp_path, view):
    frames = np.full((40, 144, 192, 3), 170, np.uint8)
    frames[:, 24:120] = list(scrolling(40, 96, 192))
    for t, frame in enumerate(frames):
        frame[128:138, 60 + t : 70 + t] = (255, 255, 0)
    frames = {"sideways": frames.swapaxes(1, 2), "in a window": in_window(frames)}.get(view, frames)
    kept = open_footage(write_video(tmp_path / "a.mkv", frames, **LOSSLESS))[:]
    assert (np.abs(kept - np.array([255, 255, 0])).max(axis=-1) < 12).any(axis=(1, 2)).all()


@pytest.mark.parametrize("event", ["sky", "wall", "flash", "long flash"])
def test_a_flash_or_a_recoloured_strip_is_no_cut(tmp_path, event):
    frames = np.stack([*scrolling(30, speed=1), *scrolling(15, speed=1, seed=1)])
    if event == "sky":
        frames[:, :8] = np.where(np.arange(45) < 15, 40, 200)[:, None, None, None]
    elif event == "wall":
        frames[:, :, -6:] = np.where(np.arange(45) < 15, 40, 200)[:, None, None, None]
    else:
        frames[12 : 13 if event == "flash" else 15] = 255
    assert open_footage(write_video(tmp_path / "a.mkv", frames, **LOSSLESS), crop="none").cuts == [
        30
    ]


# Names and settings


@pytest.mark.skipif(
    os.uname().sysname != "Linux" if os.name == "posix" else True, reason="needs Linux"
)
def test_a_name_that_is_not_utf_8_works_from_import_to_the_model_card(cli, tmp_path, narrow):
    frames = np.pad(np.stack(list(scrolling(300, 64, 96))), [(0, 0), (0, 0), (32, 32), (0, 0)])
    odd = shutil.copy(
        write_video(tmp_path / "a.mp4", frames), tmp_path / os.fsdecode(b"caf\xe9.mp4")
    )
    assert "of caf?.mp4" in cli("import", odd, odd.with_suffix(".h5")).out
    assert cli("train", odd, "--size", 16, "--steps", 3, "--out", odd.with_suffix("")).code == 0
    assert "caf?.mp4" in cli("info", odd.with_suffix("")).out


def test_a_script_may_have_any_line_ends():
    assert parse_script("a*2\rb\r\na\n", "ab").runs == ((0, 2), (1, 1), (0, 1))


def test_what_an_older_importer_remembered_is_not_trusted(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", barred(3), fps=Fraction(30))
    new = open_footage(path).path
    monkeypatch.setattr("datasets.opening.VERSION", 1)
    assert open_footage(path).path != new
    assert (
        import_footage(new, tmp_path / "b.h5").facts.fingerprint
        == open_footage(new).facts.fingerprint
    )
