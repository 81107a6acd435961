"""What a visitor can see and reach: on a phone, sideways, on a laptop, and in full screen."""

import re

import pytest
from playwright.sync_api import expect

from tests.rigs.browser import file_server, open_play, pick
from workflows import site

SIZES = [(360, 640), (390, 664), (844, 390), (1280, 800)]
# What lies outside the window, is covered by something else, or has its text cut.
AMISS = """() => [...document.querySelectorAll(".play *")]
    .filter((part) => part.matches("button, input, canvas, figcaption, .readout"))
    .filter((part) => {
        const { left, top, right, bottom, width, height } = part.getBoundingClientRect();
        if (!width) return false;
        const outside = left < -1 || top < -1 || right > innerWidth + 1 || bottom > innerHeight + 1;
        const hit = document.elementFromPoint(left + width / 2, top + height / 2);
        const small = Math.min(width, height) < { CANVAS: 150, BUTTON: 36 }[part.tagName];
        return outside || small || !part.contains(hit) || part.scrollWidth > part.clientWidth + 1;
    })
    .map((part) => part.outerHTML)"""


def check_every_size(page):
    page.evaluate("document.querySelector('#play-score').append('-10.25: 18.5 won, 28.75 lost')")
    for width, height in SIZES:
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("document.querySelector('.play').scrollIntoView()")
        assert not page.evaluate(AMISS), (width, height)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for fullscreen in ("", "!"):
            page.click("#play-full")
            page.wait_for_function(f"{fullscreen}document.fullscreenElement")
            assert fullscreen or not page.evaluate(AMISS), (width, height, "full screen")


@pytest.mark.parametrize("world", ["paddles", "base"])
def test_every_control_and_both_screens_lie_within_the_window(app, visit, world):
    open_play(page := visit(None), app.url, world)
    expect(page.locator(".play canvas:visible")).to_have_count(2 if world == "paddles" else 1)
    check_every_size(page)


def test_so_they_do_in_an_exported_site(visit, tmp_path):
    site.export("racer", tmp_path)
    with file_server(tmp_path) as server:
        (page := visit(None)).goto(server.url)
        expect(page.locator("#play-start")).to_be_enabled()
    check_every_size(page)


def test_a_newcomer_on_a_phone_sees_dreams_moving_and_steers_one_with_a_tap(app, visit):
    page = visit(app, width=360, has_touch=True)
    expect(dreams := page.locator(".invitation img")).to_be_in_viewport(ratio=1)
    assert len({dreams.screenshot() for _ in range(4)}) > 1
    page.get_by_role("button", name="Play Racer").tap()
    expect(page.locator("#screen")).not_to_have_attribute("data-frame", "0")
    expect(page.locator("#play-world input")).to_have_value("Racer")
    assert not page.evaluate(AMISS)
    assert not re.search(r"(?i)\bformat|--\w", page.locator(".main").first.text_content())


def test_a_message_and_a_readout_appear_where_the_visitor_looks(app, visit):
    page = visit(app, "?tab=reconstruct&game=upload", width=390)
    expect(page.get_by_text("There is no video of yours")).to_be_in_viewport(ratio=0.95)
    page.locator("#reconstruct-grids .frame").last.click()
    expect(readout := page.locator(".token")).to_contain_text("digits")
    expect(readout).to_be_in_viewport(ratio=0.95)
    assert page.get_by_role("button", name="Copy token").bounding_box()["height"] >= 44


def test_the_keyboard_shows_its_focus_and_a_list_opens_again_after_escape(app, visit):
    page = visit(app)
    page.locator("#reconstruct-game input").click()
    page.keyboard.press("Escape")
    pick(page, "reconstruct-game", "Racer")
    page.keyboard.press("Tab")
    (slider := page.locator("#reconstruct-frames input[type=range]")).focus()
    expect(slider).to_have_css("outline-style", "solid")
