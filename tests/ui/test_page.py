"""The page, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.rigs.app import running_app
from tests.rigs.footage import in_window, scrolling, write_tinyworlds, write_video
from workflows.reconstruct import reconstruct


def choose(page, tab, game, frames, fps):
    page.locator(f"#{tab}-game input").click()
    page.get_by_role("option", name=game).click()
    page.locator(f"#{tab}-fps").get_by_label(str(fps), exact=True).check()
    page.locator(f"#{tab}-frames input[type=number]").fill(str(frames))


def wait_until_playing(page, seconds):
    page.wait_for_function(
        """seconds => {
            const video = document.querySelector("#rollout-video video");
            return video && !video.paused && video.currentTime > 0
                && Math.abs(video.duration - seconds) < 0.02;
        }""",
        arg=seconds,
    )


def test_a_result_shows_at_once_and_a_tap_tells_a_patchs_token(
    app, visit, hub, coinrun, coinrun_world
):
    page, expected = visit(app), reconstruct(coinrun_world, coinrun)
    expect(page.locator("#reconstruct-result .figures")).to_contain_text(
        f"{expected.summary['psnr']:.1f} dB"
    )
    frame = page.locator("#reconstruct-result .frame").nth(6)
    assert (
        frame.locator("img").evaluate("image => getComputedStyle(image).imageRendering")
        == "pixelated"
    )
    side = frame.bounding_box()["width"] / 16
    frame.click(position={"x": 9.5 * side, "y": 12.5 * side})
    digits = " ".join(map(str, coinrun_world.fsq.unpack(expected.tokens[1, 2])[:, 12, 9]))
    expect(page.locator(".token")).to_contain_text(
        f"row 12, column 9: token {expected.tokens[1, 2, 12, 9]}, digits {digits}"
    )
    expect(page.locator(".frame i:visible")).to_have_count(4)
    assert not hub.sent


def test_picking_a_game_a_count_and_a_rate_gives_a_grid_and_a_playing_video(app, visit, hub):
    page = visit(app)
    choose(page, "reconstruct", "Sonic", 3, 30)
    hub.faults["sonic_frames.h5"] = "stall"
    page.locator("#reconstruct-run").click()
    expect(page.get_by_text("Downloading sonic").first).to_be_visible()
    hub.go_on.set()
    expect(page.locator("#reconstruct-result .story")).to_contain_text(
        "4 clips of 3 frames at 30 fps"
    )
    expect(page.locator("#reconstruct-result .notes")).to_contain_text("never seen this game")
    expect(page.locator("#reconstruct-result img")).to_have_count(4 * 12)
    numbers = [int(n) for n in page.locator("#reconstruct-result figcaption").all_inner_texts()[:3]]
    assert np.diff(numbers).tolist() == [2, 2]
    with page.expect_download() as download:
        page.get_by_text("Download the grid").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")

    page.get_by_role("tab", name="Rollout").click()
    wait_until_playing(page, 17 / 15)
    expect(page.locator("#rollout-details th")).to_have_text(
        ["Frame", "Real", "Dream", "Nearest", "Distance", "Recorded", "Inferred"]
    )
    choose(page, "rollout", "Sonic", 9, 20)
    page.locator("#rollout-run").click()
    expect(page.locator("#rollout-summary")).to_contain_text("next 9 frames at 20 fps")
    wait_until_playing(page, 10 / 20)
    expect(page.locator("#rollout-details svg")).to_contain_text("copy-last")


def test_a_bad_script_is_shown_as_text_and_a_good_one_is_played(app, visit):
    page = visit(app)
    page.get_by_role("tab", name="Rollout").click()
    page.get_by_label("Script").check()
    for script, where, words in (
        ("<b>${1+1}{{x}}</b>", "#rollout-message", "Unknown action '<b>${1+1}{{x}}</b>'"),
        ("left-jump*3", "#rollout-details tr:has-text('Played')", "left-jump"),
    ):
        page.locator("#rollout-script textarea").fill(script)
        page.locator("#rollout-run").click()
        expect(page.locator(where)).to_contain_text(words)
    expect(page.locator("#rollout-message .alert")).to_have_count(0)


@pytest.mark.parametrize("tab", ["reconstruct", "rollout"])
def test_an_upload_takes_the_place_of_the_game(app, visit, tmp_path, tab):
    page = visit(app)
    page.get_by_role("tab", name=tab).click()
    page.get_by_role("button", name="Your own video").click()
    (tmp_path / "notes.mp4").write_text("no video")
    page.locator(f"#{tab}-upload input[type=file]").set_input_files(tmp_path / "notes.mp4")
    expect(page.locator(f"#{tab}-message")).to_contain_text("notes.mp4 is text")
    page.locator(f"#{tab}-upload").get_by_label("Clear").click()
    screen = write_video(tmp_path / "my screen.mp4", in_window(scrolling(80, 144, 192)), fps=24)
    page.locator(f"#{tab}-upload input[type=file]").set_input_files(screen)
    page.locator(f"#{tab}-fps").get_by_label("12", exact=True).check()
    page.locator(f"#{tab}-run").click()
    expect(page.locator(".story:visible")).to_contain_text("my screen.mp4")
    expect(page.locator(".story:visible")).to_contain_text("at 12 fps")
    expect(page.locator(".notes:visible")).to_contain_text("Kept the crop")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_nothing_sticks_out_and_the_theme_is_followed(app, visit, scheme):
    page = visit(app, width=390, scheme=scheme)
    for tab in ("Reconstruct", "Rollout"):
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(f"#{tab.lower()}-run")).to_be_visible()
        boxes = [
            part.bounding_box()
            for part in page.locator(":is(.figures, .story, .panel, video):visible").all()
        ]
        assert len(boxes) > 4 and all(
            box["x"] >= 0 and box["x"] + box["width"] <= 390 for box in boxes
        )
    ink = page.locator("#rollout-details svg text").first.evaluate(
        "text => getComputedStyle(text).fill"
    )
    assert (int(ink.removeprefix("rgb(").split(",")[0]) > 128) == (scheme == "dark")


def test_a_duplicated_space_shows_its_owners_games(visit, tmp_path):
    (tmp_path / "games").mkdir()
    write_tinyworlds(tmp_path / "games" / "space_race_frames.h5", np.stack(list(scrolling(400))))
    with running_app(tmp_path, WORLDLET_DATA_REPO=tmp_path / "games") as app:
        page = visit(app)
        choose(page, "reconstruct", "Space Race", 2, 60)
        page.locator("#reconstruct-run").click()
        expect(page.locator("#reconstruct-result .story")).to_contain_text("of space_race")
