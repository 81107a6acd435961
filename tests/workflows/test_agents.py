"""`agent` and `score`."""

import av
import numpy as np
import onnxruntime
import pytest
import torch

from evaluation.returns import human_normalised, summarise
from models.export import export_policy
from models.policy import HIDDEN, glimpse, shipped_policy
from tests.rigs.worlds import random_world
from training import loop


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


def test_a_stopped_agent_goes_on_with_the_same_settings_only(cli, tmp_path, monkeypatch):
    world, real, steps = random_world((16, 16)), loop.save_checkpoint, []
    world.networks.dynamics.outcome.head.bias.data[1] = 100
    world.save(tmp_path / "world")
    words = "agent", tmp_path / "world", "--out", tmp_path / "agent", "--steps", 6, "--horizon", 9

    def saving(*parts):
        real(*parts)
        steps.append(parts[-1].step)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(loop, "save_checkpoint", saving)
    assert "--resume" in cli(*words).err and "stopped run" in cli(*words).refusal
    assert "another discount" in cli(*words, "--resume", "--discount", 0.5).refusal
    assert cli(*words, "--resume", "--json").json["steps"] == 6 and steps == sorted(steps)
    assert {path.name for path in (tmp_path / "agent").iterdir()} == {
        "agent.json",
        "model.safetensors",
    }


@pytest.mark.parametrize("shape", [(64, 64), (40, 100)])
def test_an_exported_policy_sees_what_the_trained_one_saw(shape):
    policy = shipped_policy("racer")
    picture = np.random.default_rng(0).integers(256, size=(1, *shape, 3), dtype=np.uint8)
    last, hidden = np.zeros(1, np.int64), np.zeros((1, HIDDEN), np.float32)
    session = onnxruntime.InferenceSession(export_policy(policy, *shape))
    logits, _ = session.run(None, {"picture": picture, "last": last, "hidden": hidden})
    inputs = torch.tensor(last[None]), torch.ones(1, 1), torch.tensor(hidden)
    assert np.allclose(logits, policy(glimpse(picture[None]), *inputs)[0][0].detach(), atol=0.05)
