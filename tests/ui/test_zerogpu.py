"""The rehearsal: the real `spaces` package forks a worker and pickles every GPU call."""

import contextlib
import os
import time

import numpy as np
import psutil
import pytest
import torch
from gradio_client import handle_file
from gradio_client.exceptions import AppError

from tests.rigs.app import eventually, running_app
from tests.rigs.player import Player
from tests.rigs.zerogpu import DeviceApi
from utils.files import cache_dir

pytestmark = pytest.mark.skipif(
    not (torch.version.cuda and os.path.exists("/proc/self/cgroup")),
    reason="spaces needs Linux and a CUDA build of torch",
)


@contextlib.contextmanager
def rehearsal(folder, device):
    api = DeviceApi()
    settings = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": api.url}
    settings |= {"HOME": folder, "WORLDLET_DEVICE": device}
    command = ["-m", "tests.rigs.zerogpu"]
    with running_app(folder, command=command, **settings) as app:
        assert [path for path, _ in api.calls] == ["/startup-report"]  # opening costs no quota
        yield app, api
    api.shutdown()


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    with rehearsal(tmp_path_factory.mktemp("zerogpu"), "cpu") as running:
        yield running


def test_every_call_runs_in_one_forked_worker_and_asks_for_the_time_it_needs(space, client, video):
    app, api = space
    visitor = app.client()
    calls = [
        ("/reconstruct", {"game": "coinrun", "format": "npz"}),
        ("/rollout", {"game": "coinrun", "num_frames": 2, "format": "npz"}),
        ("/rollout", {"game": "pole_position", "num_frames": 40, "format": "npz"}),
    ]
    for name, arguments in calls:
        (file, summary), (plain_file, plain_summary) = (
            c.predict(**arguments, api_name=name) for c in (visitor, client)
        )
        assert summary == plain_summary
        assert all(
            np.array_equal(array, np.load(plain_file)[key]) for key, array in np.load(file).items()
        )
    assert np.load(visitor.predict(handle_file(video), api_name="/tokenize"))["tokens"].shape == (
        300,
        16,
        16,
    )
    seconds = [int(call["durationSeconds"]) for call in api.made("schedule")]
    assert len(seconds) == len(api.made("release")) == 4 and seconds[1] < seconds[2] < 25
    (worker,) = api.made("allow")
    assert int(worker["pid"]) != app.pid


def test_a_world_is_made_on_the_gpu_while_someone_plays_and_a_warm_worker_uses_it(space, video):
    app, api = space
    visitor, player = app.client(), Player(app.url, "paddles")
    visitor.predict("coinrun", api_name="/reconstruct")  # its worker forks before the world exists
    before, workers = len(api.made("schedule")), len(api.made("allow"))
    with player.stream() as events:
        job, doings = visitor.submit(handle_file(video), 5, api_name="/create_world"), set()
        while not job.done():
            player.hold("ArrowUp")
            assert "picture" in next(events)
            doings |= {each.desc for each in job.status().progress_data or ()}
    summary = job.result()[1]
    assert doings & {"Training the tokenizer", "Training the dynamics"}
    assert not any("CPU" in n for n in summary["notes"])
    assert [int(call["durationSeconds"]) for call in api.made("schedule")[before:]] in ([23], [34])
    used = visitor.predict("coinrun", 2, world=summary["world"], api_name="/rollout")[1]
    assert used["world"] == summary["world"] and len(api.made("schedule")) == before + 2
    assert len(api.made("allow")) == workers + 1  # only the training needed a new worker


def test_without_quota_a_world_is_made_on_the_cpu_at_a_lower_priority(space, video):
    app, api = space
    api.refusing, niceness = True, {0}
    job = (visitor := app.client()).submit(handle_file(video), 5, api_name="/create_world")
    while not job.done():
        with contextlib.suppress(psutil.NoSuchProcess):
            niceness |= {child.nice() for child in psutil.Process(app.pid).children()}
        time.sleep(0.2)
    api.refusing = False
    assert any("ran on the CPU" in note for note in job.result()[1]["notes"])
    assert max(niceness) > psutil.Process(app.pid).nice()
    assert not visitor.predict("coinrun", api_name="/reconstruct")[1]["notes"]  # this one fits


def test_a_training_whose_client_has_gone_gives_the_gpu_back(space, video):
    app, api = space
    released = len(api.made("release"))
    with app.vanishing_client("create_world", [app.uploaded(video), 60]) as events:
        assert any("Training the tokenizer" in str(event) for event in events)
        (work,) = cache_dir("uploads").glob("*/work")
    eventually((work / "stop").exists)  # without it, the worker would use all of its minute
    eventually(lambda: len(api.made("release")) > released and not work.exists())


@pytest.mark.parametrize("status", [401, 500, 503])
def test_after_a_passing_fault_the_cpu_answers_and_the_gpu_is_tried_again(space, status):
    app, api = space
    visitor, api.failing = app.client(), status
    first = visitor.predict("coinrun", api_name="/reconstruct")[1]
    api.failing = None
    second = visitor.predict("coinrun", api_name="/reconstruct")[1]
    assert "ZeroGPU failed" in first["notes"][-1] and not second["notes"]


def test_after_a_killed_worker_the_cpu_answers(space):
    app, api = space
    scheduled = len(api.made("schedule"))
    job = app.client().submit("racer", 64, api_name="/rollout")
    eventually(lambda: len(api.made("schedule")) > scheduled)
    time.sleep(0.3)  # for the job to reach its worker
    for child in psutil.Process(app.pid).children():
        child.kill()
    assert "ZeroGPU failed (worker error)" in job.result()[1]["notes"][-1]


def test_calls_at_the_same_moment_each_get_their_worker(space):
    client = space[0].client()
    jobs = [client.submit("coinrun", seed=seed, api_name="/reconstruct") for seed in range(6)]
    assert [job.result()[1]["notes"] for job in jobs] == [[]] * 6


def test_a_mistake_costs_no_quota(space):
    app, api = space
    before = len(api.calls)
    with pytest.raises(AppError, match="'fly'"):
        app.client().predict("coinrun", actions="fly", api_name="/rollout")
    assert len(api.calls) == before


def test_after_a_refusal_that_visitor_stays_on_the_cpu_and_is_told(space):
    app, api = space
    refused, other = app.client(), app.client()
    before, api.refusing = len(api.made("schedule")), True
    first = refused.predict("coinrun", api_name="/reconstruct")[1]
    api.refusing = False
    second = refused.predict("coinrun", 2, api_name="/rollout")[1]
    assert all("ran on the CPU" in summary["notes"][-1] for summary in (first, second))
    assert len(api.made("schedule")) == before + 1
    served = other.predict("coinrun", api_name="/reconstruct")[1]
    assert (served["notes"], served["psnr"]) == ([], first["psnr"])
    assert len(api.made("schedule")) == before + 2


def test_weights_are_staged_for_the_gpu_and_the_cpu_has_its_own(tmp_path, client):
    with rehearsal(tmp_path, "auto") as (app, api):
        api.refusing = True
        summary = app.client().predict("coinrun", 2, api_name="/rollout")[1]
    assert int((tmp_path / "staged-bytes").read_text()) > 8e6  # the shipped worlds, in float32
    assert summary["psnr"] == client.predict("coinrun", 2, api_name="/rollout")[1]["psnr"]
