"""Draws the manual's pictures of the models, and the README's animation, from fixed seeds."""

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from datasets import open_footage
from evaluation.drift import search_for
from models import World
from tests.rigs.app import running_app
from tests.rigs.browser import chromium, open_play
from ui.inside import COLOURS
from ui.play.session import Play
from utils.figures import flow_colours, labelled, save_png, stack
from utils.files import ASSETS
from utils.frames import enlarge
from utils.video import video_writer
from workflows.reconstruct import reconstruct

DOCS = ASSETS.parent / "docs" / "pictures"
FISH = slice(9100, 9104)


def row(pictures: dict[str, np.ndarray], zoom: int = 3) -> np.ndarray:
    return stack(
        [labelled(enlarge(p, zoom), name, 13) for name, p in pictures.items()], across=True
    )


def rows(strips: dict[str, Sequence[np.ndarray]]) -> np.ndarray:
    return stack([labelled(enlarge(stack(s, across=True), 2), name) for name, s in strips.items()])


def tokenizer() -> np.ndarray:
    result = reconstruct(World.from_pretrained("crafter"), open_footage("crafter"), num_frames=1)
    return row({title: frames[0, 0] for title, frames in result.panels().items()})


def actions() -> np.ndarray:
    world = World.from_pretrained("freedoom")
    ends = {name: world.rollout(world.starts[0], [name] * 6)[-1] for name in world.actions[:5]}
    return row({"start": world.starts[0, -1]} | ends, 2)


def dynamics() -> np.ndarray:
    world = World.from_pretrained("bigfish")
    dream = world.start(open_footage("bigfish")[FISH])
    last = [dream.step("right") for _ in range(3)][-1]
    frame, flow = dream.step("right"), dream.flow()
    assert flow is not None
    inside = {"flow": flow_colours(flow), "sources": COLOURS[dream.sources()]}
    return row({"last frame": last, **inside, "next frame": frame})


def chance() -> np.ndarray:
    world, start = World.from_pretrained("bigfish"), open_footage("bigfish")[FISH]
    ends = {f"seed {n}": world.rollout(start, ["none"] * 48, seed=n)[-1] for n in range(5)}
    return row({"start": start[-1]} | ends, 2)


def search() -> np.ndarray:
    world, footage = World.from_pretrained("coinrun"), open_footage("coinrun")
    dreamed = world.rollout(world.starts[1], (["right"] * 6 + ["right-jump"] * 2) * 6)[7::8]
    nearest = footage[search_for(footage).nearest(dreamed).indices]
    return rows(
        {"the dream, every eighth step": list(dreamed), "the nearest real frame": list(nearest)}
    )


def flown(game: str, steps: int) -> list[np.ndarray]:
    play = Play(World.from_pretrained(game), open_footage(game))
    play.steer([], autopilot=True)
    return [play.tick() for _ in range(steps)]


def autopilot() -> np.ndarray:
    dream, real = np.split(np.stack(flown("racer", 48)[3::8]), 2, axis=2)
    return rows({"the real game, every eighth step": list(real), "the dream": list(dream)})


def animation(path: Path, steps: int = 75) -> None:
    """All six dreams: the autopilot plays three, and the others get their held-out keys."""
    dreams = {
        game: [picture[:, :64] for picture in flown(game, steps)]
        for game in ("paddles", "bricks", "racer")
    }
    for game in ("coinrun", "crafter", "freedoom"):
        footage = open_footage(game)
        assert footage.actions is not None
        start = footage.clip_starts(footage.held_out, 4)[0]
        keys = footage.actions[start + 3 :][:steps]
        dreams[game] = list(World.from_pretrained(game).rollout(footage[start : start + 4], keys))
    with video_writer(path, 15) as add:
        for frames in zip(*dreams.values(), strict=True):
            add(stack(frames, across=True))


def page(path: Path) -> None:
    """As a laptop opens it, beside Play on a phone."""
    with (
        tempfile.TemporaryDirectory() as work,
        running_app(Path(work)) as app,
        chromium() as browser,
    ):
        laptop, phone = (
            browser.new_page(viewport={"width": n, "height": 664}) for n in (1280, 390)
        )
        laptop.goto(app.url)
        open_play(phone, app.url, "racer")
        shots = [
            Image.open(io.BytesIO(each.screenshot())).convert("RGB") for each in (laptop, phone)
        ]
    save_png(path, stack(list(map(np.asarray, shots)), across=True))


if __name__ == "__main__":
    for draw in (tokenizer, actions, dynamics, chance, search, autopilot):
        save_png(DOCS / f"{draw.__name__}.png", draw())
    animation(ASSETS / "pictures" / "play.gif")
    page(DOCS / "page.png")
