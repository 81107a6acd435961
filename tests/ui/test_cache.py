"""What the server keeps on its disk, and what it tells of that."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError

from tests.rigs.app import running_app
from ui import files


def test_the_sweep_deletes_only_what_the_app_made(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    (uploads := empty_cache / "uploads").mkdir(parents=True)
    ours = [files.result_path("a.png").parent, uploads / f"{'0' * 16}.h5"]
    theirs = [files.served_folder() / "thesis.tex", uploads / "play.h5"]
    for path in ours + theirs:
        path.touch()
        os.utime(path, (time.time() - 10**6,) * 2)
    files.sweep()
    assert [path.exists() for path in ours + theirs] == [False, False, True, True]


@pytest.fixture(scope="module")
def own_app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    with running_app(folder, WORLDLET_CACHE=folder / "my cache") as app:
        yield app


def test_deleting_the_cache_during_sixty_calls_fails_none(own_app, video):
    client, cache = own_app.client(), own_app.folder / "my cache"

    def call(number):
        if number % 10 == 9:
            return bool(client.predict(handle_file(video), "paddles", api_name="/tokenize"))
        endpoint = ("/reconstruct", "/rollout")[number % 2]
        return client.predict("bricks", 1, api_name=endpoint)[1]["psnr"]

    with ThreadPoolExecutor(6) as threads:
        calls, deleted = [threads.submit(call, number) for number in range(60)], 0
        while deleted < 5 and not calls[-1].done():
            if any(cache.rglob("*.partial")) or (deleted % 2 and any(cache.rglob("*.h5"))):
                shutil.rmtree(cache, ignore_errors=True)
                deleted += 1
            time.sleep(0.02)
        answers = [each.result() for each in calls]
    assert deleted >= 3 and len({str(answer) for answer in answers}) == 3


def test_no_message_shows_a_path_of_the_server(own_app):
    cache = own_app.folder / "my cache"
    shutil.rmtree(cache, ignore_errors=True)
    cache.touch()  # so nothing can be written there
    with pytest.raises(AppError, match="Cannot write") as refusal:
        own_app.client().predict("racer", api_name="/reconstruct")
    cache.unlink()
    assert "/" not in str(refusal.value) and "cache" not in str(refusal.value)
