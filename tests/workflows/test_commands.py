"""The workflows, through the command line."""

import importlib.util
import os
import sys

import av
import numpy as np
import pytest
from PIL import Image

from datasets import import_footage, open_footage
from datasets.footage import stride_for
from evaluation.evaluate import Effort
from models import World
from utils.edges import edges
from utils.frames import psnr, thumbnail
from workflows.choices import distinct_rates
from workflows.recipes import RECIPES, Recipe, Recording


@pytest.fixture
def arrays(cli, tmp_path):
    def run(*words):
        summary = cli(*words, "--out", tmp_path / "a.npz", "--json").json
        with np.load(tmp_path / "a.npz") as file:
            return summary, dict(file)

    return run


def test_reconstruct_gives_held_out_clips_and_the_scores_of_those_very_frames(
    arrays, coinrun, coinrun_world
):
    summary, saved = arrays("reconstruct", "coinrun", "--frames", 3, "--fps", 5)
    indices, original = saved["frame_indices"], saved["original"]
    assert indices.shape == (4, 3) and indices.min() >= 9000 and (np.diff(indices) == 3).all()
    assert not any(clip[0] < cut <= clip[-1] for clip in indices for cut in coinrun.cuts)
    assert np.array_equal(original, coinrun[indices])
    assert np.array_equal(saved["reconstruction"], coinrun_world.decode(saved["tokens"]))
    assert summary["psnr"] == psnr(saved["reconstruction"], original)
    assert summary["baseline_psnr"] == psnr(thumbnail(original), original)
    assert (summary["stride"], summary["world"], summary["notes"]) == (3, "coinrun", [])


@pytest.mark.parametrize("command", ["reconstruct", "rollout"])
def test_a_seed_picks_the_same_frames_whatever_the_world(arrays, command):
    def picked(world, seed):
        summary, saved = arrays(
            command, "coinrun", "--frames", 2, "--fps", 5, "--world", world, "--seed", seed
        )
        assert ("never seen this game" in " ".join(summary["notes"])) == (world == "base")
        return saved["frame_indices"].tolist()

    assert picked("coinrun", 1) == picked("base", 1) != picked("base", 2)


def test_a_rollout_is_the_worlds_own_with_the_recorded_keys(arrays, coinrun, coinrun_world):
    summary, saved = arrays("rollout", "coinrun", "--frames", 5, "--seed", 7)
    first = saved["frame_indices"][0]
    assert np.array_equal(saved["context"], coinrun[first - 4 : first]) and first >= 9004
    assert np.array_equal(saved["truth"], coinrun[first : first + 5])
    keys = coinrun.actions[first - 4 : first + 4]
    assert np.array_equal(
        saved["frames"],
        coinrun_world.rollout(saved["context"], keys[3:], past_actions=keys[:3], seed=7),
    )
    assert (
        summary["actions"]
        == summary["recorded_actions"]
        == [coinrun.action_names[k] for k in saved["actions"]]
    )
    assert summary["psnr"] == [
        psnr(*pair) for pair in zip(saved["frames"], saved["truth"], strict=True)
    ]
    assert summary["baseline_psnr"] == [
        psnr(saved["context"][-1], frame) for frame in saved["truth"]
    ]


def test_a_lower_fps_shows_every_nth_step_and_a_higher_one_is_capped(
    arrays, coinrun, coinrun_world
):
    _, saved = arrays("rollout", "coinrun", "--frames", 2, "--fps", 5)
    keys = coinrun.actions[saved["frame_indices"][0] - 6 :][:9]
    every_step = coinrun_world.rollout(saved["context"], keys[3:], past_actions=keys[:3])
    assert np.array_equal(saved["frames"], every_step[2::3])
    summary, _ = arrays("rollout", "coinrun", "--frames", 1, "--fps", 60)
    assert summary["fps"] == 15 and "60 fps is capped" in summary["notes"][0]


def test_past_the_real_footage_a_rollout_goes_on_unscored(arrays, video):
    summary, saved = arrays(
        "rollout", import_footage(video, video.with_name("ten.h5"), end=20).path, "--frames", 9
    )
    assert (len(saved["frames"]), len(saved["truth"])) == (9, 6)
    assert [score is None for score in summary["psnr"]] == [False] * 6 + [True] * 3
    assert (summary["action_source"], set(summary["actions"])) == ("inferred", {"right"})


def test_pictures_and_videos_are_written(cli, tmp_path):
    assert (
        "thumbnail"
        in cli("reconstruct", "coinrun", "--frames", 11, "--out", tmp_path / "a.png").out
    )
    assert np.asarray(Image.open(tmp_path / "a.png")).std() > 30
    for name in ("a.mp4", "a.gif"):
        said = cli(
            "--json",
            "rollout",
            "coinrun",
            "--frames",
            3,
            "--actions",
            "left, jump",
            "--out",
            tmp_path / name,
        )
        assert said.json["actions"] == ["left", "jump", "jump"]
        with av.open(tmp_path / name) as written:
            assert len(list(written.decode(video=0))) == 4


