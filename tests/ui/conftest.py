import os

import pytest
from playwright.sync_api import expect

from tests.rigs.app import running_app
from tests.rigs.browser import chromium


@pytest.fixture(scope="package")
def app(tmp_path_factory, published):
    folder = tmp_path_factory.mktemp("app")
    settings = {"WORLDLET_MAX_UPLOAD_MB": 5, "WORLDLET_SEATS": 2}
    with running_app(folder, WORLDLET_CACHE=folder / "cache", **settings) as running:
        yield running


@pytest.fixture(scope="package")
def client(app):
    client = app.client()
    yield client
    client.close()


@pytest.fixture(scope="package")
def browser():
    with chromium() as found:
        if not found and not os.environ.get("CI"):
            pytest.skip("needs Chromium: python -m playwright install chromium")
        yield found


@pytest.fixture
def visit(browser):
    """Opens the page. Afterwards, no script may have failed and no other host been asked."""
    pages, trouble = [], []

    def open_page(app, width=1280, scheme="light", **more):
        size = {"width": width, "height": 900}
        page = browser.new_page(viewport=size, color_scheme=scheme, **more)
        page.set_default_timeout(90_000)
        page.on("pageerror", trouble.append)
        page.route(
            lambda url: not url.startswith(app.url),
            lambda route: (trouble.append(route.request.url), route.abort()),
        )
        page.goto(app.url)
        expect(page.locator("#reconstruct-result img").first).to_be_visible()
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble
