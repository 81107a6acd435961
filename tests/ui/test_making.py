"""Making a world: the Your game tab in Chromium, and /create_world."""

import re
import shutil
import zipfile

import numpy as np
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from models import World
from tests.rigs.browser import pick
from tests.rigs.footage import in_window, scrolling, write_video
from tests.rigs.worlds import random_world


def open_tab(page, seconds):
    page.get_by_role("tab", name="Your game").click()
    page.fill("#make-seconds input[type=number]", str(seconds))


def plays(page, label):
    expect(page.locator("#play-world input")).to_have_value(label)
    expect(page.locator("#play-legend")).to_contain_text("right")
    page.click("#play-start")
    expect(page.locator("#screen")).not_to_have_attribute("data-frame", "0")


def upload(page, box, path):
    if box == "zip" and not page.locator("#make-zip").is_visible():
        page.get_by_text("Open a world that you downloaded").click()
    page.locator(f"#make-{box} input[type=file]").set_input_files(path)


@pytest.fixture
def saved(tmp_path):
    random_world(shape=(64, 64)).save(tmp_path / "saved")
    return shutil.make_archive(tmp_path / "saved", "zip", tmp_path / "saved")


def test_a_training_can_be_watched_survives_a_reload_and_a_zip_and_stop_keeps_it(
    app, visit, saved, tmp_path
):
    video = write_video(tmp_path / "<b>mine.mp4", in_window(scrolling(300, 96, 128)), fps=15)
    page = visit(app, width=390)
    open_tab(page, 600)
    page.click("#make-train")
    expect(page.locator("#make-message")).to_contain_text("Upload a video")
    upload(page, "upload", video)
    expect(page.locator("#make-preview img")).to_have_count(3)
    assert (
        page.locator("#make-preview").bounding_box()["y"]
        < page.locator("#make-train").bounding_box()["y"]
    )
    left, right = (page.locator(f"#make-{edge} input[type=number]") for edge in ("left", "right"))
    assert int(right.input_value()) - int(left.input_value()) == pytest.approx(192, abs=4)
    page.fill("#make-end input[type=number]", "2")
    page.click("#make-train")
    expect(page.locator("#make-message")).to_contain_text("too short to train on: it has 30 frames")
    page.fill("#make-end input[type=number]", "18")
    page.click("#make-train")
    expect(page.locator("#make-progress progress")).to_be_in_viewport()
    page.reload()
    expect(page.locator("#make-progress")).to_contain_text("Training the tokenizer")
    page.click("#make-train")
    expect(page.locator("#make-message")).to_contain_text("You have a training under way")
    upload(page, "zip", saved)
    plays(page, "Yours 1: saved.zip")
    page.get_by_role("tab", name="Your game").click()
    expect(page.locator("#make-progress svg")).to_contain_text("thumbnail")
    expect(page.locator("#make-progress img")).to_have_count(1)
    page.click("#make-stop")
    expect(page.locator("#make-result")).to_contain_text("It was stopped after")

    page.reload()
    expect(page.locator("#make-result img")).to_have_count(24)
    scores = re.findall(r"([\d.]+) → ([\d.]+) dB", page.inner_text("#make-result"))
    assert len(scores) == 2 and all(float(after) >= float(before) for before, after in scores)
    assert page.evaluate("document.querySelector('#make-result').scrollWidth") <= 390
    with page.expect_download() as download:
        page.click("#make-download")
    assert re.fullmatch(r"bmine-\w{4}\.zip", download.value.suggested_filename)
    page.click("#make-play")
    plays(page, "Yours 2: bmine.mp4")
    page.locator("#play-world input").click()
    expect(page.get_by_role("option", name="Yours")).to_have_count(2)