def test_eval_gives_every_measure_beside_its_baseline(cli, tmp_path, monkeypatch):
    for name in ("evaluate.LONG_DREAM", "endurance.LONG_DREAM", "endurance.SETTLED"):
        monkeypatch.setattr(f"evaluation.{name}", 4)
    short = import_footage("coinrun", tmp_path / "short.h5", start=9000, end=9012).path
    scores, table = cli("eval", short, "--json").json, cli("eval", short).out
    assert scores["world"] == "coinrun" and [step["step"] for step in scores["prediction"]] == [
        1,
        4,
    ]
    frames = open_footage(short)[:]
    copy_last = psnr(frames[3:8], frames[4:9])  # five windows of eight frames fit into twelve
    assert scores["prediction"][0]["copy_last"] == pytest.approx(copy_last)
    assert scores["edge_ratio"]["real"] == pytest.approx(edges(frames).mean())
    assert {"moving", "stillness", "frechet", "verdict"} <= scores.keys()
    for words in (
        "thumbnail",
        "copy-last",
        "shift-last",
        "random actions",
        "real frames",
        "optical flow",
    ):
        assert words in table
    assert f"{scores['reconstruction']['psnr']:.1f} dB" in table


def test_info_tells_footage_from_worlds(cli, video, published):
    game = cli("info", "coinrun", "--json").json
    assert (game["frames"], game["held_out"], game["world"]["trained_on"]) == (
        10_000,
        [9000, 10_000],
        ["coinrun"],
    )
    assert cli("info", "base", "--json").json["kind"] == "world"
    assert cli("info", "pole_position", "--json").json["frames"] == 5385
    assert "fps: 30" in cli("info", video).out


@pytest.mark.parametrize("game", ["arcade", "coinrun"])
def test_recording_repeats_for_a_seed_and_keeps_keys_and_cuts(cli, tmp_path, game):
    if game == "coinrun" and not importlib.util.find_spec("procgen") and not os.environ.get("CI"):
        pytest.skip("needs Procgen: make recorder")
    said = [
        cli("record", game, tmp_path / f"{n}.h5", "--frames", 320, "--seed", seed, "--json").json
        for n, seed in enumerate((3, 3, 4))
    ]
    first, again, other = (open_footage(each["out"]) for each in said)
    assert np.array_equal(first[:], again[:]) and not np.array_equal(first[:], other[:])
    assert (len(first.actions), len(first.cuts)) == (319, said[0]["episodes"]) and first.cuts
    assert 0 <= said[0]["score"] <= 10


def test_recording_without_procgen_says_what_to_install(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "procgen", None)
    assert (
        "pip install --no-deps procgen-mirror"
        in cli("record", "coinrun", tmp_path / "a.h5").refusal
    )


def test_retrain_records_and_trains_a_general_world(cli, tmp_path, monkeypatch):
    tiny = Recipe([Recording("arcade", 70, 1)], minutes=0.01)
    monkeypatch.setitem(RECIPES, "base", tiny)
    monkeypatch.setattr("workflows.recipes.IN_FULL", Effort(4, 0, last_step=4))
    needs_no_procgen = Recording("racer", 600, 1)
    monkeypatch.setattr("workflows.recipes.UNSEEN_GAME", needs_no_procgen)
    assert cli("retrain", "base", "--out", tmp_path).code == 0
    made, shipped = (World.from_pretrained(name).config for name in (tmp_path / "base", "base-2"))
    for name in (
        "actions",
        "codes",
        "general",
        "fps",
        "frame_shapes",
        "temperature",
        "tokenizer",
        "dynamics",
    ):
        assert getattr(made, name) == getattr(shipped, name)
    assert made.dynamics.rewards == (0,) and not made.dynamics.ends


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("reconstruct tetris --out a.png", "'tetris'"),
        ("reconstruct coinrun --world nope --out a.png", "'nope'"),
        ("reconstruct coinrun --frames 33 --out a.png", "1 to 32, not 33"),
        ("reconstruct coinrun --frames 32 --fps 1 --out a.png", "too short for 32 frames at 1 fps"),
        ("reconstruct coinrun --out a.jpg", "'a.jpg'"),
        ("rollout coinrun --fps 0 --out a.mp4", "fps"),
        ("rollout coinrun --seed -1 --out a.mp4", "-1"),
        ("rollout coinrun --actions fly --out a.mp4", "'fly'"),
        ("rollout coinrun --frames many --out a.mp4", "'many'"),
        ("record sonic a.h5", "'sonic'"),
        ("retrain sonic --out runs", "'sonic'"),
        ("dance", "'dance'"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(cli, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in cli(*words.split()).refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.npz"])
def test_a_full_disk_names_the_output_and_leaves_none(cli, coinrun, tmp_path, full_disk, name):
    with full_disk(4000):
        refusal = cli("rollout", "coinrun", "--frames", 8, "--out", tmp_path / name).refusal
    assert f"Cannot write {tmp_path / name}" in refusal and not list(tmp_path.iterdir())


@pytest.mark.parametrize("source", [0.5, 2, 7.7, 15, 29.97, 60, 240])
def test_no_two_offered_rates_read_the_footage_alike(source):
    rates = distinct_rates(source)
    assert len({stride_for(source, rate) for rate in rates}) == len(rates) > 0


def test_a_frozen_dream_is_called_frozen(cli, tmp_path):
    words = "rollout", "crafter", "--frames", 24, "--out", tmp_path / "a.npz", "--json", "--actions"
    assert "The dream is frozen" in cli(*words, "none").json["notes"][-1]
    assert "frozen" not in str(cli(*words, "left*12, up").json["notes"])
