"""From an environment to an agent, as docs/gymnasium.md has it; and comparing worlds."""

import json
import re
import shlex
from pathlib import Path

import av
import numpy as np
import pytest

from datasets import import_footage, open_footage
from evaluation.evaluate import Effort
from models import World
from models.agent import Agent
from models.autopilot import agent_files
from tests.rigs.app import ROOT
from training.loop import fit
from training.stages import BETA_RAMP
from utils.files import write_files

BRIEF = {
    "--frames 30000": "--frames 700",
    "--minutes 30": "--steps 20",
    "--minutes 10": "--steps 2",
    "--episodes 30": "--episodes 2 --json",
    "--steps 100000 --minutes 60": "--steps 400 --updates 20 --rounds 1 --size 16 --horizon 2",
}


def manuals_commands(block):
    page = (ROOT / "docs/gymnasium.md").read_text("utf-8")
    text = re.findall(r"```sh\n(.*?)```", page, re.S)[block]
    for long, short in BRIEF.items():
        text = text.replace(long, short)
    return [shlex.split(line)[2:] for line in text.splitlines()]


def test_learn_leaves_a_world_but_no_agent_if_no_dream_ever_pays(
    cli, narrow, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    learn, score = manuals_commands(0)
    said = cli(*learn)
    assert (
        said.code == 2
        and "nothing to learn" in said.err
        and "boxing/world" in said.err.replace("\\", "/")
    )
    assert not Path("boxing/agent").exists()
    actions = World.from_pretrained("boxing/world").actions
    write_files(Path("boxing/agent"), agent_files(Agent(len(actions)), {"actions": actions}))
    monkeypatch.setattr("workflows.score.LONGEST_EPISODE", 100)
    scored = cli(*score).json
    assert scored["human_normalised"] == pytest.approx((np.mean(scored["returns"]) - 0.1) / 12)


def test_the_manuals_commands_lead_from_an_environment_to_an_agent(
    cli, narrow, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    lines = manuals_commands(1)
    said = {words[0]: cli(*words) for words in lines[:3]}
    assert "dreamed no reward in 4,096 steps" in said["agent"].refusal
    paying = World.from_pretrained("worlds/breakout")  # as a longer training would make it
    paying.networks.dynamics.outcome.head.bias.data[1] = 100
    paying.save("worlds/breakout")
    said |= {words[0]: cli(*words) for words in lines[2:]}
    assert {each.code for each in said.values()} == {0} and Path("site/autopilot.onnx").exists()
    footage = open_footage("breakout.h5")
    assert footage.action_names == ("NOOP", "FIRE", "RIGHT", "LEFT") and footage.fps == 15
    assert footage.rewards.sum() > 0 and footage.ends.any()
    holds = np.diff(np.flatnonzero(np.diff(footage.actions)))
    assert (holds == 1).mean() > 0.4 and holds.max() > 8
    assert re.search(r"tokenizer, step 10: loss .* held out .* dB", said["train"].err)
    assert "\r" not in said["train"].err and "does not clearly beat copy-last" in said["train"].out
    world = Path("worlds/breakout")
    rows = [json.loads(line) for line in (world / "metrics.jsonl").read_text().splitlines()]
    assert rows[-1].keys() >= {"step", "loss", "psnr"} and (world / "sample.png").is_file()
    assert json.loads((world / "scores.json").read_text())[0]["verdict"]["grade"] == "useless"
    assert len(open_footage("played.h5")) == 1000


def test_a_finished_run_can_be_given_more(cli, narrow, video, tmp_path):
    words = "train", video, "--out", tmp_path / "world", "--json", "--steps"
    first = cli(*words, 8).json
    assert cli(*words, 8, "--resume").json["scores"] == first["scores"]
    more = cli(*words, 40, "--resume").json
    assert (
        more["scores"][0]["reconstruction"]["psnr"] > first["scores"][0]["reconstruction"]["psnr"]
    )


@pytest.mark.parametrize(
    ("first", "head_start", "lr"), [((), 0.8, 0.003), (("--stage", "tokenizer"), 0, 0.01)]
)
def test_more_time_for_a_trained_dynamics_goes_on_with_its_schedule(
    cli, narrow, video, tmp_path, monkeypatch, first, head_start, lr
):
    monkeypatch.setattr("training.folder._SHARP", 0)
    words, seen = ("train", video, "--size", 16, "--out", tmp_path / "world", "--steps"), []
    assert cli(*words, 16, *first).code == 0

    def watched(stage, *more, **options):
        seen.append((stage.draw(np.random.default_rng(0), 0).get("beta"), stage.lr))
        return fit(stage, *more, **options)

    monkeypatch.setattr("training.train.fit", watched)
    assert cli(*words, 20, "--resume").code == 0
    assert seen[-1] == (np.interp(head_start, *BETA_RAMP), pytest.approx(lr))
    assert cli(*words, 40, "--resume").code == 0


def test_compare_scores_each_world_on_the_same_windows(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(Effort, "fitting", lambda world: Effort(4, 0, 4))
    own, base = cli(
        "compare", "paddles", "paddles", "base", "--out", tmp_path / "a.mp4", "--json"
    ).json["scores"]
    copy_last = [[step["copy_last"] for step in each["prediction"]] for each in (own, base)]
    assert copy_last[0] == copy_last[1] and own["moving"][1]["psnr"] > base["moving"][1]["psnr"]
    with av.open(tmp_path / "a.mp4") as video:
        assert video.streams.video[0].codec_context.width > 3 * 256


def test_compare_gives_costs_and_intervals_across_frame_sizes(cli, narrow, tmp_path, monkeypatch):
    monkeypatch.setattr("evaluation.evaluate.Effort.fitting", lambda world: Effort(12, 0, 4))
    monkeypatch.chdir(tmp_path)
    import_footage("paddles", "a.h5", size=32, end=400)
    assert cli("train", "a.h5", "--size", 16, "--steps", 8, "--out", "coarse").code == 0
    assert cli("train", "a.h5", "--from", "coarse", "--steps", 16, "--out", "fine").code == 0
    words = "compare", "a.h5", "fine", "coarse", "--out", "a.gif"
    fine, coarse = cli(*words, "--json").json["scores"]
    assert [each["cost"]["training_steps"] for each in (fine, coarse)] == [3 + 6, 3]
    assert fine["prediction"][0]["copy_last"] == coarse["prediction"][0]["copy_last"]
    for found in (*fine["prediction"], *fine["moving"]):
        assert found["interval"][0] < found["psnr"] < found["interval"][1]
    table = re.sub(" +", " ", cli(*words).out)
    assert "| frames | 32×32 | 16×16 |" in table and "| training steps | 9 | 3 |" in table
    assert f"{World.from_pretrained('fine').parameter_count:,}" in table and " ms |" in table


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("record gym:Nowhere-v0 a.h5", "Nowhere"),
        ("record gym:CartPole-v1 a.h5 --env speed=2", "speed"),
        ("record gym:CartPole-v1 a.h5 --env fast", "NAME=VALUE"),
        ("record paddles a.h5 --env a=1", "gym:ID"),
        ("record paddles a.h5 --action-names a,b", "3 names are needed"),
        ("record paddles a.h5 --fps 5", "--fps does not go with"),
        ("agent crafter --out agent", "dreams no rewards"),
        ("compare paddles paddles", "two worlds or more"),
        ("eval paddles --world paddles --world base", "compare"),
        ("export crafter --out site", "--from WORLD"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in cli(*words.split()).refusal and not list(tmp_path.iterdir())


def test_two_runs_on_one_footage_are_scored_on_the_same_windows(cli, narrow, tmp_path):
    footage = import_footage("paddles", tmp_path / "a.h5", size=16, end=1500).path
    one, other = (
        cli("train", footage, "--out", tmp_path / budget[0], *budget, "--json").json["scores"][0]
        for budget in (("--steps", 3), ("--minutes", 0.05))
    )
    assert one["windows"] == other["windows"] and one["late"]["motion"]["real"] > 0
    assert one["prediction"][1]["copy_last"] == other["prediction"][1]["copy_last"]
    assert one["late"]["motion"]["real"] == other["late"]["motion"]["real"]
    card = (tmp_path / "--steps" / "README.md").read_text("utf-8")
    assert "motion, steps 32 to 96" in card and "detail, steps 32 to 96" in card
