"""The Play tab in Chromium, and its routes without one."""

import io
import os
import re

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from datasets import open_footage
from datasets.catalog import BUILT_IN
from models import World
from tests.rigs.app import eventually, running_app
from tests.rigs.browser import open_play, pick
from tests.rigs.firefox import FIREFOX, firefox
from tests.rigs.player import Player, Refused

# The mean row of the cyan pixels at the left of a canvas.
PADDLE = """(id) => {
    const { data } = document.getElementById(id).getContext("2d").getImageData(0, 0, 8, 64);
    const rows = [];
    for (let n = 0; n < 512; n++) if (data[4 * n + 1] > 150 && data[4 * n] < 130) rows.push(n >> 3);
    return rows.reduce((sum, row) => sum + row, 0) / rows.length;
}"""
GAMEPAD = """() => {
    window.pad = { buttons: { 9: { pressed: true } }, axes: [0, 1] };
    navigator.getGamepads = () => [pad];
    dispatchEvent(new Event("gamepadconnected"));
}"""
SLOW_DEVICE = "const now = performance.now.bind(performance); performance.now = () => 100 * now()"
FAST_DEVICE = "const now = performance.now.bind(performance); performance.now = () => now() / 10;"
PIXELS = (
    """[...document.querySelector("#screen").getContext("2d").getImageData(0, 0, 64, 64).data]"""
)
KEEP_PICTURES = """window.pictures = [];
    addEventListener("frame", ({ target }) => pictures.push(target.toDataURL()), true);"""
