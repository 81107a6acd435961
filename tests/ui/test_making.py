"""Making a world: the Your game tab in Chromium, and /create_world."""

import zipfile

import numpy as np
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from models import World
from tests.rigs.app import running_app
from tests.rigs.browser import open_play
from tests.rigs.footage import in_window, scrolling, write_video


def open_tab(page):
    page.get_by_role("tab", name="Your game").click()
    page.fill("#make-seconds input[type=number]", "5")


def plays(page, label):
    expect(page.locator("#play-world input")).to_have_value(label)
    expect(page.locator("#play-legend")).to_contain_text("right")
    page.click("#play-start")
    page.keyboard.down("ArrowRight")
    expect(page.locator("#play-action")).to_have_text("· right")


def upload_zip(page, path):
    page.locator("#make-zip input[type=file]").set_input_files(path)


def test_upload_adapt_play_download_and_upload_again(app, visit, tmp_path):
    video = write_video(tmp_path / "<b>mine.mp4", in_window(scrolling(300, 96, 128)), fps=15)
    page = visit(app)
    open_tab(page)
    page.click("#make-train")
    expect(page.locator("#make-message")).to_contain_text("Upload a video")
    page.locator("#make-upload input[type=file]").set_input_files(video)
    expect(page.locator("#make-preview img")).to_have_count(3)
    left, right = (page.locator(f"#make-{edge} input[type=number]") for edge in ("left", "right"))
    assert int(right.input_value()) - int(left.input_value()) == pytest.approx(192, abs=4)
    page.fill("#make-end input[type=number]", "2")
    page.click("#make-train")
    expect(page.locator("#make-message")).to_contain_text("too short to train on: it has 30 frames")
    page.fill("#make-end input[type=number]", "18")
    page.click("#make-train")
    expect(page.locator("#make-result img")).to_have_count(24)
    with page.expect_download() as download:
        page.click("#make-download")
    download.value.save_as(tmp_path / "world.zip")
    page.click("#make-play")
    plays(page, "Yours 1: bmine.mp4")

    open_tab(page)
    page.click("#make-more")
    expect(page.locator("#make-result")).to_contain_text("Training the")
    page.click("#make-stop")
    expect(page.locator("#make-message")).to_contain_text("was stopped")
    expect(page.locator("#make-result img")).to_have_count(24)

    other = visit(app)
    open_play(other, None)
    other.locator("#play-world input").click()
    expect(other.get_by_role("option", name="Racer")).to_be_visible()
    expect(other.get_by_role("option", name="Yours")).to_have_count(0)
    other.keyboard.press("Escape")
    open_tab(other)
    other.get_by_text("Open a world that you downloaded").click()
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../config.json", "{}")
    upload_zip(other, tmp_path / "bad.zip")
    expect(other.locator("#make-message")).to_contain_text("climbs out of its folder")
    upload_zip(other, tmp_path / "world.zip")
    plays(other, "Yours 1: world.zip")


def test_adapt_to_this_game_leads_to_the_tab_with_the_game_chosen(app, visit):
    page = visit(app)
    expect(page.locator("#reconstruct-adapt")).to_be_hidden()
    page.locator("#reconstruct-game input").click()
    page.get_by_role("option", name="Pole Position").click()
    page.click("#reconstruct-run")
    page.click("#reconstruct-adapt")
    expect(page.locator("#make-game input")).to_have_value("Pole Position (from the Hub)")


def test_a_hub_game_is_trained_on_the_page_and_its_best_world_is_everyones(
    published, visit, tmp_path
):
    with running_app(tmp_path, WORLDLET_CACHE=tmp_path / "cache") as app:
        page = visit(app)
        open_tab(page)
        page.fill("#make-seconds input[type=number]", "20")
        page.locator("#make-game input").click()
        page.get_by_role("option", name="Pong").click()
        page.click("#make-train")
        expect(page.locator("#make-result img")).to_have_count(24, timeout=300_000)
        # So short a training may lose to its start, and then nothing may change for others.
        kept = "now everyone's world" in page.inner_text("#make-result")
        assert kept != ("the start is kept" in page.inner_text("#make-result"))
        games = {game["name"]: game for game in app.client().predict(api_name="/games")}
        assert games["pong"]["world"] == ("pong-adapted" if kept else "base")


def test_create_world_gives_a_zip_and_a_name_that_the_other_endpoints_take(client, video):
    file, summary = client.predict(handle_file(video), 5, api_name="/create_world")
    name, world = summary["world"], World.from_pretrained(file)
    assert all(summary["after"][key] >= summary["before"][key] for key in ("psnr", "step_psnr"))
    assert world.actions == summary["actions"] and len(world.starts)
    assert client.predict("coinrun", 2, world=name, api_name="/rollout")[1]["world"] == name
    arrays = np.load(
        client.predict("coinrun", world=name, format="npz", api_name="/reconstruct")[0]
    )
    assert np.array_equal(arrays["tokens"], world.encode(arrays["original"]))
    tokens = np.load(client.predict(handle_file(video), name, api_name="/tokenize"))["tokens"]
    assert len(tokens) == 300
    assert name not in str(client.predict(api_name="/worlds"))
    assert name.encode() not in zipfile.ZipFile(file).read("README.md")


def test_footage_that_cannot_be_learned_from_is_refused_by_name(client, video, tmp_path):
    still = write_video(tmp_path / "still.mp4", [next(iter(scrolling(1, 64, 64)))] * 200, fps=15)
    short = write_video(tmp_path / "short.mp4", scrolling(20, 64, 64), fps=15)
    (broken := tmp_path / "broken.mp4").write_bytes(b"not a video" * 99)
    for path, seconds, cause in [
        (still, 5, "still.mp4 has no motion"),
        (short, 5, "short.mp4 is too short"),
        (broken, 5, "broken.mp4"),
        (video, 601, "5 to 600, not 601"),
    ]:
        with pytest.raises(AppError, match=cause):
            client.predict(handle_file(path), seconds, api_name="/create_world")
