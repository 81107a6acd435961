"""The page, in Chromium."""

import re
import shutil
import subprocess

import httpx
import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.rigs.app import ROOT, running_app
from tests.rigs.browser import pick
from tests.rigs.footage import in_window, scrolling, write_tinyworlds, write_video
from tests.rigs.worlds import random_world
from ui.markup import image_url
from workflows.reconstruct import reconstruct

SETTLED = """!document.querySelector(".pending")
    && document.getAnimations().every((each) => each.playState === "finished")"""
WATCH_STALE = """() => (function look() {
    const result = document.querySelector("#reconstruct-result").innerText;
    window.seenUnmarked ||= result.includes("sonic") && !result.includes("have changed");
    requestAnimationFrame(look);
})()"""


def choose(page, tab, game, frames, fps):
    pick(page, f"{tab}-game", game)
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
    frame = page.locator("#reconstruct-grids .frame").nth(6)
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
    expect(page.locator(".frame i:visible")).to_have_count(8)

    page.get_by_role("button", name="Copy token").click()
    for key in ("ArrowUp", "ArrowUp", "ArrowLeft"):
        page.locator(".close-up").press(key)
    expect(page.locator(".token")).to_contain_text("row 10, column 8")
    page.get_by_role("button", name="Paste here").click()
    tokens = expected.tokens[1, 2].copy()
    tokens[10, 8] = tokens[12, 9]
    redrawn = page.locator(".close-up [data-kind=Reconstruction] img")
    expect(redrawn).to_have_attribute("src", image_url(coinrun_world.decode(tokens)))
    page.get_by_role("button", name="Undo").click()
    expect(redrawn).to_have_attribute("src", image_url(expected.reconstruction[1, 2]))
    assert not hub.sent


def test_picking_a_game_a_count_and_a_rate_gives_a_grid_and_a_playing_video(app, visit, hub):
    page = visit(app)
    choose(page, "reconstruct", "Sonic", 3, 30)
    hub.faults["sonic_frames.h5"] = "stall"
    page.locator("#reconstruct-run").click()
    expect(page.get_by_text("Downloading sonic").first).to_be_visible()
    choose(page, "reconstruct", "Racer", 3, 5)  # while it runs
    page.evaluate(WATCH_STALE)
    hub.go_on.set()
    expect(page.locator("#reconstruct-result .made-with")).to_contain_text(
        "sonic · 3 frames · 30 fps"
    )
    assert page.evaluate("seenUnmarked") is False
    expect(page.locator("#reconstruct-result .outdated")).to_be_visible()
    expect(page.locator("#reconstruct-fps").get_by_label("5", exact=True)).to_be_checked()
    expect(page.locator("#reconstruct-result .story")).to_contain_text(
        "4 clips of 3 frames at 30 fps"
    )
    expect(page.locator("#reconstruct-result .notes")).to_contain_text("never seen this game")
    expect(page.locator("#reconstruct-grids img")).to_have_count(4 * 12)
    numbers = [int(n) for n in page.locator("#reconstruct-grids figcaption").all_inner_texts()[:3]]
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
    expect(page.locator("#rollout-summary .outdated")).to_be_hidden()
    page.locator("#rollout-fps").get_by_label("10", exact=True).check()
    expect(page.locator("#rollout-summary .outdated")).to_be_visible()


def test_a_bad_script_is_shown_as_text_and_a_good_one_is_played(app, visit):
    page = visit(app, "?tab=rollout&frames=3")
    expect(page.locator("#rollout-summary .made-with")).to_contain_text("3 frames")
    page.get_by_label("Script").check()
    for script, where, words in (
        ("<b>${1+1}{{x}}</b>", "#rollout-message", "Unknown action '<b>${1+1}{{x}}</b>'"),
        ("left-jump*3", "#rollout-details tr:has-text('Played')", "left-jump"),
    ):
        page.locator("#rollout-script textarea").fill(script)
        page.locator("#rollout-run").click()
        expect(page.locator(where)).to_contain_text(words)
    expect(page.locator("#rollout-message .alert")).to_have_count(0)


