"""Footage with its keys: every layout gives back the arrays that it was written from."""

import os
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest

from datasets import import_footage, open_footage, write_footage
from datasets.importing.keylog import read_keylog
from datasets.importing.options import ImportOptions
from datasets.importing.sources import open_sources
from models.actions import assign_keys
from tests.rigs.footage import barred, write_video
from utils.errors import WorldletError

COUNT, CUTS, NAMES = 30, [10, 20], ("NOOP", "LEFT", "FIRE")
FRAMES = barred(COUNT)
ACTIONS = np.random.default_rng(0).integers(3, size=COUNT // 2).repeat(2)
ENDS = np.arange(COUNT) % 10 == 9
ACTIONS[ENDS] = 0
REWARDS = np.where(ENDS, 0, np.arange(COUNT) % 4 / 2)
ALL = {"actions": ACTIONS, "rewards": REWARDS, "dones": ENDS}
EPISODES = [slice(at, at + 10) for at in (0, *CUTS)]


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def npz(folder, **arrays):
    np.savez_compressed(folder / "a.npz", **arrays)
    return folder / "a.npz"


def npz_episodes(folder):
    for number, part in zip((8, 9, 10), EPISODES, strict=True):
        np.savez(
            folder / f"ep{number}.npz", obs=FRAMES[part], **{k: a[part] for k, a in ALL.items()}
        )
    return folder


def npy_files(folder):
    for key, array in (ALL | {"frames": np.asfortranarray(FRAMES)}).items():
        np.save(folder / f"{key}.npy", array)
    return folder


def with_last_observation(part):
    """But for the last episode, which is broken off."""
    return np.concatenate([FRAMES[part], FRAMES[:1]]) if part.stop < COUNT else FRAMES[part]


def hdf5_groups(folder):
    arrays = {}
    for number, part in zip((8, 9, 10), EPISODES, strict=True):
        steps = {"actions": ACTIONS[part], "rewards": REWARDS[part], "terminations": ENDS[part]}
        steps = {key: each[:-1] if number == 10 else each for key, each in steps.items()}
        frames = with_last_observation(part)
        arrays |= {
            f"data/demo_{number}/{k}": a for k, a in (steps | {"obs/pixels": frames}).items()
        }
    return hdf5(folder / "a.h5", arrays)


def as_the_manual_says(folder):
    arrays = {
        "frames": FRAMES,
        "cuts": CUTS,
        "actions": ACTIONS[:-1],
        "rewards": REWARDS[:-1],
        "ends": ENDS[:-1],
    }
    with h5py.File(hdf5(folder / "a.h5", arrays), "a") as file:
        file["actions"].attrs["names"], file.attrs["fps"] = list(NAMES), 15
    return folder / "a.h5"


def dreamers(folder):
    late = {key: np.roll(array, 1, axis=0) for key, array in ALL.items()}
    steps = {
        "action": np.eye(3)[late["actions"]],
        "reward": late["rewards"],
        "is_terminal": late["dones"],
    }
    return npz(folder, image=FRAMES, is_first=late["dones"], **steps)


def minari_dataset(folder):
    minari, spaces = pytest.importorskip("minari"), pytest.importorskip("gymnasium").spaces
    buffers = [
        minari.data_collector.EpisodeBuffer(
            observations=list(frames := with_last_observation(part)),
            actions=list(ACTIONS[part][: len(frames) - 1]),
            rewards=list(REWARDS[part][: len(frames) - 1]),
            terminations=list(ENDS[part][: len(frames) - 1]),
            truncations=[False] * (len(frames) - 1),
        )
        for part in EPISODES
    ]
    spaces = {
        "observation_space": spaces.Box(0, 255, (64, 64, 3), np.uint8),
        "action_space": spaces.Discrete(3),
    }
    minari.create_dataset_from_buffers("mine/play-v0", buffers, jpeg_encoding=False, **spaces)
    return "mine/play-v0"


LAYOUTS = {
    "npz": lambda folder: npz(folder, observations=FRAMES, **ALL),
    "N - 1 steps": lambda folder: npz(folder, frames=FRAMES, **{k: a[:-1] for k, a in ALL.items()}),
    "floats, channels first, one-hot": lambda folder: npz(
        folder, pixels=FRAMES.transpose(0, 3, 1, 2) / 255, **ALL | {"actions": np.eye(3)[ACTIONS]}
    ),
    "DIAMOND's names": lambda folder: npz(
        folder, obs=FRAMES, act=ACTIONS, rew=REWARDS, end=ENDS, trunc=0 * ENDS
    ),
    "LeRobot's names": lambda folder: npz(
        folder,
        **{"observation.images.top": FRAMES, "observation.state": np.ones((COUNT, 2))},
        **{"action": ACTIONS[:, None], "next.reward": REWARDS, "next.done": ENDS},
        episode_index=np.arange(COUNT) // 10,
    ),
    "flat HDF5": lambda folder: hdf5(folder / "a.hdf5", ALL | {"obs": FRAMES}),
    **{
        make.__name__: make
        for make in (
            npz_episodes,
            npy_files,
            hdf5_groups,
            as_the_manual_says,
            dreamers,
            minari_dataset,
        )
    },
    "write_footage": lambda folder: (
        write_footage(
            folder / "a.h5", FRAMES, fps=15, actions=ACTIONS, rewards=REWARDS, ends=ENDS
        ).path
    ),
}


def assert_whole(footage):
    assert np.array_equal(footage[:], FRAMES) and (footage.cuts, footage.fps) == (CUTS, 15)
    assert [footage.action_names[n] for n in footage.actions] == [NAMES[n] for n in ACTIONS[:-1]]
    assert np.array_equal(footage.rewards, REWARDS[:-1]) and np.array_equal(footage.ends, ENDS[:-1])


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_arrays_that_it_was_written_from(tmp_path, monkeypatch, layout):
    monkeypatch.setitem(os.environ, "MINARI_DATASETS_PATH", str(tmp_path))
    assert_whole(open_footage(LAYOUTS[layout](tmp_path), action_names=NAMES))


CSVS = {
    "names": [
        "action,reward,done",
        *(f"{NAMES[a]},{r},{e}" for a, r, e in zip(*ALL.values(), strict=True)),
    ],
    "indices, as Excel saves them": [
        "Frame;Action;Reward;Done",
        *(
            f"{n + 1};{a};{r};{int(e)}".replace(".", ",")
            for n, (a, r, e) in enumerate(zip(*ALL.values(), strict=True))
        ),
    ],
    "a row for each change": [
        "time, key, reward, end",
        *(
            f"{n / 15:.3f}, {NAMES[a]}, {r}, {e}"
            for n, (a, r, e) in enumerate(zip(*ALL.values(), strict=True))
            if r or e or a != ACTIONS[n - 1]
        ),
    ],
    "LeRobot's columns": [
        "episode_index,frame_index,timestamp,action,next.reward,next.done,index",
        *(
            f"{n // 10},{n % 10},{n % 10 / 15},{a},{r},{e},{n}"
            for n, (a, r, e) in enumerate(zip(*ALL.values(), strict=True))
        ),
    ],
    "a column for each key": [
        "NOOP,LEFT,FIRE,reward,done",
        *(f"{a == 0},{a == 1},{a == 2},{r},{e}" for a, r, e in zip(*ALL.values(), strict=True)),
    ],
}


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("play") / "a.mkv", FRAMES, fps=15, codec="ffv1", layout="bgr0"
    )


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r")])
@pytest.mark.parametrize("kind", CSVS)
def test_a_video_takes_its_keys_from_a_csv(cli, play, tmp_path, kind, encoding, newline):
    (tmp_path / "keys.csv").write_bytes(newline.join(CSVS[kind]).encode(encoding))
    words = "--actions", tmp_path / "keys.csv", "--action-names", ",".join(NAMES), "--crop", "none"
    assert cli("import", play, tmp_path / "a.h5", *words).code == 0
    assert_whole(open_footage(tmp_path / "a.h5"))


