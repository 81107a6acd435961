"""`agent`, `learn` and `score`."""

import json
import subprocess
import sys
import time

import av
import numpy as np
import onnxruntime
import pytest
import torch

from datasets import open_footage, write_footage
from evaluation.returns import human_normalised, summarise
from models import World
from models.agent import CONTEXT, Agent
from models.autopilot import AGENT, agent_files, shipped_policy
from models.export import export_player
from tests.rigs.app import ROOT
from tests.rigs.worlds import random_world
from training import loop
from training.agent import AgentSettings, Rollout, starts_in, why_idle
from utils.files import write_files
from utils.frames import resize_frames
from utils.pixels import to_floats

LAMP = "gym:tests.rigs.lamp:Lamp-v0"
NARROW_CLI = "import cli, tests.rigs.worlds as w; w.narrow_small_models(); cli.main()"


def random_agent():
    torch.manual_seed(0)
    agent = Agent(3)
    torch.nn.init.normal_(agent.head.weight, std=0.3)
    return agent


def test_the_interval_is_students_and_only_atari_has_a_human():
    found = summarise([1, 2, 3, 6])
    assert found["interval"] == pytest.approx([3 - 3.437, 3 + 3.437], abs=0.03)
    assert summarise([5]) == {"returns": [5], "mean": 5, "interval": None}
    for game in ("gym:ALE/Pong-v5", "gym:PongNoFrameskip-v4"):
        assert [human_normalised(game, score) for score in (-20.7, 14.6)] == [0, 1]
    assert human_normalised("gym:CartPole-v1", 9) is human_normalised("paddles", 9) is None


def test_score_plays_whole_episodes_beside_random_keys_and_films_the_first(cli, tmp_path):
    words = "--episodes", 3, "--video", tmp_path / "a.mp4", "--json"
    found = cli("score", "scripted", "paddles", *words).json
    assert len(set(found["returns"])) > 1 and found["mean"] == np.mean(found["returns"])
    assert len(found["random"]["returns"]) == 3 and found["random"]["mean"] < found["mean"]
    with av.open(tmp_path / "a.mp4") as video:
        assert video.streams.video[0].frames == 501  # the start, and 500 steps
    assert "no folder that `agent` wrote" in cli("score", tmp_path, "paddles").refusal


def test_a_stopped_agent_goes_on_exactly_and_with_the_same_settings_only(
    cli, tmp_path, monkeypatch
):
    world, real, steps = random_world((16, 16)), loop.save_checkpoint, []
    world.networks.dynamics.outcome.head.bias.data[:2] = torch.tensor([-100, 100])
    world.save(tmp_path / "world")
    words = "agent", tmp_path / "world", "--steps", 14, "--horizon", 3, "--out"
    assert cli(*words, tmp_path / "unbroken").code == 0

    def saving(*parts):
        real(*parts)
        steps.append(parts[-1].step)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(loop, "save_checkpoint", saving)
    words += (tmp_path / "agent",)
    assert "--resume" in cli(*words).err and "already holds a run" in cli(*words).refusal
    assert "discount 0.97, not 0.5" in cli(*words, "--resume", "--discount", 0.5).refusal
    assert cli(*words, "--resume", "--json").json["steps"] == 14 and steps == sorted(steps)
    unbroken, resumed = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("unbroken", "agent")
    )
    assert resumed == unbroken and resumed.keys() == {"agent.json", "model.safetensors"}


def test_learn_is_killed_and_resumed_and_its_agent_beats_random_keys(cli, narrow, tmp_path):
    out = tmp_path / "lamp"
    words = ["learn", LAMP, "--out", str(out), "--size", "16", "--steps", "1800", "--rounds", "2"]
    words += ["--updates", "1100", "--horizon", "2", "--discount", "0.5"]
    with subprocess.Popen([sys.executable, "-c", NARROW_CLI, *words], cwd=ROOT) as run:
        while run.poll() is None and not (out / "checkpoints/round-2/world/run.json").exists():
            time.sleep(0.02)
        run.kill()
    assert len(json.loads((out / "learn.json").read_text())["rounds"]) == 1
    played = {path: path.stat().st_mtime_ns for path in (out / "footage").glob("*.h5")}
    assert "already holds a run" in cli(*words).refusal
    assert "seed 0, not 1" in cli(*words, "--resume", "--seed", 1).refusal

    rounds = cli(*words, "--resume", "--json").json["rounds"]
    assert [each["steps"] for each in rounds] == [1200, 1800]
    assert played == {path: path.stat().st_mtime_ns for path in (out / "footage").iterdir()}
    assert sum(len(open_footage(path).actions) for path in played) == 1800
    assert len(World.from_pretrained(out / "world").config.trained_on) == 2
    names = {"world", "agent", "footage", "curve.svg", "learn.json"}
    assert {path.name for path in out.iterdir()} == names
    scored = cli("score", out / "agent", LAMP, "--episodes", 10, "--json").json
    assert scored["interval"][0] > 1.5 * scored["random"]["interval"][1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("gym:Nothing-v0", "cannot run"),
        ("paddles --steps 50", "steps must be"),
        ("paddles --minutes 1 --updates 900", "either minutes or updates"),
        ("paddles --discount 2", "discount"),
        ("paddles --size 30", "multiple of 4"),
    ],
)
def test_learn_refuses_a_mistake_before_it_writes(cli, tmp_path, words, cause):
    assert cause in cli("learn", *words.split(), "--out", tmp_path / "a").refusal
    assert not any(tmp_path.iterdir())


def test_dreams_start_anywhere_in_the_footage_and_end_at_the_horizon(tmp_path):
    frames = np.arange(200, dtype=np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    keys, world = np.arange(199) % 3, random_world((16, 16))
    world.networks.dynamics.outcome.head.bias.data[0] = -100
    write_footage(tmp_path / "a.h5", frames, actions=keys, action_names=world.actions, fps=15)
    starts, drawn = starts_in(world, [open_footage(tmp_path / "a.h5")]), []
    clips, actions = starts(400, np.random.default_rng(0))
    assert len(set(clips[:, 0, 0, 0, 0])) > 150 and (actions == clips[:, :-1, 0, 0, 0] % 3).all()

    def counted(count, rng):
        drawn.append(count)
        return starts(count, rng)

    rollout = Rollout(world, counted, AgentSettings(horizon=32))
    for number in range(3):
        rollout.dream(Agent(3), number, np.random.default_rng(0))
    assert drawn == [32, 16, 16]


def test_a_game_that_pays_for_each_step_alive_has_something_to_learn():
    world = random_world((16, 16), rewards=(1.0,))
    starts, bias = starts_in(world, []), world.networks.dynamics.outcome.head.bias.data
    bias[0] = 100
    assert why_idle(world, starts, AgentSettings()) is None
    bias[0] = -100
    assert "dreamed no reward" in why_idle(world, starts, AgentSettings())


def test_an_agent_plays_frame_by_frame_what_it_learned_on_clips():
    agent, frames = random_agent(), torch.rand(1, 6, 3, 64, 64) ** 50
    actions, memory = torch.tensor([[2, 1, 2, 0, 1, 2]]), torch.zeros(1, agent.memory_size)
    for t in range(6):
        logits, memory = agent.act(frames[:, t], actions[:, t], memory)
    expected = agent(agent.observe(frames[:, -CONTEXT:]), actions[:, 1 - CONTEXT :])[0]
    assert torch.allclose(logits, expected, atol=1e-4) and logits.std() > 0.1


@pytest.mark.parametrize("shape", [(64, 64), (40, 100)])
@pytest.mark.parametrize("make", [random_agent, lambda: shipped_policy("racer")])
def test_an_exported_player_sees_what_the_trained_one_saw(shape, make):
    player, last = make(), np.ones(1, np.int64)
    session = onnxruntime.InferenceSession(export_player(player, *shape))
    hidden, memory = np.zeros((1, player.memory_size), "f"), torch.zeros(1, player.memory_size)
    for picture in np.random.default_rng(0).integers(99, 156, (2, 1, *shape, 3), np.uint8):
        logits, hidden = session.run(None, {"picture": picture, "last": last, "hidden": hidden})
        seen = to_floats(resize_frames(picture, player.side, player.side))
        expected, memory = player.act(seen, torch.tensor(last), memory)
        assert np.allclose(logits, expected.detach(), atol=0.05)


def test_an_agent_of_a_later_release_is_refused_by_its_version(cli, tmp_path):
    write_files(tmp_path, agent_files(Agent(3), {"actions": [], "format_version": 9}))
    assert "format version 9" in cli("score", tmp_path, "paddles").refusal
    (tmp_path / AGENT).write_text("[]")
    assert "no folder that `agent` wrote" in cli("score", tmp_path, "paddles").refusal
