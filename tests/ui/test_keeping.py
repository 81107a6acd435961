"""What a visitor typed, chose or made outlives a reload, another game, and a restart."""

import re
import zipfile
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.rigs.app import running_app
from tests.rigs.browser import open_play, pick
from tests.rigs.footage import scrolling, write_video


def test_a_script_a_rate_and_a_length_outlive_a_reload_and_another_game(app, visit):
    page = visit(app, "?tab=rollout")
    script, frames = (page.locator(f"#rollout-{part}") for part in ("script textarea", "frames"))
    page.get_by_label("Script").check()
    script.fill("")
    page.click("#rollout-run")
    expect(page.locator("#rollout-message")).to_contain_text("The script is empty")
    script.fill("left*2, rihgt*3")
    frames.locator("input[type=number]").fill("100")
    page.locator("#rollout-fps").get_by_label("7.5").check()
    pick(page, "rollout-game", "Crafter")
    expect(page.locator("#rollout-fps").get_by_label("10", exact=True)).to_be_checked()
    page.locator("#rollout-fps").get_by_label("3.33").check()
    expect(frames.locator("input[type=number]")).to_have_value("85")
    page.locator("#rollout-fps").get_by_label("5", exact=True).check()
    pick(page, "rollout-game", "Paddles")
    expect(frames.locator("input[type=number]")).to_have_value("85")
    page.locator("#rollout-fps").get_by_label("7.5").check()
    expect(frames.locator("input[type=number]")).to_have_value("100")
    page.get_by_role("tab", name="Your game").click()
    expect(page).to_have_url(re.compile("tab=make"))

    page.reload()
    expect(page.locator("#make-train")).to_be_visible()
    page.get_by_role("tab", name="Rollout").click()
    expect(page.locator("#rollout-summary .outdated")).to_be_visible()
    expect(page).to_have_url(re.compile("game=paddles&frames=100&fps=7.*rihgt"))
    page.reload()
    expect(page.locator("#rollout-message")).to_contain_text("Unknown action")
    expect(script).to_have_value("left*2, rihgt*3")


def test_the_temperature_and_the_autopilot_outlive_a_reload(app, visit):
    open_play(page := visit(None), app.url)
    page.check("#play-autopilot")
    page.fill("#play-temperature", "0.75")
    open_play(page, app.url, "crafter")
    assert page.input_value("#play-temperature") != "0.75"
    open_play(page, app.url)
    assert page.is_checked("#play-autopilot") and page.input_value("#play-temperature") == "0.75"


def test_a_links_slow_result_never_replaces_a_newer_one(app, client, visit):
    page = visit(app, "?tab=rollout&game=freedoom&frames=200")
    expect(page.get_by_text("Dreaming").first).to_be_visible()
    pick(page, "rollout-game", "Paddles")
    page.fill("#rollout-frames input[type=number]", "2")
    page.click("#rollout-run")
    expect(made_with := page.locator("#rollout-summary .made-with")).to_contain_text("paddles")
    client.predict("freedoom", 128, api_name="/rollout")  # it waits for the link's turn to end
    page.wait_for_timeout(1000)
    assert "paddles" in made_with.inner_text() and not page.locator(".alert").count()


def test_a_restart_in_the_middle_of_a_training_loses_nothing(visit, tmp_path):
    video = write_video(tmp_path / "mine.mp4", scrolling(300, 96, 128), fps=15)
    rows = (f"{frame},{('left', 'right')[frame // 5 % 2]}" for frame in range(300))
    (keys := tmp_path / "keys.csv").write_text("\n".join(["frame,action", *rows]))
    typed = {"left": "8", "end": "19", "seconds": "600"}
    settings = {"WORLDLET_CACHE": tmp_path / "cache"}
    with running_app(tmp_path, **settings) as app:
        page = visit(app, "?tab=make")
        page.locator("#make-upload input[type=file]").set_input_files(video)
        expect(page.locator("#make-preview img")).to_have_count(3)
        for name, value in typed.items():
            page.fill(f"#make-{name} input[type=number]", value)
        page.get_by_text("Add the keys that you pressed").click()
        page.locator("#make-keys input[type=file]").set_input_files(keys)
        expect(page.locator("#make-keys").get_by_label("Clear")).to_be_visible()
        page.click("#make-train")
        expect(page.locator("#make-progress svg")).to_contain_text("thumbnail")

    with running_app(tmp_path, port=urlsplit(app.url).port, **settings):
        expect(result := page.locator("#make-result")).to_contain_text("server was restarted")
        page.reload()
        expect(result).to_contain_text(re.compile("of mine.mp4.*your recorded keys.*restarted"))
        assert int(re.search(r"(\d+) for the tokenizer", result.inner_text())[1]) > 5
        expect(page.locator("#make-preview img")).to_have_count(3)
        expect(page.locator("#make-keys")).to_be_visible()
        expect(page.locator("#make-keys")).to_contain_text("keys")
        for name, value in typed.items():
            expect(page.locator(f"#make-{name} input[type=number]")).to_have_value(value)
        with page.expect_download() as download:
            page.click("#make-download")
        assert {"README.md", "scores.json"} < set(zipfile.ZipFile(download.value.path()).namelist())
