"""`record screen`, on an X server of its own, with a real game and real key events."""

import json
import shutil
import signal
import sys
import time
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from datasets import open_footage
from datasets.cache import Facts, grow_cache
from datasets.screen import Keyboard
from tests.rigs.app import eventually
from tests.rigs.desktop import desktop, keys_that_moved, player_places
from tests.rigs.footage import barred
from utils.errors import WorldletError
from workflows.record_screen import name_chords

PLACE = 40, 20, 320, 192
REGION = "--region", ",".join(map(str, PLACE))


@pytest.fixture(scope="module")
def home():
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    with desktop(*PLACE) as made:
        yield made


def saved(path):
    """Frames, roughly: the file is not to be opened while it grows."""
    return path.stat().st_size // 64**2 // 3 if path.exists() else 0


def test_each_step_has_the_key_that_moved_the_picture_and_no_other_key_is_kept(home, tmp_path):
    out = tmp_path / "a.h5"
    with home.playing(others=("F7", "q")), home.record(out, *REGION, "--frames", 360) as recorder:
        said, told = recorder.communicate()
    assert "Only these keys are kept" in told and "It starts in 1." in told, told
    footage = open_footage(out)
    assert footage.shape == (360, 64, 64, 3) and footage.fps == 15 and "360 frames" in said
    right = keys_that_moved(footage)
    assert len(right) > 150 and right.mean() >= 0.98
    still = ~np.diff(player_places(footage[:]), axis=0).any(axis=1)
    assert still[footage.actions == 0].mean() > 0.9 and (footage.actions == 0).sum() > 20
    assert {key for name in footage.action_names for key in name.split("-")} == {*"wasdj", "none"}
    with h5py.File(out) as file:
        assert {*file} == {"frames", "actions", "cuts", "frozen"} and not file.attrs["note"]


def test_a_region_is_dragged_a_tap_counts_and_a_stall_is_a_cut(home, tmp_path):
    pytest.importorskip("tkinter")
    out, root = tmp_path / "a.h5", home.display.screen().root
    windows = len(root.query_tree().children)
    with home.record(out, "--keys", "Space,e", "--action-names", "jump,use", "--json") as recorder:
        eventually(lambda: len(root.query_tree().children) > windows)
        time.sleep(2)
        for x, y, kind in ((360, 212, "ButtonPress"), (40, 20, "ButtonRelease")):
            home.send("MotionNotify", x=x, y=y)
            home.send(kind, 1)
        eventually(lambda: saved(out) > 10)
        for key in ("space", "w", "space", "e"):
            home.key(key, True), home.key(key, False), time.sleep(0.4)
        recorder.send_signal(signal.SIGSTOP), time.sleep(1), recorder.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        recorder.send_signal(signal.SIGINT)
        facts = json.loads(recorder.communicate()[0])
    footage = open_footage(out)
    assert (recorder.returncode, facts["region"], facts["frames"]) == (0, [*PLACE], len(footage))
    changes = footage.actions[np.flatnonzero(np.diff(footage.actions)) + 1]
    assert [footage.action_names[n] for n in changes if n] == ["jump", "jump", "use"]
    assert facts["dropped"] >= 13 and footage.cuts[-1] > np.flatnonzero(footage.actions)[-1]


def test_a_kill_keeps_the_recording_and_no_command_replaces_it(home, cli, tmp_path):
    out = tmp_path / "a.h5"
    with home.playing(), home.record(out, *REGION) as recorder:
        eventually(lambda: saved(out) > 55)
        time.sleep(0.3)
        recorder.kill()
    footage = open_footage(out)
    assert len(footage) >= 45 and footage.actions.any() and footage[-1].any()
    for words in (("record", "screen"), ("record", "paddles"), ("import", "paddles")):
        assert "would be lost" in cli(*words, out).refusal


def test_a_full_disk_keeps_what_was_saved(tmp_path, full_disk):
    frames, facts = barred(150), Facts(15, action_names=("none", "w"))
    stops = pytest.raises(WorldletError, match=r"Cannot write .* first 60 frames are kept")
    with full_disk(2**20 + 2**16), stops, grow_cache(tmp_path / "a.h5", facts) as append:
        for stop in range(15, 150, 15):
            facts.actions = np.arange(stop - 1) % 2
            append(frames[stop - 15 : stop])
    with pytest.raises(WorldletError, match="exists"), grow_cache(tmp_path / "a.h5", facts):
        pass
    footage = open_footage(tmp_path / "a.h5")
    assert np.array_equal(footage[:], frames[:60]) and footage.actions.tolist() == [0, 1] * 29 + [0]


def test_a_digit_that_comes_up_under_shift_does_not_stay_down():
    keyboard = Keyboard(("1", "w", "shift"))
    for key, down in (("1", True), ("w", True), ("shift", True), ("!", False)):
        keyboard.change(key, down)
    assert [keyboard.around(list)[1] for _ in "ab"] == [{"1", "w", "shift"}, {"w", "shift"}]


def test_chords_beyond_the_limit_become_the_largest_within_them():
    chords = [tuple(k for n, k in enumerate("abcdefg") if bits >> n & 1) for bits in range(128)]
    steps = np.repeat(np.arange(128), [8 - len(chord) for chord in chords])
    actions, names = name_chords(chords, steps)
    assert len(names) == 64 and names[0] == "none"
    for step, action in zip(steps[8:], actions[8:], strict=True):
        kept = names[action].split("-")
        assert {*kept} <= {*chords[step]} and len(kept) == min(3, len(chords[step]))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--region", "0,0,4000,100"), "reaches outside the screen, 0,0,400,232"),
        (("--region", "1,2,3"), "X,Y,W,H"),
        ((*REGION, "--keys", "w,spacebar"), "no key 'spacebar'"),
        ((*REGION, "--keys", "w,a", "--action-names", "up"), "2 names are needed"),
        ((*REGION, "--driver", "scripted"), "--driver does not go with record screen"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(home, tmp_path, words, cause):
    with home.record(tmp_path / "a.h5", *words) as recorder:
        (line,) = recorder.communicate()[1].splitlines()
    assert cause in line and not list(tmp_path.iterdir())


def test_a_system_that_refuses_is_told_what_to_do(cli, tmp_path, monkeypatch):
    def refusal():
        return cli("record", "screen", tmp_path / "a.h5", *REGION).refusal

    if sys.platform == "linux":
        monkeypatch.delenv("DISPLAY", raising=False)
        monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
        assert "on the desktop that shows the game" in refusal()
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    assert "X11 session" in refusal()
    monkeypatch.delenv("WAYLAND_DISPLAY")
    quartz = SimpleNamespace(
        CGRequestScreenCaptureAccess=bool, CGRequestListenEventAccess=lambda: True
    )
    monkeypatch.setitem(sys.modules, "Quartz", quartz)
    monkeypatch.setattr("datasets.screen.sys", SimpleNamespace(platform="darwin"))
    assert "turn on Screen Recording for your terminal" in refusal()
    monkeypatch.setitem(sys.modules, "pynput", None)
    assert "pip install" in refusal()