def test_keys_that_are_held_together_are_one_action(play, tmp_path):
    (tmp_path / "keys.csv").write_text("frame,left,fire,mouse\n3,1,0,0.5\n5,1,1,7\n6,0,0,9")
    footage = open_footage(play, actions=tmp_path / "keys.csv")
    assert [footage.action_names[n] for n in footage.actions[2:7]] == [
        "none",
        "left",
        "left",
        "left-fire",
        "none",
    ]
    assert "mouse" in footage.facts.note


def test_thinning_adds_up_rewards_and_keeps_ends(tmp_path):
    thin = import_footage(
        npz(tmp_path, frames=FRAMES, **ALL, ram=ENDS), tmp_path / "a.h5", every=4, size=16
    )
    assert np.array_equal(thin.rewards, REWARDS[:28].reshape(7, 4).sum(axis=1))
    assert (thin.cuts, np.flatnonzero(thin.ends).tolist()) == ([3, 5], [2, 4])
    assert all(words in thin.facts.note for words in ("15 fps is assumed", "ram"))


def test_an_array_is_footage_and_grey_is_too():
    footage = open_footage(FRAMES[..., 0], fps=30)
    assert np.array_equal(footage[:][..., 2], FRAMES[..., 0]) and footage.fps == 30


@pytest.mark.parametrize("mode", ["r", "a"])
def test_a_file_may_be_open_in_the_users_own_program_before_or_after(tmp_path, mode):
    path = hdf5(tmp_path / "a.h5", {"frames": FRAMES})
    with h5py.File(path, mode):
        footage = open_footage(path)
    with h5py.File(path, mode) as file:
        assert np.array_equal(footage[:], file["frames"])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize(
    ("arrays", "words", "cause"),
    [
        ({"actions": ACTIONS[:-2]}, "", "30 frames and 28 actions"),
        ({"actions": ACTIONS}, "--action-names a,b", "action 2 at step 0, which is out of range"),
        ({"actions": -ACTIONS}, "--action-names a,b,c,d", "out of range"),
        ({"actions": ACTIONS}, "--layout mine", "one of same-step, next-step, rlds"),
        ({"actions": ACTIONS / 3}, "", "continuous"),
        ({"rewards": np.where(ENDS, np.nan, 0)}, "", "NaN or infinity, first at step 9"),
        ({"obs": FRAMES}, "", "'obs, frames'. Choose one, as with --array frames=obs"),
        ({}, "--array frames=rgb", "no array 'rgb'"),
        ({}, "--fps 5", "--source-fps"),
        ({}, "--action-names a,b", "no actions to name"),
        ({"actions": np.array([Trap()] * COUNT)}, "", "pickled"),
    ],
)
def test_arrays_that_do_not_fit_get_one_line(cli, tmp_path, arrays, words, cause):
    path = npz(tmp_path, **arrays, frames=FRAMES)
    assert cause in cli("import", path, tmp_path / "a.h5", *words.split()).refusal


