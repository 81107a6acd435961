"""No command loses anything of the user's."""

import argparse
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import cli as command_line
from datasets import import_footage, open_footage, write_footage
from models import World
from models.tokenizer import Tokenizer
from tests.rigs.footage import scrolling, write_video
from tests.rigs.worlds import random_world
from utils.errors import WorldletError
from utils.files import digest, write_text
from utils.outputs import sole_writer

pytestmark = pytest.mark.usefixtures("narrow")
# For every command that has an output: how to call it, and the names that its output may have.
CALLS = {
    "import": ("paddles {out} --end 20", "a.h5"),
    "record": ("paddles {out} --frames 5", "a.h5"),
    "reconstruct": ("paddles --frames 1 --out {out}", "a.png a.npz"),
    "rollout": ("paddles --frames 1 --out {out}", "a.mp4 a.gif a.npz"),
    "compare": ("paddles paddles base-2 --out {out}", "a.mp4"),
    "export": ("paddles --out {out}", "a"),
    "train": ("paddles --size 16 --steps 3 --out {out}", "a"),
    "agent": ("paddles --minutes 0.001 --out {out}", "a"),
    "learn": ("paddles --minutes 0.001 --out {out}", "a"),
    "score": ("autopilot bricks --episodes 1 --video {out}", "a.mp4"),
    "retrain": ("racer-autopilot --out {out.parent}", "racer-autopilot"),
}
FILES_IN_A_FOLDER = "config.json model.safetensors index.html step.onnx racer.safetensors"


def commands_with_an_output():
    actions = command_line.build_parser()._actions
    commands = next(a for a in actions if isinstance(a, argparse._SubParsersAction)).choices
    return [name for name, sub in commands.items() if any(a.dest == "out" for a in sub._actions)]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def call(cli, command, out):
    return cli(command, *(word.format(out=out) for word in CALLS[command][0].split()))


@pytest.fixture
def small(tmp_path):
    return import_footage("paddles", tmp_path / "small.h5", size=16, end=300).path


@pytest.mark.parametrize("command", commands_with_an_output())
def test_no_command_writes_over_what_is_not_its_own(cli, tmp_path, command):
    for name in CALLS[command][1].split():
        out = tmp_path / name
        for file in [out] if out.suffix else [out / each for each in FILES_IN_A_FOLDER.split()]:
            write_text(file, "mine")
        before = contents(tmp_path)
        assert "holds something else" in call(cli, command, out).refusal
        assert contents(tmp_path) == before


@pytest.mark.parametrize("command", ["import", "record", "reconstruct", "rollout", "export"])
def test_a_command_replaces_its_own_earlier_result(cli, tmp_path, command):
    for name in CALLS[command][1].split():
        assert [call(cli, command, tmp_path / name).code for _ in range(2)] == [0, 0]


def test_one_commands_result_is_not_anothers(cli, tmp_path):
    assert call(cli, "reconstruct", tmp_path / "a.npz").code == 0
    assert "something else" in call(cli, "rollout", tmp_path / "a.npz").refusal


@pytest.mark.parametrize("command", ["train", "agent"])
def test_what_was_trained_is_never_replaced(cli, tmp_path, command):
    assert call(cli, command, tmp_path / "a").code == 0
    before = contents(tmp_path)
    assert call(cli, command, tmp_path / "a").refusal and contents(tmp_path) == before


def test_an_input_is_refused_as_the_output_by_any_name_though_it_is_of_the_right_kind(
    cli, tmp_path
):
    dream = tmp_path / "dream.mp4"
    assert cli("rollout", "paddles", "--frames", 8, "--out", dream).code == 0
    (tmp_path / "link.mp4").hardlink_to(dream)
    for out in (dream, tmp_path / "link.mp4", tmp_path / "x" / ".." / "dream.mp4"):
        assert "is an input" in cli("rollout", dream, "--frames", 1, "--out", out).refusal


@pytest.mark.parametrize("name", ["ep0.h5", "all.h5"])
def test_nothing_is_written_into_a_folder_of_footage(cli, small, tmp_path, name):
    (folder := tmp_path / "eps").mkdir()
    shutil.copy(small, folder / "ep0.h5")
    before = contents(folder)
    assert "inside the footage" in cli("import", folder, folder / name).refusal
    with pytest.raises(WorldletError, match="inside the footage"):
        import_footage(folder, folder / name)
    assert contents(folder) == before


