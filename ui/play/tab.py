"""The Play tab. Gradio holds only the picker; the rest is assets/player/, and this folder."""

from collections.abc import Sequence

import gradio as gr

from datasets.catalog import BUILT_IN
from models.storage import GENERAL_START, GENERAL_WORLD
from ui import markup, worlds
from ui.controls import EVENT, game_label
from utils.files import ASSETS
from workflows.site import PLAYER

FIRST = "paddles"
LABELS = {
    GENERAL_WORLD: "A made-up game, in the general world",
    GENERAL_START: "A made-up game, in a general world for the browser; it soon grows plain",
    "freedoom-2": "Freedoom, in a world that runs in the browser",
}
DREAMS = ASSETS / "pictures" / "play.gif"
_DREAMED = ("paddles", "bricks", "racer", "coinrun", "crafter", "freedoom")  # from left to right
_ON_TAP = "element.onclick = ({ target }) => (worldlet.invited = target.value) && trigger('click')"


def choices(mine: Sequence[tuple[str, str]] = ()) -> list[tuple[str, str]]:
    games = worlds.offered_games()
    others = [name for name, world in worlds.loaded.items() if name not in games and world.playable]
    return [
        *mine,
        *((game_label(game), name) for name, game in games.items() if name in BUILT_IN),
        *((LABELS.get(name, name), name) for name in others),
        *((game_label(game), name) for name, game in games.items() if name not in BUILT_IN),
    ]


def invitation() -> gr.HTML:
    """Recorded dreams. A tap on one starts it."""
    buttons = "".join(
        f'<button value="{name}" aria-label="Play {BUILT_IN[name].title}"></button>'
        for name in _DREAMED
    )
    html = (
        f'<div class="invitation"><div><img src="play/{DREAMS.name}" alt="Six dreamed games">'
        f'{buttons}</div><p><button value="{FIRST}">▶ Play a dream</button>These dreams were'
        " recorded. Tap one to steer it yourself.</p></div>"
    )
    return gr.HTML(html, js_on_load=_ON_TAP, apply_default_css=False)


def build() -> gr.Dropdown:
    picker = gr.Dropdown(
        choices(),
        value=FIRST,
        label="World",
        container=False,
        filterable=False,
        elem_id="play-world",
    )
    layout, boot = ((PLAYER / name).read_text("utf-8") for name in ("player.html", "boot.js"))
    gr.HTML(
        layout, js_on_load=boot + markup.script("play"), apply_default_css=False, elem_id="play"
    )
    picker.input(None, picker, js="world => void worldlet.play(world)", **EVENT)
    return picker
