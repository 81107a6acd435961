import math

import pytest
import torch

from training.data import TrainingSet
from training.distributed import Distributed
from training.folder import RunFolder
from training.settings import Settings
from training.sizing import sized, timer_on
from workflows import train


def device(speed, most=math.inf):
    """A step takes a fixed time to launch, and more for each frame."""

    def timer(model, batch):
        work = batch * {"small": 1, "medium": 5, "large": 25}[model]
        return max(0.02, work / speed) if work <= most else math.inf

    return timer


@pytest.mark.parametrize(
    ("asked", "timer", "expected"),
    [
        ({"minutes": 60}, device(5000), ("medium", 128)),
        ({"minutes": 60}, device(5000, most=400), ("medium", 64)),
        ({"minutes": 20}, device(5000), ("small", 128)),
        ({"minutes": 5}, device(50_000), ("medium", 128)),
        ({"minutes": 5}, device(3000), ("small", 64)),
        ({"minutes": 60, "model": "large"}, device(5000), ("large", 16)),
        ({"minutes": 60, "batch": 4}, None, (None, 4)),
        ({"minutes": 60, "start": "mine"}, None, (None, None)),
        ({"minutes": 1}, None, (None, None)),
        ({"steps": 9000}, None, (None, None)),
    ],
)
def test_the_size_and_the_batch_follow_the_device_and_the_minutes(asked, timer, expected):
    chosen = sized(Settings(**asked), timer)
    assert (chosen.model, chosen.batch) == expected


def test_a_real_step_can_be_timed(narrow):
    assert 0 < timer_on(torch.device("cpu"), 16, 20)("small", 2) < math.inf


def test_the_choice_is_said_once_and_is_kept_on_another_device(coinrun, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "timer_on", lambda *_: device(5000))
    monkeypatch.setattr(train, "describe_device", str)
    asked, data, said, chosen = Settings(minutes=60), TrainingSet([coinrun], [1], [1]), [], []
    for kind in ("cuda", "cpu"):
        ranks = Distributed(torch.device(kind))
        folder = RunFolder(tmp_path, ranks, resume=True)
        chosen.append(train._filled_in(asked, data, folder, ranks, said.append))
        with folder.begin(chosen[-1], [coinrun], None):
            pass
    assert chosen[0] == chosen[1] and len(said) == 1 and "--model medium --batch 128" in said[0]


@pytest.mark.gpu
def test_a_gpu_run_says_what_it_picked_and_a_resumed_one_keeps_it(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLDLET_DEVICE", "cuda")
    monkeypatch.setattr("training.sizing.WORTH_TIMING", 0)
    words = "train", "paddles", "--out", tmp_path, "--minutes", 0.3
    assert "--batch" in cli(*words).err
    again = cli(*words, "--resume")
    assert again.code == 0 and "it takes" not in again.err