SAVE = """new Promise((done) => {
    URL.createObjectURL = (clip) => void clip.bytes().then((all) => done(`${all}`));
    HTMLAnchorElement.prototype.click = () => {};
    for (const id of ["pause", "save"]) document.querySelector(`#play-${id}`).click();
})"""
SLOW_TO_START = """
    const now = performance.now.bind(performance), post = Worker.prototype.postMessage;
    let steps = 0;
    Worker.prototype.postMessage = function (message) {
        steps += message.order === "step";
        post.call(this, message);
    };
    performance.now = () => now() + 70 * Math.min(steps, 10);
"""
HIDE = """() => {
    Object.defineProperty(document, "hidden", { value: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def wait_for_frames(page, more):
    shown = int(page.get_attribute("#screen", "data-frame"))
    page.wait_for_function(f"document.querySelector('#screen').dataset.frame > {shown + more}")


def wait_for_paddles(page, condition):
    for canvas in ("screen", "real-screen"):
        page.wait_for_function(f"({PADDLE})('{canvas}') {condition}")


def test_holding_a_key_moves_the_dreamed_paddle_and_not_the_page(app, visit):
    page, asked = visit(app), []
    page.set_viewport_size({"width": 1280, "height": 500})
    page.get_by_role("tab", name="Play").click()
    expect(page.locator("#play-where")).to_contain_text("in your browser")
    expect(page.locator("#play-legend")).to_have_text("↑up↓down")
    page.click("#play-start")
    page.context.on("request", lambda request: asked.append(request.url))
    scrolled = page.evaluate("scrollY")
    for key, condition in (("ArrowUp", "< 14"), ("ArrowDown", "> 49")):
        page.keyboard.down(key)
        wait_for_paddles(page, condition)
        page.keyboard.up(key)
    assert page.evaluate("scrollY") == scrolled
    expect(page.locator("#play-rate")).to_contain_text("of 15 frames a second")
    page.keyboard.down("Backspace")
    wait_for_paddles(page, "< 14")
    page.keyboard.up("Backspace")
    wait_for_frames(page, 20)
    page.click("#play-pause")
    with page.expect_download() as download:
        page.click("#play-save")
    with av.open(download.value.path()) as video:
        frames = list(video.decode())
    assert len(frames) >= 10 and frames[0].width == 768
    assert not [url for url in asked if not url.startswith("blob:")]


def test_a_finger_on_a_button_moves_it_too(app, visit):
    open_play(page := visit(None, width=390, has_touch=True), app.url)
    touch = page.context.new_cdp_session(page)
    for key, condition in (("ArrowDown", "> 49"), ("ArrowUp", "< 14")):
        button = page.locator(f".pad [data-key={key}]")
        button.scroll_into_view_if_needed()
        box = button.bounding_box()
        finger = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [finger]})
        wait_for_paddles(page, condition)
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_autopilot_plays_and_a_new_start_keeps_it(app, visit):
    (page := visit(None)).add_init_script(SLOW_DEVICE)
    open_play(page, app.url, "racer")
    expect(page.locator("#play-where")).to_contain_text("server's CPU")
    page.check("#play-autopilot")
    page.click("#play-start")
    with page.expect_response("**/play/open"):
        page.click("#play-restart")
    for action in ("left", "right"):
        page.wait_for_function(
            f"document.querySelector('#play-action').innerText.includes('{action}')"
        )
    pick(page, "play-world", "Crafter")
    expect(page.locator("#play-legend")).to_contain_text("Space")
    expect(page.locator("#play-autopilot")).to_be_hidden()
    open_play(page, app.url, "base")
    expect(page.locator("#play-where")).to_contain_text(re.compile("server's CPU.*pasted"))


def test_a_gamepad_starts_and_steers_and_the_autopilot_plays_in_the_browser(app, visit):
    open_play(page := visit(None), app.url)
    page.evaluate(GAMEPAD)
    wait_for_paddles(page, "> 49")
    page.evaluate("pad.axes[1] = 0")
    page.check("#play-autopilot")
    page.wait_for_function("document.querySelector('#play-action').innerText.includes('up')")
    expect(page.locator("#play-score")).to_contain_text("dreamed reward")


def test_a_cut_download_can_be_tried_again_and_a_wrong_link_offers_the_others(app, visit):
    page = visit(None)
    page.route("**/player/player.js", lambda route: route.abort(), times=1)
    page.route("**/step.onnx", lambda route: route.fulfill(body=b"half"), times=1)
    page.goto(f"{app.url}/?tab=play&world=paddles")
    for cause in ("player's download failed", "The download failed"):
        expect(page.locator("#play-message")).to_contain_text(cause)
        page.click("#play-retry")
    expect(page.locator("#play-start")).to_be_enabled()
    for world, cause in (
        ("<i>x", "Unknown world '<i>x'"),
        (f"made-{'0' * 32}", "That world is gone"),
    ):
        page.goto(f"{app.url}/?tab=play&world={world}")
        expect(page.locator("#play-message")).to_contain_text(cause)
    pick(page, "play-world", "Paddles")
    expect(page.locator("#play-start")).to_be_enabled()
    page.route("**/play/find", lambda route: route.abort())
    pick(page, "play-world", "Racer")
    expect(page.locator("#play-message")).to_contain_text("cannot be reached")
    assert not page.locator(".pad button, #real-screen:visible").count()
    assert not any(page.evaluate(PIXELS))


@pytest.mark.parametrize("lack", ["DecompressionStream", "Worker", "memory"])
def test_a_browser_that_cannot_run_the_runtime_gets_the_servers_game(app, visit, lack):
    (page := visit(None)).add_init_script(f"delete window.{lack}")
    if lack == "memory":
        refusal = "WebAssembly.Memory = function () { throw new RangeError('Out of memory') };"
        page.context.route(
            "**/worker.js",
            lambda r: r.fulfill(response=(got := r.fetch()), body=refusal + got.text()),
        )
    open_play(page, app.url)
    expect(page.locator("#play-where")).to_contain_text("server's CPU, as this browser cannot")
    page.click("#play-start")
    expect(page.locator("#screen")).not_to_have_attribute("data-frame", "0")


def test_a_finished_game_stays_until_start_and_can_be_rewound_and_saved(app, visit):
    (page := visit(None, width=390, has_touch=True)).add_init_script(KEEP_PICTURES)
    open_play(page, app.url, "bricks")
    player, message, left = map(page.locator, (".play", "#play-message", "[data-key=ArrowLeft]"))

    def lose():
        page.keyboard.down("ArrowLeft")
        expect(message).to_contain_text("Game over")
        page.keyboard.up("ArrowLeft")

    place = left.bounding_box()
    left.tap()
    lose()
    *_, before, last = pictures = page.evaluate("pictures")
    assert before == last  # the untrained picture of the end is not shown
    expect(page.locator("#play-score")).to_contain_text(re.compile(r"\d won, \d lost"))
    left.tap(), page.tap("#screen")
    with page.expect_download():
        page.click("#play-save")
    expect(message).to_contain_text("Game over")
    assert page.evaluate("pictures") == pictures and left.bounding_box() == place

    page.keyboard.down("Backspace")
    page.wait_for_function(f"pictures.length > {len(pictures) + 5}")
    page.keyboard.up("Backspace")
    assert page.evaluate("pictures")[len(pictures) :][:5] == pictures[-2:-7:-1]
    lose()
    page.click("#play-restart")
    expect(player).to_have_attribute("data-state", "ready")
    expect(message).not_to_contain_text("Game over")


@pytest.mark.parametrize("game", [n for n in BUILT_IN if World.from_pretrained(n).exportable])
def test_every_default_world_that_exports_steps_in_the_browser_itself(app, visit, game):
    (page := visit(None)).add_init_script(FAST_DEVICE + KEEP_PICTURES)
    open_play(page, app.url, game)
    expect(page.locator("#play-where")).to_contain_text("in your browser")
    page.context.set_offline(True)
    page.click("#play-start")
    page.keyboard.down("ArrowRight")
    page.wait_for_function("new Set(pictures).size > 3")


@pytest.mark.parametrize("game", ["crafter", "freedoom", "zelda"])
def test_the_others_and_a_game_from_the_hub_step_on_the_server(app, visit, game):
    (page := visit(None)).add_init_script(KEEP_PICTURES)
    open_play(page, app.url, game)
    expect(page.locator("#play-where")).to_contain_text("server's CPU")
    page.click("#play-start")
    for way in ("Right", "Left", "Up"):  # a wall may stand on one side
        page.keyboard.down(f"Arrow{way}")
        page.wait_for_function(f"pictures.length > {page.evaluate('pictures.length') + 4}")
        page.keyboard.up(f"Arrow{way}")
    page.wait_for_function("new Set(pictures).size > 1")


def test_a_game_from_the_hub_starts_from_its_own_frames_in_the_browser(tmp_path, published, visit):
    World.from_pretrained("base-2").save(tmp_path / "worlds" / "base")
    (page := visit(None)).add_init_script(FAST_DEVICE + KEEP_PICTURES)
    with running_app(tmp_path, WORLDLET_MODEL_REPO=tmp_path / "worlds") as app:
        open_play(page, app.url, "pole_position")
    expect(page.locator("#play-where")).to_contain_text("in your browser")
    shown = np.reshape(page.evaluate(PIXELS), (64, 64, 4))[..., :3]
    assert (open_footage(published["pole_position"])[-540:] == shown).all(axis=(1, 2, 3)).any()
    page.click("#play-start")
    page.keyboard.down("ArrowRight")
    page.wait_for_function("new Set(pictures).size > 3")


@pytest.mark.skipif(not (FIREFOX or os.environ.get("CI")), reason="needs Firefox")
def test_the_player_plays_in_firefox_and_its_clip_has_a_length(app, tmp_path):
    with firefox(tmp_path / "profile") as page:
        page.goto(f"{app.url}/?tab=play&world=paddles")
        page.evaluate(FAST_DEVICE)
        eventually(lambda: page.evaluate("!!document.querySelector('#play-start:enabled')"))
        assert "in your browser" in page.evaluate("document.querySelector('#play-where').innerText")
        page.evaluate("delete performance.now; document.querySelector('#play-start').click()")
        page.hold("\ue013")  # the up arrow
        eventually(lambda: page.evaluate(f"({PADDLE})('screen') < 14"))
        eventually(lambda: page.evaluate("document.querySelector('#screen').dataset.frame > 20"))
        clip = bytes(map(int, page.evaluate(SAVE).split(",")))
    with av.open(io.BytesIO(clip)) as video:
        assert video.duration > av.time_base and next(video.decode()).width == 768


def test_a_page_that_waits_for_a_seat_starts_when_one_is_free(app, visit):
    open_play(page := visit(None), app.url, "base")
    with Player(app.url, "paddles").stream() as one, Player(app.url, "paddles").stream() as other:
        assert "picture" in next(one) and "picture" in next(other)
        page.click("#play-start")
        expect(page.locator("#play-message")).to_contain_text("Every seat is taken")
    expect(page.locator("#screen")).not_to_have_attribute("data-frame", "0")
    expect(page.locator("#play-message")).to_be_empty()


def test_a_device_that_is_too_slow_plays_on_the_server(app, visit):
    page = visit(None)
    page.add_init_script(SLOW_DEVICE)
    open_play(page, app.url, "bricks")
    expect(page.locator("#play-where")).to_contain_text("server's CPU, as this device is too slow")
    page.evaluate("delete performance.now")
    page.click("#play-start")
    page.keyboard.down("ArrowLeft")
    expect(page.locator("#play-score")).to_contain_text("dreamed reward")
    expect(page.locator("#play-message")).to_contain_text("Game over")


def test_a_device_whose_first_steps_are_slow_still_plays_here(app, visit):
    page = visit(None)
    page.add_init_script(SLOW_TO_START)
    open_play(page, app.url, "bricks")
    expect(page.locator("#play-where")).to_contain_text("in your browser")


@pytest.mark.parametrize("leaving", ["closed", "hidden", "another tab"])
def test_one_player_too_many_is_told_to_wait_until_a_page_goes(app, visit, leaving):
    page, sitting, waiting = visit(None), Player(app.url, "paddles"), Player(app.url, "paddles")
    open_play(page, app.url, "base")
    page.click("#play-start")
    expect(page.locator("#play-rate")).to_contain_text("frames a second")
    with sitting.stream() as events:
        next(events)
        assert "Every seat is taken" in waiting.first_event()["stopped"]
        if leaving == "closed":
            page.close()
        elif leaving == "hidden":
            page.evaluate(HIDE)
        else:
            page.get_by_role("tab", name="Rollout").click()
        for _ in range(100):
            assert "picture" in next(events)
            if "picture" in waiting.first_event():
                return
            if not page.is_closed():
                page.wait_for_timeout(100)
    pytest.fail("the seat was never freed")


def test_keys_win_no_extra_frames_in_a_slow_world(app):
    player, dues = Player(app.url, "crafter"), []
    with player.stream() as events:
        for number in range(30):
            player.hold(["ArrowLeft", "ArrowRight"][number % 2])
            dues.append(next(events)["due"])
    assert dues[-1] - dues[0] >= 100 * (len(dues) - 2) - 1


def test_a_stream_that_hears_nothing_ends_by_itself(app):
    with Player(app.url, "paddles").stream(silent=True) as events:
        assert "heard nothing" in list(events)[-1]["stopped"]


@pytest.mark.parametrize("choice", ["coinrun", "freedoom", "base", "pole_position"])
def test_every_kind_of_world_can_be_played(app, choice):
    player = Player(app.url, choice)
    player.hold("ArrowRight", temperature=0.2)
    assert player.first_event()["action"] == "right"
    with av.open(io.BytesIO(player.ask(f"{player.ticket}/clip"))) as video:
        assert np.ptp(next(video.decode()).to_ndarray()) > 50


def test_bad_requests_are_named_and_the_game_goes_on(app):
    player = Player(app.url, "coinrun")
    keys = f"{player.ticket}/keys"
    for path, body, cause in [
        (keys, {"order": 1, "keys": ["F13"]}, "Unknown key 'F13'.*ArrowLeft"),
        (keys, {"order": 1, "keys": [["x"]]}, "Unknown key"),
        (keys, {"order": 1, "keys": "ArrowUp"}, "must be a list"),
        (keys, {"order": 1, "keys": [], "temperature": 9}, "temperature.*9"),
        (keys, {"order": 1, "keys": [], "autopilot": True}, "bricks, paddles, racer"),
        (keys, b"[1", "JSON object"),
        (keys, b" " * 5000, "at most 4096"),
        (f"{'0' * 32}/keys", {"order": 1, "keys": []}, "has ended"),
        (f"{'0' * 32}/clip", None, "has ended"),
        ("open", {"choice": "assets/worlds/base"}, "Unknown world"),
        ("open", {"choice": f"made-{'0' * 32}"}, "deleted after 60 minutes"),
        ("open", {"choice": "racer", "seed": -1}, "seed"),
    ]:
        with pytest.raises(Refused, match=cause):
            player.ask(path, body)
    player.ask(keys, {"order": 5, "keys": ["ArrowLeft"]})
    player.ask(keys, {"order": 4, "keys": ["ArrowRight"]})  # sent earlier, and overtaken
    assert player.first_event()["action"] == "left"
