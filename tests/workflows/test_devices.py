"""Everything that runs inside a GPU call."""

import pickle

import numpy as np
import pytest
import torch

from evaluation.evaluate import Effort, evaluate
from models import World
from tests.rigs.devices import OneDevice
from utils.devices import choose_device
from utils.frames import psnr
from workflows.jobs import run_here
from workflows.reconstruct import Encoding, reconstruct
from workflows.rollout import Rollout


def every_job(world, footage):
    def run(world, job):
        assert 0 < job.gpu_seconds() < 5
        return run_here(world, pickle.loads(pickle.dumps(job)))

    frames, compared = Rollout(world, footage, num_frames=2).dream_whole(run, explain=True)
    assert (len(frames), len(compared)) == (2, len(world.actions))
    assert run(world, Encoding(footage[:3])).result.shape == (3, 16, 16)
    return reconstruct(world, footage, run=run)


@pytest.mark.parametrize("name", ["coinrun", "freedoom", "base", "paddles"])
def test_no_tensor_is_made_on_the_wrong_device(name, coinrun):
    world = World.from_pretrained(name, device="meta")
    with OneDevice():
        assert every_job(world, coinrun).summary["device"] == "meta"


def test_that_check_does_catch_a_stray_tensor(coinrun, monkeypatch):
    world = World.from_pretrained("coinrun", device="meta")
    monkeypatch.setattr(
        "models.world.to_floats", lambda frames: torch.zeros(len(frames), 3, 64, 64)
    )
    with OneDevice(), pytest.raises(AssertionError, match="mixes"):
        world.encode(coinrun[:2])


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["coinrun", "base", "paddles"])
def test_cuda_in_bf16_agrees_with_the_cpu(name, coinrun):
    on_gpu, on_cpu = (
        every_job(World.from_pretrained(name, device=d), coinrun) for d in ("cuda", "cpu")
    )
    assert on_gpu.summary["device"] == "cuda"
    assert on_gpu.summary["psnr"] > on_cpu.summary["psnr"] - 1
    assert psnr(on_gpu.reconstruction, on_cpu.reconstruction) > 30


@pytest.mark.gpu
def test_dreams_on_cuda_repeat_and_beat_copy_last(coinrun):
    world = World.from_pretrained("coinrun", device="cuda")
    assert np.array_equal(*(world.rollout(coinrun[9000:9004], [2] * 8) for _ in range(2)))
    steps = evaluate(world, coinrun, Effort(long_dreams=1))["prediction"]
    assert all(step["psnr"] >= step["copy_last"] + 5 for step in steps[:2])


@pytest.mark.parametrize("name", ["coinrun", "base", "paddles"])
def test_bf16_costs_little_where_a_cpu_emulates_it(name, coinrun, monkeypatch):
    world = World.from_pretrained(name)
    plain = every_job(world, coinrun)
    monkeypatch.setattr("models.world.autocast", lambda _: torch.autocast("cpu", torch.bfloat16))
    rough = every_job(world, coinrun)
    assert not np.array_equal(rough.reconstruction, plain.reconstruction)
    assert rough.summary["psnr"] > plain.summary["psnr"] - 1


def test_auto_leaves_apples_gpu_alone_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    assert [choose_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]
