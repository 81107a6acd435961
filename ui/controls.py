"""The controls that Reconstruct and Rollout share, and how a press of Run is handled."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from datasets.cache import NOMINAL_FPS
from datasets.catalog import BUILT_IN, Game, find_game
from datasets.footage import Footage, stride_for
from evaluation.heldout import knows_game
from models.storage import TINYWORLDS_SONIC
from ui import gpu, markup, worlds
from ui.calls import Choice
from ui.files import KEPT_SECONDS, max_upload_mb
from ui.progress import progress_report
from ui.uploads import MAX_MINUTES
from utils.errors import WorldletError
from utils.progress import silent
from workflows.choices import default_fps, distinct_rates

_ORIGINS = {"hub": " (from the Hub)"}
FIRST_GAME = next(iter(BUILT_IN.values()))
# Values come unchecked, so that the page's refusals are worded as the API's are.
EVENT: dict[str, Any] = {"preprocess": False, "api_visibility": "private"}

Show = Callable[..., Sequence[Any]]  # (choice, runner, report, *more inputs) to the outputs' values


def game_label(game: Game) -> str:
    return game.title + _ORIGINS.get(game.source, "")


def world_choices(mine: Sequence[tuple[str, str]] = ()) -> list[tuple[str, str]]:
    labels = {TINYWORLDS_SONIC: "TinyWorlds' Sonic (from the Hub)"}
    public = ((labels.get(name, name), name) for name in worlds.public_names())
    return [("The game's own", ""), *mine, *public]


class Controls:
    """`paced`: no rate above the world's own is offered."""

    def __init__(
        self, name: str, games: Sequence[Game], *, frames: int, most: int, paced: bool
    ) -> None:
        self._paced, self._name = paced, name
        self.first = Choice(FIRST_GAME.name, frames, FIRST_GAME.fps)
        self.game = gr.Dropdown(
            [(game_label(game), game.name) for game in games],
            value=FIRST_GAME.name,
            label="Game",
            filterable=False,
            elem_id=f"{name}-game",
        )
        self.frames = gr.Slider(1, most, frames, step=1, label="Frames", elem_id=f"{name}-frames")
        self.fps = gr.Radio(
            **self._rates(self.first, None), label="Frames per second", elem_id=f"{name}-fps"
        )

    def add_rest(self) -> None:
        """Whatever the tab adds of its own comes before this."""
        self.run = gr.Button("Run", variant="primary", elem_id=f"{self._name}-run")
        self.message = gr.HTML(
            js_on_load=None, elem_id=f"{self._name}-message", elem_classes="message"
        )
        self.adapt = gr.Button("Adapt to this game", visible=False, elem_id=f"{self._name}-adapt")
        with gr.Accordion("Your own video", open=False):
            self.upload = gr.File(
                label="Video, GIF or cache", height=170, elem_id=f"{self._name}-upload"
            )
            gr.Markdown(
                f"It is used instead of the game until you remove it. Up to {max_upload_mb():,g}"
                f" MB, of which the first {MAX_MINUTES} minutes are read. Nobody else sees it, and"
                f" it is deleted after about {KEPT_SECONDS // 60} minutes.",
                elem_classes="about",
            )
        with gr.Accordion("World and seed", open=False):
            self.world = gr.Dropdown(
                world_choices(),
                value="",
                label="World",
                filterable=False,
                elem_id=f"{self._name}-world",
            )
            self.seed = gr.Number(
                0, label="Seed", info="Picks the clips.", precision=0, elem_id=f"{self._name}-seed"
            )

    @property
    def inputs(self) -> list[Any]:
        """In the order of `Choice`."""
        return [self.game, self.frames, self.fps, self.seed, self.world, self.upload]

    def first_result(self, show: Show, *more: Any) -> Sequence[Any]:
        """What the page opens with. It costs no quota."""
        return gpu.off_main_thread(show, self.first, gpu.run_on_cpu, silent, *more)

    def connect(self, show: Show, outputs: Sequence[Any], more: Sequence[Any] = ()) -> None:
        """Only Run calls the GPU. After a mistake, the last result stays."""

        def on_run(request: gr.Request, *values: Any) -> list[Any]:
            count = len(Choice._fields)
            choice, report = Choice(*values[:count]), progress_report()
            try:
                results = show(choice, gpu.runner_for(request), report, *values[count:])
                footage = choice.open_footage(report, few_clips=True)
                new_to_it = gr.update(visible=not knows_game(choice.find_world(), footage))
                return ["", gr.update(**self._rates(choice, footage)), new_to_it, *results]
            except WorldletError as error:
                return [markup.alert(error), *[gr.skip()] * (2 + len(outputs))]

        def on_source(*values: Any) -> list[Any]:
            choice = Choice(*values)._replace(fps=None)
            try:
                footage = choice.open_footage(progress_report()) if choice.upload else None
                return ["", gr.update(**self._rates(choice, footage))]
            except WorldletError as error:
                return [markup.alert(error), gr.skip()]

        shown = [self.message, self.fps]
        self.run.click(
            on_run,
            [*self.inputs, *more],
            [*shown, self.adapt, *outputs],
            show_progress_on=outputs[0],
            **EVENT,
        )
        gr.on(
            self.changes,
            on_source,
            self.inputs,
            shown,
            show_progress_on=self.fps,
            trigger_mode="always_last",
            **EVENT,
        )
        self.game.input(lambda: None, None, self.upload, show_progress="hidden", **EVENT)

    @property
    def changes(self) -> list[Any]:
        return [self.game.change, self.world.change, self.upload.change]

    def _rates(self, choice: Choice, footage: Footage | None) -> dict[str, Any]:
        """The rates on offer, and the one that reads the footage most nearly as was chosen."""
        game = None if choice.upload else find_game(choice.game)
        source = footage.fps if footage else (game and game.source_fps) or NOMINAL_FPS
        own = choice.find_world().fps if self._paced else None
        step = stride_for(source, own) if own else 1
        rates = [rate for rate in distinct_rates(source) if stride_for(source, rate) % step == 0]
        rates = rates or [max(1, round(source / step))]
        stride = stride_for(source, choice.fps or default_fps(game.name if game else ""))
        return {
            "choices": rates,
            "value": min(rates, key=lambda rate: abs(stride_for(source, rate) - stride)),
        }
