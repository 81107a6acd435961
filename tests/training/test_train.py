"""`train`, through the command line, on frames small enough for a test."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

from datasets import import_footage, open_footage
from evaluation.evaluate import Effort, evaluate
from evaluation.verdict import headline
from models import World
from models.tokenizer import Tokenizer
from tests.rigs.app import ROOT, kill_tree
from tests.rigs.footage import scrolling, write_tinyworlds, write_video
from tests.rigs.loopback import free_port
from training import loop, settings
from workflows.record import record
from workflows.train import train

# The command line, saving at every step so that a kill can land in any stage, or in a save.
EAGER = """
import sys, cli, training.loop, tests.rigs.worlds
training.loop.SAVE_EVERY_SECONDS = 0
tests.rigs.worlds.narrow_small_models()
sys.exit(cli.main())
"""
STEPS = 48
pytestmark = pytest.mark.usefixtures("narrow")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("footage") / "small.h5"
    return import_footage("coinrun", path, size=16, end=1500).path


@pytest.fixture(scope="module")
def unbroken(small, tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "unbroken"
    done = subprocess.run(command(small, out, "--json"), cwd=ROOT, capture_output=True, check=True)
    return out, json.loads(done.stdout)


def command(footage, out, *more):
    return [
        sys.executable,
        "-c",
        EAGER,
        "train",
        footage,
        "--out",
        out,
        "--steps",
        str(STEPS),
        *more,
    ]


def stop_when(arguments, folder, pattern, how):
    """Starts a run, and sends it a signal once a file of this pattern exists."""
    with subprocess.Popen(arguments, cwd=ROOT, stderr=subprocess.PIPE, text=True) as run:
        while not any(folder.glob(pattern)):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.005)
        run.send_signal(how)
        return run.communicate()[1], run.returncode


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def test_a_run_leaves_a_world_with_its_card_curves_and_samples(unbroken, coinrun):
    out, summary = unbroken
    names = {"config.json", "model.safetensors", "README.md", "scores.json", "run.json"}
    assert {path.name for path in out.iterdir()} == names | {
        "metrics.jsonl",
        "sample.png",
        "losses.svg",
        "reconstruction.png",
        "rollout.gif",
    }
    world, (scores,) = World.from_pretrained(out), summary["scores"]
    assert (world.actions, world.fps, world.frame_size) == (list(coinrun.action_names), 15, 16)
    assert sum(summary["steps"].values()) == STEPS and scores["frames"] == [1350, 1500]
    card = (out / "README.md").read_text("utf-8")
    assert f"{scores['prediction'][0]['copy_last']:.1f} dB copy-last" in card
    assert "python cli.py train small.h5 --out unbroken" in card and str(out) not in card


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_run_that_is_killed_and_stopped_in_every_stage_ends_with_the_same_weights(
    small, unbroken, tmp_path, cli
):
    again = command(small, tmp_path, "--resume")
    assert (
        stop_when(again, tmp_path, "checkpoints/tokenizer*", signal.SIGKILL)[1] == -signal.SIGKILL
    )
    said, code = stop_when(again, tmp_path, "checkpoints/actions*", signal.SIGINT)
    assert code == 130 and "--resume" in said and "Traceback" not in said
    stop_when(again, tmp_path, "checkpoints/dynamics*", signal.SIGKILL)

    resume = ["train", small, "--out", tmp_path, "--steps", STEPS, "--resume"]
    saved = {path: path.read_bytes() for path in tmp_path.glob("checkpoints/*.safetensors")}
    last = tmp_path / "checkpoints/dynamics.safetensors"
    last.write_bytes(saved[last][:-9] + b"\7" * 9)
    assert f"{last} is damaged" in cli(*resume).refusal
    last.write_bytes(saved[last])
    assert "seed 0, not 1" in cli(*resume, "--seed", 1).refusal
    assert "size None, not 20" in cli(*resume, "--size", 20).refusal
    assert "--resume" in cli(*resume[:-1]).refusal
    assert all(path.read_bytes() == data for path, data in saved.items())

    assert cli(*resume).code == 0
    assert weights(tmp_path) == weights(unbroken[0])


def test_other_footage_under_the_same_name_cannot_resume_a_run(cli, unbroken, tmp_path):
    other = import_footage("coinrun", tmp_path / "small.h5", size=16, start=1, end=1501).path
    before = weights(unbroken[0])
    assert (
        "other footage"
        in cli("train", other, "--out", unbroken[0], "--steps", STEPS, "--resume").refusal
    )
    assert weights(unbroken[0]) == before


@pytest.mark.parametrize("trouble", ["NaN", "Cannot write"])
def test_after_a_nan_or_a_full_disk_the_last_good_checkpoint_goes_on(
    cli, small, unbroken, tmp_path, monkeypatch, full_disk, trouble
):
    words, real, calls, disk = (
        ["train", small, "--out", tmp_path, "--steps", STEPS],
        Tokenizer.loss,
        [],
        full_disk(2**14),
    )

    def spoilt(self, pixels):
        calls.append(None)
        if len(calls) == 5 and trouble != "NaN":
            disk.__enter__()
        factor = torch.nan if len(calls) == 5 and trouble == "NaN" else 1
        return real(self, pixels * factor)

    with monkeypatch.context() as patch:
        patch.setattr("training.loop.SAVE_EVERY_SECONDS", 0)
        patch.setattr(Tokenizer, "loss", spoilt)
        said = cli(*words)
    if trouble != "NaN":
        disk.__exit__(None, None, None)
    assert trouble in said.refusal and "tokenizer" in said.refusal
    assert all(
        value.isfinite().all()
        for value in load_file(tmp_path / "checkpoints/tokenizer.safetensors").values()
    )
    assert cli(*words, "--resume").code == 0 and weights(tmp_path) == weights(unbroken[0])


def test_footages_of_two_sizes_train_together_with_keys_where_there_are_any(cli, small, tmp_path):
    wide = write_tinyworlds(tmp_path / "wide.h5", np.stack(list(scrolling(400, 24, 31, speed=-1))))
    said = cli(
        "train", small, wide, "--ratios", "3,1", "--out", tmp_path / "both", "--steps", 12, "--json"
    ).json
    world = World.from_pretrained(tmp_path / "both")
    assert world.config.frame_shapes == ((16, 16), (24, 32)) and "right-jump" in world.actions
    assert [(s["actions"], s["stride"]) for s in said["scores"]] == [
        ("recorded", 1),
        ("inferred", 4),
    ]


def test_from_adapts_a_world_to_a_video_and_finds_its_actions(cli, video, base_world, tmp_path):
    assert (
        cli("train", video, "--from", "base", "--out", tmp_path, "--steps", 3, "--size", 32).code
        == 0
    )
    world = World.from_pretrained(tmp_path)
    assert (world.keys, world.fps, world.bits_per_token) == (
        {"none": [], "right": ["ArrowRight"]},
        15,
        48,
    )
    new, old = (each.networks.tokenizer.decoder[0].weight for each in (world, base_world))
    assert 0 < (new - old).abs().max() < 0.01 and world.format_version == 3


@pytest.mark.parametrize("budget", [("--steps", "12"), ("--minutes", "0.15")])
def test_two_ranks_get_their_own_footage_and_equally_many_batches_and_end_with_equal_weights(
    small, tmp_path, budget
):
    footage = import_footage(small, tmp_path / "odd.h5", end=1237).path
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        str(free_port()),
    ]
    words = [
        "-m",
        "tests.rigs.ranks",
        tmp_path,
        "train",
        footage,
        "--out",
        tmp_path / "world",
        "--no-labels",
        *budget,
        "--json",
    ]
    run = psutil.Popen([*launcher, *words], cwd=ROOT, stdout=subprocess.PIPE)
    try:
        summary = json.loads(run.communicate(timeout=300)[0])
    finally:
        kill_tree(run)
    first, second = (json.loads((tmp_path / f"rank{n}.json").read_text()) for n in range(2))
    assert first["weights"] == second["weights"]
    assert len(set(first["frames"]) & set(second["frames"])) < 0.1 * len(first["frames"])
    assert (
        Counter(stage for stage, _ in first["batches"])
        == Counter(stage for stage, _ in second["batches"])
        == summary["steps"]
    )
    for (_, mine), (_, theirs) in zip(first["batches"], second["batches"], strict=True):
        assert mine != theirs
    assert World.from_pretrained(tmp_path / "world").config.codes


@pytest.mark.parametrize(
    ("frames", "words", "cause"),
    [
        (lambda: scrolling(40), "", "too short"),
        (lambda: scrolling(300, speed=0), "", "no motion"),
        (lambda: (f for seed in range(60) for f in scrolling(6, seed=seed)), "", "too many cuts"),
        (lambda: scrolling(300), "--size 30", "multiple of 4"),
        (lambda: scrolling(300), "--steps 2", "3 or more"),
        (lambda: scrolling(300), "--minutes 0", "minutes"),
        (lambda: scrolling(300), "--minutes 1 --steps 9", "not both"),
        (lambda: scrolling(300), "--ratios 1,2", "ratios"),
        (lambda: scrolling(300), "--from nope", "'nope'"),
        (lambda: scrolling(300), "--model huge", "small or medium or large"),
        (lambda: scrolling(300), "--stage dynamics", "--from"),
        (lambda: scrolling(300), "--lr 0", "lr"),
        (lambda: scrolling(300), "--batch 0", "batch"),
        (lambda: scrolling(300), "--context 1", "context"),
    ],
)
def test_a_run_that_cannot_work_is_refused_and_leaves_nothing(cli, tmp_path, frames, words, cause):
    footage = write_video(tmp_path / "a.mp4", frames())
    assert cause in cli("train", footage, "--out", tmp_path / "out", *words.split()).refusal
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("more", [[], ["--resume"]])
def test_a_folder_that_holds_something_else_is_left_alone(cli, small, tmp_path, more):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "thesis.tex" in cli("train", small, "--out", tmp_path, *more).refusal
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_training_improves_the_held_out_scores(cli, tmp_path):
    footage = import_footage("racer", tmp_path / "racer.h5", size=16, end=2500).path
    words = "train", footage, "--json", "--batch", 8, "--out"
    cli(*words, tmp_path / "before", "--steps", 3), cli(*words, tmp_path / "after", "--steps", 900)
    before, after = (
        evaluate(World.from_pretrained(tmp_path / name), open_footage(footage), Effort(30, 0, 4))
        for name in ("before", "after")
    )
    assert after["reconstruction"]["psnr"] > before["reconstruction"]["psnr"] + 8
    assert after["prediction"][1]["psnr"] > before["prediction"][1]["psnr"] + 0.5
    assert after["moving"][1]["psnr"] > after["moving"][1]["baseline"] + 1
    assert before["verdict"]["grade"] == "useless"


def test_one_stage_can_be_trained_alone_with_another_context(cli, small, tmp_path):
    words = "train", small, "--steps", 4, "--json", "--out"
    first = cli(*words, tmp_path / "a", "--stage", "tokenizer", "--context", 2, "--lr", 0.02).json
    second = cli(*words, tmp_path / "b", "--stage", "dynamics", "--from", tmp_path / "a").json
    assert (first["steps"], second["steps"]["dynamics"]) == ({"tokenizer": 4}, 3)
    one, other = (load_file(tmp_path / name / "model.safetensors") for name in "ab")
    changed = {name.split(".")[0] for name in one if not one[name].equal(other[name])}
    assert changed == {"dynamics", "key_reader"} and one["starts"].shape[1] == 2


def test_a_model_too_large_for_the_memory_names_the_batch(cli, small, tmp_path, monkeypatch):
    monkeypatch.setattr(Tokenizer, "loss", lambda *_: torch.empty(2**50))
    assert "--batch" in cli("train", small, "--out", tmp_path, "--steps", 3).refusal


@pytest.mark.gpu
def test_training_on_cuda_learns(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLDLET_DEVICE", "cuda")
    (scores,) = cli(
        "train", "coinrun", "--out", tmp_path, "--steps", 1200, "--model", "medium", "--json"
    ).json["scores"]
    assert scores["reconstruction"]["psnr"] > 33
    assert scores["prediction"][1]["psnr"] > scores["prediction"][1]["copy_last"] + 3


def test_a_run_goes_on_where_the_batches_are_of_another_size(cli, small, tmp_path, monkeypatch):
    """As when a run that a GPU began is resumed on a CPU."""
    words, real = ["train", small, "--out", tmp_path, "--steps", STEPS], loop.save_checkpoint

    def killed(path, *parts):
        real(path, *parts)
        if path.stem == "dynamics":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "save_checkpoint", killed)
        patch.setitem(settings.BATCHES, "dynamics", 3)
        assert cli(*words).code
    assert cli(*words, "--resume").code == 0


def test_adapting_helps_on_a_game_that_the_start_never_saw(tmp_path):
    record("gym:ALE/Riverraid-v5", footage := tmp_path / "a.h5", frames=1200)
    asked = settings.Settings(
        steps=settings.Steps(80, 0, 80), start="base-2", labels=False, batch=4
    )
    effort = Effort(16, 0, last_step=4)
    ran = train([footage], tmp_path / "world", asked, effort=effort, never_worse=True)
    before, after = (headline(ran[name][0]) for name in ("before", "scores"))
    assert after["psnr"] > before["psnr"] + 2 and after["moving_gain"] > before["moving_gain"] + 1
    assert World.from_pretrained(tmp_path / "world").config.temperature == 1
