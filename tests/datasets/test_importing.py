import multiprocessing
import subprocess
import sys
import time
import wave

import h5py
import numpy as np
import pytest
from PIL import Image

from datasets import import_footage, open_footage
from datasets.cache import FORMAT_VERSION
from tests.rigs.app import ROOT
from tests.rigs.footage import numbered, numbers_of, scrolling, write_tinyworlds, write_video


def test_import_writes_a_cache_that_tinyworlds_can_read(cli, video, tmp_path):
    said = cli("import", video, tmp_path / "out.h5", "--size", 32, "--json").json
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file["frames"].shape, file["frames"].dtype) == ((300, 32, 32, 3), np.uint8)
        assert (file.attrs["format_version"], file.attrs["fps"]) == (FORMAT_VERSION, 30)
        assert np.array_equal(file["frames"][7], open_footage(video, size=32)[7])
    assert (said["frames"], said["cuts"]) == (300, [])


def test_images_come_in_natural_order_however_they_were_saved(tmp_path):
    grey = np.full((20, 30), 1, np.uint8)
    Image.fromarray(grey * 10).convert("RGB").save(tmp_path / "frame1.JPG", "jpeg")
    Image.fromarray(grey * 20).convert("P").save(tmp_path / "frame2.png")
    Image.fromarray(grey.astype(np.uint16) * 30 * 257).save(tmp_path / "frame9.png")
    Image.fromarray(np.dstack([grey * 80, grey * 128])).save(tmp_path / "Frame10.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # stored on its side
    Image.fromarray(grey.T * 50).save(tmp_path / "frame011.jpeg", exif=exif)
    for stray in ("._frame1.JPG", ".DS_Store", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("not a frame")
    assert open_footage(tmp_path)[:][:, 0, 0, 0].tolist() == [10, 20, 30, 40, 50]


def test_each_video_of_a_folder_begins_a_shot(tmp_path):
    frames = list(scrolling(50))
    write_video(tmp_path / "part10.mp4", frames[20:])
    write_video(tmp_path / "part9.mkv", frames[:20])
    footage = open_footage(tmp_path)
    assert (len(footage), footage.cuts, footage.fps) == (50, [20], 30)


def test_a_changed_file_or_option_is_imported_anew(tmp_path):
    path = write_video(tmp_path / "a.mp4", scrolling(5))
    assert open_footage(path).path == open_footage(path).path
    assert open_footage(path, size=32).shape == (5, 32, 32, 3)
    assert len(open_footage(write_video(path, scrolling(9)))) == 9


def test_a_part_of_a_cache_keeps_its_keys_and_cuts(coinrun, tmp_path):
    part = import_footage("coinrun", tmp_path / "a.h5", start=100, end=700, every=2)
    assert np.array_equal(part[:], coinrun[100:700:2])
    assert np.array_equal(part.actions, coinrun.actions[100:698:2])
    assert part.cuts == [(cut - 99) // 2 for cut in coinrun.cuts if 100 < cut < 699] != []


@pytest.mark.parametrize("as_on_windows", [False, True])
def test_footage_is_indexed_like_an_array(tmp_path, monkeypatch, as_on_windows):
    if as_on_windows:
        monkeypatch.delattr("os.preadv", raising=False)
    frames = numbered(40)
    foreign = open_footage(write_tinyworlds(tmp_path / "a.h5", frames))
    for footage in (foreign, import_footage(tmp_path / "a.h5", tmp_path / "b.h5")):
        for index in (
            3,
            -1,
            np.int64(5),
            slice(None),
            slice(30, 2, -7),
            slice(5, 5),
            [4, 4, 1],
            np.array([[1], [0]]),
        ):
            assert np.array_equal(footage[index], frames[index])
        assert len(list(footage)) == 40


@pytest.mark.parametrize("seed", range(6))
def test_a_few_clips_of_a_time_chunked_cache_avoid_its_cuts_without_a_rewrite(
    tmp_path, empty_cache, seed
):
    shots = [frame for shot in range(4) for frame in scrolling(100, 32, 32, seed=shot)]
    frames = np.concatenate([np.zeros((3600, 32, 32, 3), np.uint8), shots])
    footage = open_footage(write_tinyworlds(tmp_path / "a.h5", frames, (400, 4, 8, 1)))
    indices, clips = footage.pick_clips(footage.held_out, np.arange(8) * 4, 4, seed)
    assert (
        indices.shape == (4, 8) and indices.min() >= 3600 and np.array_equal(clips, frames[indices])
    )
    assert (indices[:, 0] // 100 == indices[:, -1] // 100).all() and not empty_cache.exists()


def test_narrow_chunks_along_time_are_read_as_hdf5_reads_them(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (300, 10, 13, 3), np.uint8)
    footage = open_footage(write_tinyworlds(tmp_path / "a.h5", frames, (70, 4, 8, 2)))
    for index in (slice(None), slice(60, 290, 9), [299, 0, 70, 69, 0]):
        assert np.array_equal(footage[index], frames[index])
    assert np.array_equal(footage.prepare()[:], frames)


def _rewritten(path):
    footage = open_footage(path).prepare()
    return footage.path, footage.path.stat().st_ino, numbers_of(footage[:]).tolist()


def test_two_processes_rewrite_a_time_chunked_cache_once(tmp_path, empty_cache):
    path = write_tinyworlds(tmp_path / "a.h5", numbered(20_000))
    before = path.read_bytes()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        first, second = pool.map(_rewritten, [path, path], chunksize=1)
    assert first == second and first[2] == list(range(20_000))
    assert list(empty_cache.rglob("*.h5")) == [first[0]] and path.read_bytes() == before
    with h5py.File(first[0]) as file:
        assert file["frames"].chunks == (1, 16, 16, 3)


def test_a_killed_import_leaves_the_old_cache_and_the_next_one_tidies_up(video, tmp_path):
    long = write_video(tmp_path / "long.mp4", scrolling(4000))
    out = tmp_path / "out" / "a.h5"
    import_footage(video, out)
    old = out.read_bytes()
    with subprocess.Popen([sys.executable, ROOT / "cli.py", "import", long, out]) as importer:
        while not any(file.stat().st_size > 2**20 for file in out.parent.glob("*.partial")):
            assert importer.poll() is None
            time.sleep(0.005)
        importer.kill()
    assert out.read_bytes() == old
    import_footage(video, out, every=2)
    assert list(out.parent.iterdir()) == [out]


def test_a_full_disk_is_named_and_leaves_nothing(cli, video, tmp_path, full_disk):
    with full_disk(2**20):
        refusal = cli("import", video, tmp_path / "a.h5").refusal
    assert "Cannot write" in refusal and "a.h5" in refusal
    assert not list(tmp_path.iterdir())


def _hdf5(**arrays):
    def make(path, video):
        with h5py.File(path, "w") as file:
            file.update(arrays)

    return make


def _sound(path, video):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))


def _mixed(path, video):
    path.mkdir()
    Image.new("RGB", (8, 8)).save(path / "1.png")
    Image.new("RGB", (9, 8)).save(path / "2.png")


def _huge(path, video):
    path.mkdir()
    Image.new("1", (8200, 8)).save(path / "huge.png")


def _linked(kind):
    def make(path, video):
        other = write_tinyworlds(path.with_name("secret.h5"), numbered(4))
        with h5py.File(path, "w") as file:
            if kind == "link":
                file["frames"] = h5py.ExternalLink(other, "frames")
            elif kind == "storage":
                file.create_dataset(
                    "frames", (1, 4, 4, 3), np.uint8, external=[(str(other), 0, 48)]
                )
            else:
                layout = h5py.VirtualLayout((4, 16, 16, 3), np.uint8)
                layout[:] = h5py.VirtualSource(other, "frames", layout.shape)
                file.create_virtual_dataset("frames", layout)

    return make


def _newer(path, video):
    with h5py.File(write_tinyworlds(path, numbered(4)), "a") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1


def _hollow(path, video):
    with h5py.File(path, "w") as file:
        file.create_dataset("frames", (10**9, 64, 64, 3), np.uint8, chunks=(1, 64, 64, 3))


def _halved(path, video):
    data = (video if path.suffix == ".mp4" else write_tinyworlds(path, numbered(400))).read_bytes()
    path.write_bytes(data[: len(data) // 2])


BAD_FILES = {
    "missing.mp4": (lambda path, video: None, "does not exist"),
    "empty.mp4": (lambda path, video: path.touch(), "is empty"),
    "text.mp4": (lambda path, video: path.write_text("Dear diary\n" * 99), "is text"),
    "text.txt": (lambda path, video: path.write_text("Dear diary\n" * 999), "is text"),
    "halved.mp4": (_halved, "cut short"),
    "sound.mp4": (_sound, "only sound"),
    "concat.mp4": (
        lambda path, video: path.write_text(f"ffconcat version 1.0\nfile {video}\n"),
        "playlist",
    ),
    "folder": (lambda path, video: path.mkdir(), "is empty"),
    "mixed": (_mixed, "mixed sizes: 2.png is 9×8"),
    "huge": (_huge, "8192"),
    "halved.h5": (_halved, "damaged"),
    "text.h5": (lambda path, video: path.write_text("frames"), "no cache"),
    "key.h5": (_hdf5(states=np.ones((4, 9))), "no array of frames"),
    "shape.h5": (_hdf5(frames=np.zeros((4, 8, 8, 5), np.uint8)), "[4, 8, 8, 5]"),
    "type.h5": (_hdf5(frames=np.zeros((4, 8, 8, 3), complex)), "complex128"),
    "none.h5": (_hdf5(frames=numbered(0)), "no frames"),
    "link.h5": (_linked("link"), "outside the file"),
    "storage.h5": (_linked("storage"), "outside the file"),
    "virtual.h5": (_linked("virtual"), "outside the file"),
    "newer.h5": (_newer, f"format version {FORMAT_VERSION + 1}"),
    "hollow.h5": (_hollow, "far more than it can hold"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(
    cli, video, tmp_path, empty_cache, name
):
    make, cause = BAD_FILES[name]
    make(tmp_path / name, video)
    for words in (
        ["import", tmp_path / name, tmp_path / "out" / "a.h5"],
        ["info", tmp_path / name],
    ):
        refusal = cli(*words).refusal
        assert name in refusal and cause in refusal
    assert not [
        *tmp_path.glob("out/*"),
        *empty_cache.rglob("*.h5"),
        *empty_cache.rglob("*.partial"),
    ]


def test_a_playlist_fetches_nothing(cli, hub, video, tmp_path):
    hub.files["some/one", "a.ts"] = video
    entry = f"#EXTINF:10,\n{hub.url}/some/one/resolve/main/a.ts"
    (tmp_path / "a.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:10\n{entry}\n#EXT-X-ENDLIST\n"
    )
    assert "playlist" in cli("info", tmp_path / "a.m3u8").refusal
    assert not hub.sent


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--size 0", "size"),
        ("--size 9000", "8192"),
        ("--every 0", "every"),
        ("--fps nan", "fps"),
        ("--fps 5 --every 2", "not both"),
        ("--fit squash", "squash"),
        ("--crop 1,2,3", "1,2,3"),
        ("--crop 100,0,64,64", "128×96"),
        ("--start 1.5", "1.5"),
        ("--start 300", "has 300 frames"),
        ("--start 20 --end 10", "none from start 20 to end 10"),
    ],
)
def test_a_bad_option_is_named(cli, video, tmp_path, words, cause):
    assert cause in cli("import", video, tmp_path / "a.h5", *words.split()).refusal
    assert not list(tmp_path.iterdir())


def test_import_never_overwrites_its_source_or_another_kind_of_file(cli, video, tmp_path):
    cache = write_tinyworlds(tmp_path / "a.h5", numbered(4))
    assert "is an input" in cli("import", cache, cache).refusal
    assert "holds something else" in cli("import", cache, video).refusal
