"""Whole files from the Hub, through the real client."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import constants

from utils.errors import WorldletError
from utils.hub import HubFile, download, list_model


@pytest.fixture
def file(hub, tmp_path):
    """It arrives slowly until the Hub is told to go on."""
    (tmp_path / "big").write_bytes(os.urandom(2**24))
    found = HubFile(f"me/{tmp_path.name[-20:].strip('_')}", "big.h5")
    hub.files[found.repo, found.name], hub.faults[found.name] = tmp_path / "big", "trickle"
    return found


def test_a_second_caller_waits_for_the_first_however_long_that_takes(hub, file, monkeypatch):
    monkeypatch.setattr("utils.hub._LONG_PATIENCE", 2)
    waited = []

    def report(doing, share):
        waited.extend([doing] * doing.startswith("Waiting"))
        if len(waited) > 24:  # three seconds, as it and its pulse each tell four times a second
            hub.go_on.set()

    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(download, file, "big")
        assert hub.stalling.wait(60)
        assert download(file, "big", report) == first.result()
    assert waited and hub.sent[file.name] == 2**24


def test_a_stopped_download_leaves_no_bytes(hub, file):
    def parts():
        return list(Path(constants.HF_HUB_CACHE).rglob("*.incomplete"))

    def stop(*_):
        if hub.stalling.is_set() and parts():
            raise WorldletError("Stopped.")

    with pytest.raises(WorldletError, match="Stopped"):
        download(file, "big", stop)
    assert not parts()


def test_a_rate_limit_is_called_one_and_does_not_hide_what_is_there(hub, file):
    hub.faults[file.repo] = "limited"
    for call in (lambda: download(file, "big"), lambda: list_model(file.repo)):
        with pytest.raises(WorldletError, match=r"rate limit.*120 seconds.*HF_TOKEN"):
            call()
    hub.faults.clear()
    path, hub.faults[file.repo] = download(file, "big"), "limited"
    assert download(file, "big") == path