def test_a_zip_is_played_shared_by_its_link_and_trained_more_on_the_video_now_chosen(
    app, visit, saved, video, tmp_path
):
    page = visit(app, "?tab=make")
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../config.json", "{}")
    upload(page, "zip", tmp_path / "bad.zip")
    expect(page.locator("#make-message")).to_contain_text("climbs out of its folder")
    upload(page, "zip", saved)
    expect(page.locator("#play-where")).to_contain_text("in your browser")
    pick(page, "play-world", "Paddles")
    open_tab(page, 5)
    with page.expect_download() as download:
        page.click("#make-site")
    assert {"index.html", "step.onnx"} <= set(zipfile.ZipFile(download.value.path()).namelist())
    page.click("#make-play")
    plays(page, "Yours 1: saved.zip")
    page.click("#play-link")
    expect(page.locator("#play-message")).to_contain_text("It works until")
    link = re.search(r"\?tab=play&world=made-\w+", page.inner_text("#play-message"))[0]

    other = visit(app, "?tab=play")
    other.locator("#play-world input").click()
    expect(other.get_by_role("option", name="Racer")).to_be_visible()
    expect(other.get_by_role("option", name="Yours")).to_have_count(0)
    other.goto(f"{app.url}/{link}")
    plays(other, "Shared with you")
    other.get_by_role("tab", name="Your game").click()
    upload(other, "zip", saved)
    expect(other.locator("#play-world input")).to_have_value("Yours 1: saved.zip")
    pick(other, "play-world", "Shared with you")
    other.reload()
    plays(other, "Shared with you")
    other.get_by_role("tab", name="Rollout").click()
    other.get_by_role("button", name="World and seed").click()
    pick(other, "rollout-world", "Shared with you")
    other.close()

    open_tab(page, 5)
    page.click("#make-more")
    expect(page.locator("#make-message")).to_contain_text("Upload a video")
    upload(page, "upload", video)
    expect(page.locator("#make-preview img")).to_have_count(3)
    page.click("#make-more")
    expect(page.locator("#make-result")).to_contain_text("last tenth of scroll.mp4")

    rows = (f"{frame},{('none', 'right')[frame // 10 % 2]}" for frame in range(300))
    (tmp_path / "keys.csv").write_text("\n".join(["frame,action", *rows]))
    page.get_by_text("Add the keys that you pressed").click()
    upload(page, "keys", tmp_path / "keys.csv")
    expect(page.locator("#make-keys").get_by_label("Clear")).to_be_visible()
    page.click("#make-more")
    expect(page.locator("#make-result")).to_contain_text("your recorded keys")

    page.locator("#make-upload").get_by_label("Clear").click()
    np.savez(tmp_path / "arrays.npz", frames=np.stack(list(scrolling(300, 64, 64))))
    upload(page, "upload", tmp_path / "arrays.npz")
    expect(page.locator("#make-end input[type=number]")).to_have_value("20")


def test_adapt_to_this_game_leads_to_the_tab_with_the_game_chosen(app, visit):
    (page := visit(None)).add_init_script(
        "localStorage.worldlet ??= JSON.stringify({ make: { game: 'pong', share: true } })"
    )
    page.goto(f"{app.url}/?tab=make")
    expect(page.locator("#make-game input")).to_have_value("Pong (from the Hub)")
    page.get_by_role("tab", name="Reconstruct").click()
    assert page.evaluate("JSON.parse(localStorage.worldlet).make.share") is True
    expect(page.locator("#reconstruct-adapt")).to_be_hidden()
    page.locator("#reconstruct-game input").click()
    page.get_by_role("option", name="Pole Position").click()
    page.click("#reconstruct-run")
    page.click("#reconstruct-adapt")
    expect(page.locator("#make-game input")).to_have_value("Pole Position (from the Hub)")
    page.wait_for_function("JSON.parse(localStorage.worldlet).make.game === 'pole_position'")
    assert page.evaluate("JSON.parse(localStorage.worldlet).make.share") is False


def test_stop_works_while_the_hub_hangs_and_sharing_is_not_offered_unasked(app, visit, hub):
    page = visit(app, "?tab=make")
    pick(page, "make-game", "Pong")
    hub.faults["pong_frames.h5"] = "stall"
    page.click("#make-train")
    expect(page.locator("#make-progress")).to_contain_text("Downloading pong")
    expect(page.locator("#make-share")).to_be_hidden()
    page.click("#make-stop")
    expect(page.locator("#make-message")).to_contain_text("stopped before the training began")


def test_create_world_gives_a_zip_and_a_name_that_the_other_endpoints_take(app, client, video):
    with app.vanishing_client("create_world", *[[app.uploaded(video), 600]] * 2) as events:
        assert any("training under way" in str(event) for event in events)
        assert any("Starting" in str(event) for event in events)
    file, summary = client.predict(handle_file(video), 5, api_name="/create_world")  # not behind it
    name, world = summary["world"], World.from_pretrained(file)
    assert summary["after"]["baseline_psnr"] == summary["before"]["baseline_psnr"]
    assert summary["improved"] == (summary["after"] != summary["before"])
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
