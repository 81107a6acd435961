"""Chromium, and the few steps that every use of the Play tab begins with."""

import contextlib
import functools
import shutil
from http.server import SimpleHTTPRequestHandler

from playwright.sync_api import expect, sync_playwright

from tests.rigs.loopback import Loopback

expect.set_options(timeout=90_000)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextlib.contextmanager
def chromium():
    """Gives None if there is none."""
    with sync_playwright() as playwright:
        path = chromium_path(playwright.chromium)
        yield path and playwright.chromium.launch(executable_path=path, args=QUIET)


def chromium_path(kind):
    names = "chromium", "chromium-browser", "google-chrome", kind.executable_path
    return next(filter(None, map(shutil.which, names)), None)


def pick(page, box, label):
    page.locator(f"#{box} input").click()
    page.get_by_role("option", name=label).click()


def open_play(page, url, world="paddles"):
    page.goto(f"{url}/?tab=play&world={world}")
    expect(page.locator("#play-start")).to_be_enabled()


@contextlib.contextmanager
def file_server(folder):
    """As `python -m http.server` is."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    server = Loopback(functools.partial(Quiet, directory=folder))
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
