"""The Play tab. Gradio holds only the picker; the rest is assets/player/, and this folder."""

from collections.abc import Sequence

import gradio as gr

from datasets.catalog import BUILT_IN
from models.storage import GENERAL_START, GENERAL_WORLD
from ui import markup, worlds
from ui.controls import EVENT, game_label
from workflows.site import PLAYER

FIRST = "paddles"
LABELS = {
    GENERAL_WORLD: "A made-up game, in the general world",
    GENERAL_START: "A made-up game, in a general world for the browser; it soon grows plain",
    "freedoom-2": "Freedoom, in a world that runs in the browser",
}
CHOOSE = "choice => worldlet.play(choice)"


def choices(mine: Sequence[tuple[str, str]] = ()) -> list[tuple[str, str]]:
    games = worlds.offered_games()
    others = [name for name, world in worlds.loaded.items() if name not in games and world.playable]
    return [
        *mine,
        *((game_label(game), name) for name, game in games.items() if name in BUILT_IN),
        *((LABELS.get(name, name), name) for name in others),
        *((game_label(game), name) for name, game in games.items() if name not in BUILT_IN),
    ]


def build() -> gr.Dropdown:
    picker = gr.Dropdown(
        choices(),
        value=FIRST,
        label="World",
        info="Playing spends no GPU quota.",
        filterable=False,
        elem_id="play-world",
    )
    layout = (PLAYER / "player.html").read_text("utf-8")
    gr.HTML(layout, js_on_load=markup.script("play"), apply_default_css=False, elem_id="play")
    picker.input(None, picker, js=CHOOSE, **EVENT)
    return picker