def test_the_python_calls_keep_a_users_files_too(tmp_path):
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file["results"] = [1, 2]
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    before = contents(tmp_path)
    with pytest.raises(WorldletError, match="something else"):
        write_footage(tmp_path / "own.h5", np.zeros((2, 16, 16, 3), np.uint8), fps=15)
    with pytest.raises(WorldletError, match="another model"):
        random_world().save(tmp_path)
    assert contents(tmp_path) == before


def test_an_export_keeps_a_page_that_its_user_has_changed(cli, tmp_path):
    assert call(cli, "export", tmp_path).code == 0
    (tmp_path / "index.html").write_text("my own page")
    before = contents(tmp_path)
    assert "index.html is not as an export wrote it" in call(cli, "export", tmp_path).refusal
    assert contents(tmp_path) == before


def test_an_export_that_fails_halfway_leaves_the_earlier_one_whole(cli, tmp_path, full_disk):
    random_world().save(tmp_path / "mine")
    assert call(cli, "export", tmp_path / "site").code == 0
    before = contents(tmp_path)
    with full_disk(2**21):
        for out in ("site", "new/site"):
            assert (
                "Cannot write" in cli("export", tmp_path / "mine", "--out", tmp_path / out).refusal
            )
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", ["train", "agent", "export"])
def test_a_folder_has_one_writer_at_a_time(cli, tmp_path, command):
    with sole_writer(tmp_path / "a"):
        assert "Another command is writing" in call(cli, command, tmp_path / "a").refusal
    assert not list((tmp_path / "a").iterdir())


def test_a_run_that_fails_has_changed_nothing(cli, small, tmp_path, monkeypatch):
    words = "--out", tmp_path / "world", "--resume", "--steps"
    assert cli("train", small, *words, 3).code == 0
    before, other = contents(tmp_path / "world"), write_video(tmp_path / "a.mp4", scrolling(300))
    assert "does not exist" in cli("train", tmp_path / "typo.h5", *words, 1000).refusal
    assert "other footage" in cli("train", other, *words, 1000).refusal
    with monkeypatch.context() as patch:
        patch.setattr(Tokenizer, "loss", lambda *_: bytes(2**50))
        assert "memory" in cli("train", small, *words, 1000).refusal
        assert cli("train", small, "--out", tmp_path / "new", "--steps", 3).refusal
    assert contents(tmp_path / "world") == before and not (tmp_path / "new").exists()
    assert cli("train", small, *words, 6).code == 0


def test_more_steps_never_leave_a_worse_world_and_never_lose_the_new_one(cli, small, tmp_path):
    words = "train", small, "--out", tmp_path / "world", "--resume", "--json", "--steps"
    first, weights = cli(*words, 60).json, (tmp_path / "world/model.safetensors").read_bytes()
    ruined = cli(*words, 90, "--lr", 3).json
    assert "the earlier one is kept" in ruined["notes"][0] and ruined["scores"] == first["scores"]
    assert (tmp_path / "world/model.safetensors").read_bytes() == weights
    assert "dB against" in ruined["notes"][0] and "runner-up-90" in ruined["notes"][0]
    assert "runner-up-130" in cli(*words, 130, "--lr", 3).json["notes"][0]
    names = "world", "world/runner-up-90", "world/runner-up-130"
    steps = [World.from_pretrained(tmp_path / name).config.training_steps for name in names]
    assert steps[0] < steps[1] < steps[2]


def test_what_a_killed_writer_left_goes_with_the_next_write(tmp_path):
    (tmp_path / f".{digest('a.txt')}.0123abcd.writer").touch()
    write_text(tmp_path / "a.txt", "")
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]


def test_a_file_that_is_briefly_held_open_as_on_windows_is_still_replaced(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")] * 3

    def held(*paths):
        if refusals:
            raise refusals.pop()
        return replace(*paths)

    monkeypatch.setattr(Path, "replace", held)
    write_text(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").read_text() == "new"


def test_a_name_that_is_both_built_in_and_a_folder_is_refused(cli, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_world().save("racer")
    for words in (("push", "racer", "me/x", "--dry-run"), ("export", "racer", "--out", "site")):
        assert "./racer for yours, or builtin:racer" in cli(*words).refusal
    sizes = [cli("info", name, "--json").json for name in ("./racer", "builtin:racer")]
    assert (sizes[0]["frame_size"], sizes[1]["world"]["frame_size"]) == (32, 64)
    assert cli("reconstruct", "racer", "--out", "a.png", "--json").json["bits_per_token"] == 16

    Path("bricks").mkdir()
    shutil.copy(small, "bricks")
    assert "./bricks for yours" in cli("reconstruct", "bricks", "--out", "a.png").refusal
    assert [len(open_footage(name)) for name in ("./bricks", "builtin:bricks")] == [300, 10_000]
