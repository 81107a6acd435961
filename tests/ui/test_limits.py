"""What bounds a public server: its disk, its memory, and each visitor's share."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import gradio as gr
import httpx
import numpy as np
import pytest

from tests.rigs.app import eventually, running_app
from tests.rigs.footage import write_video
from ui import files, gpu, uploads
from ui.turns import MOST_CALLS, Turns
from utils import devices
from utils.errors import WorldletError
from utils.progress import silent


def test_files_go_on_time_even_an_earlier_servers_but_the_opening_ones_stay(tmp_path):
    (earlier := tmp_path / "gradio" / "worldlet" / ("a" * 32)).mkdir(parents=True)
    (others := tmp_path / "gradio" / "another-app").mkdir()
    noise = [tmp_path / f"{number}.mp4" for number in range(2)]
    for path in noise:
        path.write_bytes(os.urandom(3 * 2**20))
    with running_app(
        tmp_path,
        WORLDLET_KEEP_MINUTES=0.05,
        WORLDLET_MAX_DISK_MB=5,
        WORLDLET_CACHE=tmp_path / "cache",
    ) as app:
        (opening,) = set(re.findall(r'/gradio_api/file=[^"]+', httpx.get(f"{app.url}/config").text))
        first = app.uploaded(noise[0])["path"]
        (tmp_path / "large.mp4").write_bytes(bytes(6 * 2**20))
        refused = app.upload(tmp_path / "large.mp4")
        assert (refused.status_code, "at most 5 MB" in refused.text) == (413, True)
        eventually(lambda: app.upload(noise[1]).is_success)
        assert not Path(first).exists()
        assert app.client().predict("coinrun", api_name="/reconstruct")[1]["psnr"] > 30
        eventually(lambda: not list((tmp_path / "gradio").rglob("*.mp4")))
        assert httpx.get(app.url + opening).content.startswith(b"\x89PNG")
    assert not earlier.exists() and others.exists()


def test_old_files_make_way_but_no_world_and_a_refused_upload_goes_soon(
    tmp_path, empty_cache, monkeypatch
):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    monkeypatch.setenv("WORLDLET_MAX_DISK_MB", "3.5")
    world, old, new = (
        empty_cache / f"uploads/made-{0:032}/w",
        files.result_path("a"),
        files.result_path("b"),
    )
    world.parent.mkdir(parents=True)
    for path, minutes in ((world, 50), (old, 30), (new, 0)):
        path.write_bytes(bytes(2**20))
        os.utime(path.parent, (time.time() - 60 * minutes,) * 2)
    with pytest.raises(WorldletError, match="disk is full"), files.room_for(2 * 2**20):
        pass
    with files.in_use(old.parent), pytest.raises(WorldletError), files.room_for(2**20):
        pass
    assert old.exists()
    with files.room_for(2**20):
        assert [path.exists() for path in (world, old, new)] == [True, False, True]
    with pytest.raises(WorldletError, match="is no video"):
        uploads.open_upload(new)
    assert files.seconds_left(new.parent) <= 120


def test_videos_with_huge_frames_are_read_one_at_a_time(tmp_path, empty_cache, monkeypatch):
    frame = np.zeros((2400, 4096, 3), np.uint8)
    path, inside, most = write_video(tmp_path / "huge.mp4", [frame]), [], []

    def read(*_):
        inside.append(1)
        time.sleep(0.2)
        most.append(len(inside))
        inside.pop()

    monkeypatch.setattr(uploads, "_preview", read)
    monkeypatch.setattr(uploads, "visitor", threading.get_ident)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(uploads.preview, [path] * 4))
    assert most == [1] * 4


def test_visitors_take_turns_and_none_has_too_many_calls():
    turns, order, waiting = Turns(1, "Waiting"), [], set()

    def call(visitor, number):
        with turns.take(visitor, lambda *_: waiting.add((visitor, number))):
            order.append(visitor)

    with ThreadPoolExecutor(MOST_CALLS) as pool, turns.take("greedy", silent):
        for number in range(MOST_CALLS - 1):
            pool.submit(call, "greedy", number)
        pool.submit(call, "modest", 0)
        eventually(lambda: len(waiting) == MOST_CALLS)
        with pytest.raises(WorldletError, match="16 calls"):
            call("greedy", None)
    assert order == ["modest"] + ["greedy"] * (MOST_CALLS - 1)


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("max 100000", 64)])
def test_a_container_uses_only_its_share_of_the_cores(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(devices, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("CPU_CORES", raising=False)
    assert devices.usable_cores() == cores


@pytest.mark.parametrize(
    ("title", "lasts"), [("quota exceeded", True), ("pending credits exceeded", False)]
)
def test_only_a_spent_quota_keeps_a_visitor_off_the_gpu_and_only_for_a_while(
    monkeypatch, title, lasts
):
    def refuse():
        raise gr.Error("No.", title=f"ZeroGPU {title}", print_exception=False)

    monkeypatch.setattr(gpu, "visitor", lambda: title)
    assert gpu._try_gpu(refuse)[1] and bool(gpu._try_gpu(lambda: 1)[1]) == lasts
    later = time.monotonic() + 301
    monkeypatch.setattr(gpu, "time", SimpleNamespace(monotonic=lambda: later))
    assert gpu._try_gpu(lambda: 1) == (1, "")
