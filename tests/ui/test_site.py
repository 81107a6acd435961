"""An exported site, from a plain file server."""

import base64
import dataclasses
import json

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from datasets.simulators import SIMULATORS
from models import World
from models.agent import Agent
from models.autopilot import agent_files
from models.export import state_names
from tests.rigs.browser import file_server
from tests.rigs.footage import scrolling, write_video
from tests.rigs.hub import WRITE_TOKEN
from tests.rigs.worlds import random_world, released_folder
from training.init import seeded_world
from utils.frames import psnr
from utils.pixels import to_bytes, to_floats
from workflows import site

STEPS = """async ([actions, noise]) => {
    const { LocalGame } = await import("/player/local.js");
    const game = await LocalGame.load(new URL("/", location.href), () => {});
    const all = new Float32Array(await (await fetch(noise)).arrayBuffer());
    const [size, pictures] = [all.length / actions.length, []];
    await game.ask("begin", { number: 0 });
    for (const [n, action] of actions.entries()) {
        const part = all.slice(n * size, (n + 1) * size);
        const { picture } = await game.ask("step", { action, noise: part });
        pictures.push(btoa(String.fromCharCode(...picture)));
    }
    return pictures;
}"""


@pytest.mark.parametrize("name", ["new", "paddles", "painter"])
def test_the_browser_gives_the_frames_that_torch_gives(visit, tmp_path, name):
    world = random_world() if name == "new" else World.from_pretrained(released_folder(name, 2))
    files = site.world_files(world, name)
    facts, rng = json.loads(files["world.json"]), np.random.default_rng(0)
    noise = (0.3 * rng.gumbel(size=(64, *facts["noise"]))).astype(np.float32)
    actions = rng.integers(3, size=64).tolist()
    site.write_files(tmp_path, files | site.player_files() | {"noise.bin": noise.tobytes()})
    with file_server(tmp_path) as server:
        (page := visit(None)).goto(f"{server.url}/player/")
        pictures = page.evaluate(STEPS, [actions, "/noise.bin"])

    def tensor(part):
        data = bytearray(files["starts.bin"][part["from"] : part["to"]])
        return torch.from_numpy(np.frombuffer(data, part["type"]).reshape(part["shape"]))

    blank, stored = world.start(world.starts[0]).state, facts["starts"][0]["tensors"]
    state = type(blank)(*(tensor(stored[key]) for key in state_names(blank)))
    for action, each, picture in zip(actions, torch.from_numpy(noise), pictures, strict=True):
        with torch.no_grad():
            state, frame, _, _ = world.networks.step(state, torch.tensor([action]), each)
        expected = to_bytes(frame).numpy().ravel().astype(int)
        shown = np.frombuffer(base64.b64decode(picture), np.uint8)
        assert np.abs(shown - expected).max() <= 1
        if name == "new":  # its state is its pictures, so one shade rounded otherwise would stay
            state.frames_NT3HW[0, -1] = to_floats(shown.reshape(world.starts.shape[2:]))


REAL_STEPS = """async ([name, state, court, actions]) => {
    const game = await import(`/player/${name}.js`);
    return actions.map((action) => {
        state = game.step(state, action);
        return btoa(String.fromCharCode(...game.draw(state, new Uint8Array(court))));
    });
}"""


@pytest.mark.parametrize("name", ["paddles", "bricks"])
def test_the_browsers_real_game_is_the_simulator_to_the_pixel(visit, tmp_path, name):
    game, rng = SIMULATORS[name].make(0), np.random.default_rng(0)
    game.reset()
    state, actions, steps = game.state, [], []
    while len(steps) < 300 and not (steps and steps[-1].cut):
        actions.append(game.chase() if len(steps) < 180 else int(rng.integers(3)))
        steps.append(game.step(actions[-1]))
    site.write_files(tmp_path, site.player_files())
    with file_server(tmp_path) as server:
        (page := visit(None)).goto(f"{server.url}/player/")
        pictures = page.evaluate(REAL_STEPS, [name, state, game.court.ravel().tolist(), actions])
    assert min(s.reward for s in steps) < 0 < max(s.reward for s in steps)
    assert [base64.b64decode(p) for p in pictures[:-1]] == [s.frame.tobytes() for s in steps[:-1]]


RACER_STEPS = """async ([sky, moments]) => {
    const game = await import("/player/racer.js");
    return moments.map(([state, action, draws]) => {
        const next = game.step(state, action, () => draws.shift());
        return [next, btoa(String.fromCharCode(...game.draw(next, new Uint8Array(sky))))];
    });
}"""


def test_the_browsers_racer_has_the_simulators_rules_and_nearly_its_picture(visit, tmp_path):
    game, moments, expected = SIMULATORS["racer"].make(0), [], []
    game.reset()
    for action in np.random.default_rng(0).integers(3, size=15).repeat(10).tolist():
        before, frame, after = game.state, game.step(action).frame, game.state
        turn = [] if abs(before["bend"]) == 12 else [int(before["turning"] == after["turning"])]
        moments.append([before, action, [*turn, (after["lanes"][1] + 1.5) / 3]])
        expected.append((after, frame))
    site.write_files(tmp_path, site.player_files())
    with file_server(tmp_path) as server:
        (page := visit(None)).goto(f"{server.url}/player/")
        found = page.evaluate(RACER_STEPS, [game.court.ravel().tolist(), moments])
    for (state, picture), (wanted, frame) in zip(found, expected, strict=True):
        drawn = np.frombuffer(base64.b64decode(picture), np.uint8).reshape(frame.shape)
        assert state == wanted and psnr(drawn, frame) > 33