def test_the_script_is_one_of_the_games_own_and_enter_runs_it(app, visit):
    page = visit(app, "?tab=rollout")
    page.get_by_label("Script").check()
    pick(page, "rollout-game", "Paddles")
    expect(script := page.locator("#rollout-script textarea")).to_have_value("up*8, down*8")
    script.press("Enter")
    expect(page.locator("#rollout-summary .made-with")).to_contain_text(
        "paddles · 16 frames · 15 fps · script"
    )
    page.get_by_label("Dreamed frame", exact=True).fill("12")
    expect(page.locator(".inside output")).to_have_text(
        re.compile("Frame 12, action down; dreamed reward")
    )
    kept, moved, drawn, _ = (
        float(share[:-1]) for share in page.locator(".inside b").all_inner_texts()
    )
    assert kept > 90 and drawn > 0 and 0 < moved < 5
    for link in page.locator(".inside a").all():
        assert "step(" in httpx.get(link.evaluate("link => link.href")).text


def test_a_link_gives_its_settings_and_result_and_so_does_a_reload(app, visit):
    page = visit(app, "?tab=rollout&game=crafter&frames=64&seed=0")
    settings = page.locator("#rollout-summary .made-with")
    expect(settings).to_contain_text("crafter · 64 frames · 10 fps · recorded actions · seed 0")
    for row in ("Real", "Dream"):  # a start where something happens
        pictures = page.locator(f".strip tr:has(th:text-is('{row}')) img")
        assert len(set(pictures.evaluate_all("all => all.map((image) => image.src)"))) > 5
    page.get_by_role("tab", name="Reconstruct").click()
    choose(page, "reconstruct", "Racer", 2, 5)
    page.click("#reconstruct-run")
    expect(page.locator("#reconstruct-result .made-with")).to_contain_text(
        "racer · 2 frames · 5 fps"
    )
    expect(page.locator("#reconstruct-result")).not_to_contain_text("changed", use_inner_text=True)
    shown = page.inner_text("#reconstruct-result")
    page.reload()
    expect(page.locator("#reconstruct-result")).to_have_text(shown, use_inner_text=True)
    expect(page.locator("#reconstruct-game input")).to_have_value("Racer")
    page.goto(f"{app.url}/?tab=reconstruct&game=<b>x")
    expect(page.locator("#reconstruct-message")).to_contain_text("Unknown game '<b>x'")


def test_the_slider_offers_only_lengths_that_run(app, visit):
    page = visit(app, "?tab=rollout&game=paddles&frames=200&fps=3")
    expect(page.locator("#rollout-frames input[type=range]")).to_have_attribute("max", "51")
    expect(page.locator("#rollout-summary .made-with")).to_contain_text("51 frames")


def test_an_upload_stays_on_every_tab_and_after_a_reload(app, visit, tmp_path):
    page = visit(app)
    page.get_by_role("button", name="Your own video").click()
    (tmp_path / "notes.mp4").write_text("no video")
    page.locator("#reconstruct-upload input[type=file]").set_input_files(tmp_path / "notes.mp4")
    expect(page.locator("#reconstruct-message")).to_contain_text("notes.mp4 is text")
    page.locator("#reconstruct-upload").get_by_label("Clear").click()
    expect(page.locator("#reconstruct-game input")).to_have_value("CoinRun")
    screen = write_video(tmp_path / "my screen.mp4", in_window(scrolling(80, 144, 192)), fps=24)
    page.locator("#reconstruct-upload input[type=file]").set_input_files(screen)
    expect(page.locator("#reconstruct-game input")).to_have_value("Your video")
    page.locator("#reconstruct-game input").focus()
    for tab in ("reconstruct", "rollout"):
        page.get_by_role("tab", name=tab).click()
        page.locator(f"#{tab}-fps").get_by_label("8", exact=True).check()
        page.locator(f"#{tab}-run").click()
        expect(page.locator(".made-with:visible")).to_contain_text(
            re.compile("my screen.mp4.* 8 fps")
        )
        expect(page.locator(".notes:visible")).to_contain_text("Kept the crop")
    page.reload()
    expect(page.locator(".made-with:visible")).to_contain_text("my screen.mp4")
    page.get_by_role("tab", name="Your game").click()
    expect(page.locator("#make-preview img")).to_have_count(3)


