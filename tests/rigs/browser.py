"""Chromium, and the few steps that every use of the Play tab begins with."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextlib.contextmanager
def chromium():
    """Gives None if there is none."""
    with sync_playwright() as playwright:
        names = (
            "chromium",
            "chromium-browser",
            "google-chrome",
            playwright.chromium.executable_path,
        )
        path = next(filter(None, map(shutil.which, names)), None)
        yield path and playwright.chromium.launch(executable_path=path, args=QUIET)


def open_play(page, url, label="Paddles"):
    if url:
        page.goto(url)
    page.get_by_role("tab", name="Play").click()
    expect(page.locator("#play-start")).to_be_enabled()
    if label != "Paddles":
        page.locator("#play-world input").click()
        with page.expect_response("**/play/open", timeout=90_000):
            page.get_by_role("option", name=label).click()
        expect(page.locator("#play-start")).to_be_enabled()