def test_a_world_of_wasd_is_played_with_those_keys_and_has_them_as_a_cross(cli, visit, tmp_path):
    actions = ("w", "a", "none", "s", "d", "j", "w-d", "w-d-j", "ctrl-a")
    config = dataclasses.replace(random_world().config, actions=actions)
    world = seeded_world(config, 0)
    world.networks.dynamics.outcome.head.bias.data[0] = -100
    world.save(tmp_path / "mine")
    assert cli("export", tmp_path / "mine", "--out", tmp_path / "site").code == 0
    with file_server(tmp_path / "site") as server:
        (page := visit(None, width=390)).goto(server.url)
        page.click("#play-start")
    played = page.locator("#play-action")
    for keys, action in (("d", "d"), ("d w", "w-d"), ("j w d", "w-d-j"), ("Control a", "ctrl-a")):
        for key in keys.split():
            page.keyboard.down(key)
        expect(played).to_have_text(f"· {action}")
        for key in keys.split():
            page.keyboard.up(key)
        expect(played).to_have_text("· none")
    expect(page.locator("#play-legend dd")).to_have_text([*"wasdj", "ctrl-a"])
    w, a, s, d = (page.locator(f".pad [data-key={key}]").bounding_box() for key in "wasd")
    assert a["x"] < s["x"] == w["x"] < d["x"] and w["y"] < a["y"] == s["y"] == d["y"]
    page.hover(".pad [data-key=s]")
    page.mouse.down()
    expect(played).to_have_text("· s")


def test_a_site_plays_in_a_subfolder_in_a_cross_site_frame_and_names_stay_text(
    cli, visit, tmp_path
):
    world = random_world()
    world.config = dataclasses.replace(world.config, actions=("none", "<b>left", "right"))
    world.networks.dynamics.outcome.head.bias.data[0] = 100  # it ends at once
    world.save(tmp_path / "<i>mine")
    assert cli("export", tmp_path / "<i>mine", "--out", tmp_path / "a b" / "site").code == 0
    with file_server(tmp_path) as server:
        (tmp_path / "index.html").write_text(
            f'<iframe width=380 height=700 src="{server.url}/a b/site/"></iframe>'
        )
        (page := visit(None, width=390)).goto(server.url.replace("127.0.0.1", "localhost"))
        frame = page.frame_locator("iframe")
        expect(frame.locator("h1")).to_have_text("<i>mine")
    expect(frame.locator("#play-legend")).to_contain_text("<b>left")
    frame.get_by_role("button", name="Start").click()
    expect(frame.locator("#play-message")).to_contain_text("Game over")
    expect(frame.locator("#screen")).to_have_attribute("data-frame", "1")
    assert frame.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")


def test_an_agent_is_the_sites_autopilot_at_any_frame_size(cli, visit, tmp_path):
    world, policy = random_world((40, 48)), Agent(3)
    world.networks.dynamics.outcome.head.bias.data[0] = -100
    world.save(tmp_path / "mine")
    policy.head.bias.data[3] = 100  # always right
    site.write_files(tmp_path / "agent", agent_files(policy, {"actions": world.actions}))
    words = "--agent", tmp_path / "agent", "--out", tmp_path / "site"
    assert "this game has none, up, down" in cli("export", "paddles", *words).refusal
    assert cli("export", tmp_path / "mine", *words).code == 0
    with file_server(tmp_path / "site") as server:
        (page := visit(None)).goto(server.url)
        page.check("#play-autopilot")
    page.click("#play-start")
    expect(page.locator("#play-action")).to_have_text("· right")


def test_frames_of_128_go_from_a_video_to_the_browser(cli, narrow, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mp4", scrolling(130, 192, 192))
    assert cli("import", "a.mp4", "a.h5", "--size", 128).code == 0
    assert cli("train", "a.h5", "--steps", 3, "--batch", 2, "--out", "mine").code == 0
    assert cli("export", "mine", "--out", "site").code == 0
    with file_server(tmp_path / "site") as server:
        (page := visit(None)).goto(server.url)
        page.click("#play-start")
        page.wait_for_function("document.querySelector('#screen').dataset.frame > 3")
    assert page.get_attribute("#screen", "width") == "128"


def test_a_site_can_be_published_as_a_static_space(cli, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
    assert cli("deploy", "you/dream", "--static", "paddles").code == 0
    assert hub.repos["you/dream"]["sdk"] == "static"
    names = {name for repo, name in hub.files if repo == "you/dream"}
    assert names >= {"README.md", "index.html", "step.onnx", "runtime/ort.wasm.bin"}