@pytest.mark.parametrize(("scheme", "width"), [("light", 390), ("dark", 1280)])
def test_every_tab_is_accessible_and_nothing_sticks_out(app, visit, scheme, width):
    page = visit(app, width=width, scheme=scheme)
    ready = {
        "Reconstruct": ".close-up img",
        "Rollout": "#rollout-video video",
        "Play": "#play-start:enabled",
        "Your game": "#make-train",
    }
    for tab, part in ready.items():
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(part).first).to_be_in_viewport(ratio=0.5 if tab != "Rollout" else 0.1)
        page.wait_for_function(SETTLED)
        found = Axe().run(page).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert not [
            node["failureSummary"] + node["html"] for each in serious for node in each["nodes"]
        ]
        parts = page.locator(
            ":is(.figures, .story, .panel, .close-up, video, .play, .block):visible"
        )
        assert (
            parts.evaluate_all(
                "all => Math.max(...all.map((e) => e.getBoundingClientRect().right))"
            )
            <= width
        )
    ink = page.locator("#rollout-details svg text").first.evaluate(
        "text => getComputedStyle(text).fill"
    )
    assert (int(ink.removeprefix("rgb(").split(",")[0]) > 128) == (scheme == "dark")


def test_every_api_example_runs_as_it_is_copied(app, visit):
    page = visit(app)
    page.get_by_text("Use via API").click()
    expect(page.get_by_text("A name from /games.").first).to_be_visible()
    snippets = page.locator("code:has-text('client.predict('):visible").all_inner_texts()
    assert len(snippets) == 6
    for snippet in snippets:
        exec(snippet.replace("seconds=30", "seconds=5"), names := {})
        assert names["result"]
    page.locator("li.snippet", has_text="cURL").click()
    expect(commands := page.locator("code:has-text('read EVENT_ID'):visible")).to_have_count(6)
    for command in commands.all_inner_texts() if shutil.which("curl") else ():
        words = ["bash", "-c", command.replace('"seconds": 30', '"seconds": 5')]
        said = subprocess.run(words, capture_output=True, text=True, timeout=300).stdout
        assert "event: complete" in said, command


def test_a_server_shows_its_owners_games_footage_and_worlds(visit, video, tmp_path):
    (tmp_path / "games").mkdir()
    write_tinyworlds(tmp_path / "games" / "space_race_frames.h5", np.stack(list(scrolling(400))))
    random_world().save(tmp_path / "My World")
    command = "cli.py", "serve", "--world", tmp_path / "My World", "--footage", video
    with running_app(tmp_path, command=command, WORLDLET_DATA_REPO=tmp_path / "games") as app:
        page = visit(app)
        choose(page, "reconstruct", "Space Race", 2, 60)
        page.locator("#reconstruct-run").click()
        expect(page.locator("#reconstruct-result .story")).to_contain_text("of space_race")
        page.goto(f"{app.url}/?tab=reconstruct&game=scroll&world=my_world")
        expect(page.locator("#reconstruct-result .made-with")).to_contain_text(
            re.compile("scroll.*my_world")
        )
        page.goto(f"{app.url}/?tab=rollout&game=scroll&world=my_world&frames=2")
        expect(page.locator(".inside li").last).to_contain_text("chance")
        expect(page.get_by_role("img", name="Flow")).to_be_visible()
        page.goto(f"{app.url}/?tab=play&world=my_world")
        expect(page.locator("#play-where")).to_contain_text("in your browser")
    page.click("#play-start")  # the server has gone
    page.wait_for_function("document.querySelector('#screen').dataset.frame > 0")


def test_a_private_spaces_token_is_not_handed_to_the_hubs_address_bar(browser):
    """Both hosts are answered here, by the browser's own routing."""
    script, page = (ROOT / "ui/static/page.js").read_text("utf-8"), browser.new_page()
    hub = (
        "<script>onmessage = (event) => (window.posted = event.data.queryString)</script>"
        '<iframe src="https://me.hf.space/?__sign=SECRET&tab=play&world=racer"></iframe>'
    )
    space = f"<script>{script}; worldlet.showTab()</script>"
    page.route(
        "**/*",
        lambda route: route.fulfill(
            content_type="text/html", body=space if "hf.space" in route.request.url else hub
        ),
    )
    page.goto("https://huggingface.co/")
    assert page.wait_for_function("window.posted").json_value() == "tab=play&world=racer"
    assert "__sign=SECRET" in page.frames[1].evaluate("location.search")
    page.close()