def test_an_npz_that_unpacks_past_the_limit_is_refused_unread(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("frames.npy", b"never looked at")
        archive.filelist[0].file_size = 2**40
    assert "over the limit of 32 GB" in cli("info", tmp_path / "a.npz").refusal


@pytest.mark.parametrize(
    "call",
    [
        lambda path: write_footage(path, FRAMES, fps=0),
        lambda path: write_footage(path, FRAMES, fps="fast"),
        lambda path: write_footage(path, [FRAMES[0], FRAMES[0, :8]], fps=15),
        lambda path: write_footage(path, "frames", fps=15),
        lambda path: write_footage(path, FRAMES, fps=15, actions=3),
        lambda path: open_footage(FRAMES, speed=2),
        lambda path: open_footage(FRAMES[0]),
        lambda path: open_footage(None),
    ],
)
def test_a_wrong_argument_raises_our_error(tmp_path, call):
    with pytest.raises(WorldletError):
        call(tmp_path / "a.h5")


def test_ataris_names_reach_the_arrows_and_space():
    assert assign_keys(["NOOP", "Left", "UPRIGHTFIRE", "FIRE", "upgrade"]) == {
        "NOOP": [],
        "Left": ["ArrowLeft"],
        "UPRIGHTFIRE": ["ArrowUp", "ArrowRight", " "],
        "FIRE": [" "],
        "upgrade": ["1"],
    }


@pytest.mark.parametrize(
    ("actions", "keys"),
    [
        (
            "w none a-w d-j shift-s space",
            [["w"], [], ["a", "w"], ["d", "j"], ["Shift", "s"], [" "]],
        ),
        ("key_w KeyS 'd'-key.shift_r ctrl", [["w"], ["s"], ["d", "Shift"], ["Control"]]),
        ("0 1 2 10 11", [[], ["1"], ["2"], ["3"], ["4"]]),
        ("-1 0 1", [["2"], [], ["1"]]),
        ("coast thrust 1", [[], ["2"], ["1"]]),
    ],
)
def test_a_world_is_played_with_its_games_own_keys_and_doing_nothing_needs_none(actions, keys):
    assert list(assign_keys(actions.split()).values()) == keys


def keys_from(play, tmp_path, text, **options):
    (tmp_path / "keys.csv").write_text(text.replace(" ", "\n"))
    footage = open_footage(play, actions=tmp_path / "keys.csv", **options)
    return [footage.action_names[n] for n in footage.actions]


@pytest.mark.parametrize("title", ["{}", "key_{}", "Key{}"])
@pytest.mark.parametrize("clock", ["", "frame,", "time,", "timestamp,"])
def test_s_is_a_key_among_keys_whatever_counts_the_rows(play, tmp_path, clock, title):
    titles = [title.format(key.upper() if title[0] == "K" else key) for key in "wast"]
    counts = {"": "", "frame,": "{0},", "time,": "{1},", "timestamp,": "{2:.3f},"}[clock]
    rows = (
        counts.format(n, n / 15, 1.76e9 + n / 15)
        + ",".join(str(int(n // 8 == k)) for k in range(4))
        for n in range(COUNT)
    )
    found = keys_from(play, tmp_path, f"{clock}{','.join(titles)} {' '.join(rows)}")
    assert found == [titles[n // 8] for n in range(COUNT - 1)]


@pytest.mark.parametrize(
    ("title", "down", "up"),
    [
        ("event", "down", "up"),
        ("action", "PRESS", "release"),
        ("pressed", 1, 0),
        ("x", "keydown", "keyup"),
    ],
)
def test_presses_and_releases_give_what_is_held(play, tmp_path, title, down, up):
    rows = f"0.2,up,{down} 0.3,up,{down} 0.4,J,{down} 0.6,up,{up} 0.8,j,{up} 9,esc,{down}"
    found = keys_from(play, tmp_path, f"time,key,{title} {rows}")
    assert found == ["none"] * 3 + ["up"] * 3 + ["j-up"] * 3 + ["j"] * 3 + ["none"] * 17
    assert "esc" not in open_footage(play, actions=tmp_path / "keys.csv").action_names


def test_a_tap_belongs_to_its_step_and_a_moment_without_a_key_is_no_tap(play, tmp_path):
    rows = "0.21,jump 0.25,none 1,left 1.21,none 1.25,left 1.41,jump 1.45,left"
    found = keys_from(play, tmp_path, f"s,action {rows}")
    assert found == ["none"] * 3 + ["jump"] + ["none"] * 11 + ["left"] * 6 + ["jump"] + ["left"] * 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,key,event 0,a,down 1,a,upp", "event is 'upp', and not down or up"),
        ("frame,a,b #REF!,1,0 1,0,1", "frame is '#REF!'"),
    ],
)
def test_a_cell_that_would_shift_the_keys_is_refused(play, tmp_path, text, cause):
    with pytest.raises(WorldletError, match=cause):
        keys_from(play, tmp_path, text)


@pytest.mark.parametrize("rows", ["0,none 500,left 900,none", "1760000000,left 1760000000.5,none"])
def test_times_that_mostly_miss_the_video_are_refused(play, tmp_path, rows):
    with pytest.raises(WorldletError, match="Count from its first frame"):
        keys_from(play, tmp_path, f"time,action {rows}")


def test_a_key_that_was_typed_oddly_is_the_same_key(play, tmp_path):
    (tmp_path / "keys.csv").write_text(
        "```\ntime,action\n0,left.\n\uff10.5,\uff2cEFT\n```", "utf-8"
    )
    assert open_footage(play, actions=tmp_path / "keys.csv").action_names == ("left",)


def test_steps_are_the_same_however_they_fall_into_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.importing.steps._BLOCK", 4)
    footage = import_footage(npz(tmp_path, frames=FRAMES, **ALL), tmp_path / "a.h5", every=2)
    assert footage.actions.tolist() == ACTIONS[:-2:2].tolist() and footage.cuts == [5, 10]
    assert footage.rewards.tolist() == REWARDS.reshape(-1, 2).sum(axis=1)[:-1].tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda: "time,a,b\n" + "0,1,0\n" * 2_000_001, "limit of 2,000,000 rows"),
        (lambda: "time,a\n0," + "," * 2**18, "limit of 131,072 characters"),
        (lambda: "action\n" + "\n".join(f"key {n}" for n in range(2000)), "limit of 64"),
    ],
)
def test_a_csv_past_a_limit_is_refused(play, tmp_path, text, cause):
    (tmp_path / "keys.csv").write_text(text())
    with pytest.raises(WorldletError, match=cause):
        open_footage(play, actions=tmp_path / "keys.csv")


def test_a_csv_takes_memory_of_a_few_times_its_size(play, tmp_path):
    rows = (f"{n / 40_000:.6f},{n // 5000 % 2},0\n" for n in range(20_000))
    (path := tmp_path / "keys.csv").write_text("time,a,b\n" + "".join(rows))
    (source,) = open_sources(play)
    read_keylog(path, source, ImportOptions())  # what it imports is not to count
    tracemalloc.start()
    read_keylog(path, source, ImportOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * path.stat().st_size
