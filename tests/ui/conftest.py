import os
import re

import pytest
from playwright.sync_api import expect

from tests.rigs.app import running_app
from tests.rigs.browser import chromium


@pytest.fixture(scope="session")
def app(tmp_path_factory, published):
    folder = tmp_path_factory.mktemp("app")
    settings = {"WORLDLET_MAX_UPLOAD_MB": 5, "WORLDLET_SEATS": 2}
    with running_app(folder, **settings) as running:
        yield running


@pytest.fixture(scope="session")
def client(app):
    client = app.client()
    yield client
    client.close()


@pytest.fixture(scope="session")
def browser():
    with chromium() as found:
        if not found and not os.environ.get("CI"):
            pytest.skip("needs Chromium: python -m playwright install chromium")
        yield found


@pytest.fixture
def visit(browser):
    """Opens the page. Afterwards, no script may have failed and no other host been asked."""
    pages, trouble = [], []

    def note_other_hosts(request):
        if not request.url.startswith(("http://127.0.0.1:", "http://localhost:", "blob:", "data:")):
            trouble.append(request.url)

    def open_page(app, address="", width=1280, scheme="light", **more):
        size = {"width": width, "height": 900 if width > 700 else 750}
        page = browser.new_page(viewport=size, color_scheme=scheme, **more)
        page.set_default_timeout(90_000)
        page.on("pageerror", trouble.append)
        page.on("request", note_other_hosts)
        pages.append(page)
        if app:
            page.goto(f"{app.url}/{address}")
            expect(page).to_have_url(re.compile("tab="))
            expect(page.get_by_role("tab", name="Play")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble
