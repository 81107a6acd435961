"""The controls that Reconstruct and Rollout share, and how a result is tied to them."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from datasets.catalog import BUILT_IN, Game, find_game
from evaluation.heldout import knows_game
from models.storage import TINYWORLDS_SONIC
from ui import gpu, markup, offers, worlds
from ui.calls import UPLOAD, Choice, Device
from ui.files import keep_while_running, kept_minutes, max_upload_mb
from ui.progress import progress_report
from ui.uploads import MAX_MINUTES
from utils.errors import WorldletError, whole_number
from utils.progress import Report, silent
from workflows.choices import MAX_FPS, MAX_SEED
from workflows.rollout import MAX_STEPS

_ORIGINS = {"hub": " (from the Hub)"}
_LINK = "link"
_RANGES = {"frames": (1, MAX_STEPS), "fps": (1, MAX_FPS), "seed": (0, MAX_SEED)}
FIRST_GAME = next(iter(BUILT_IN.values()))
# Values come unchecked, so that the page's refusals are worded as the API's are.
EVENT: dict[str, Any] = {"preprocess": False, "api_visibility": "private"}
QUIET: dict[str, Any] = {"show_progress": "hidden", **EVENT}
PLAIN: dict[str, Any] = {"js_on_load": None, "apply_default_css": False}

Show = Callable[..., Sequence[Any]]  # (choice, device, report, *more inputs) to the outputs' values
Updates = dict[Any, Any]  # by component


def game_label(game: Game) -> str:
    return game.title + _ORIGINS.get(game.source, "")


def world_choices(mine: Sequence[tuple[str, str]] = ()) -> list[tuple[str, str]]:
    labels = {TINYWORLDS_SONIC: "TinyWorlds' Sonic (from the Hub)"}
    public = ((labels.get(name, name), name) for name in worlds.public_names())
    return [("The game's own", ""), *mine, *public]


def remember(name: str, boxes: Mapping[str, Any], on: Callable[..., Any]) -> Any:
    """Tells page.js the values of a tab's controls."""
    names = ", ".join(boxes)
    script = f"({names}) => worldlet.note('{name}', {{ {names} }})"
    return on(None, list(boxes.values()), js=script, **EVENT)


def settings_line(*settings: str) -> str:
    """Heads a result. page.js shows the warning once the controls say something else."""
    return (
        f'<p class="made-with">{markup.text(" · ".join(settings))}</p><p class="outdated"'
        ' role="status">The settings have changed since this result. Press Run.</p>'
    )


class Controls:
    """`paced`: the world steps through the frames, at its own rate."""

    def __init__(self, name: str, show: Show, *, frames: int, paced: bool) -> None:
        self.name, self._show, self._paced = name, show, paced
        self.more: dict[str, Any] = {}  # the tab's own inputs, by their names in the address
        games = [(game_label(game), game.name) for game in worlds.offered_games().values()]
        self.game = gr.Dropdown(
            [*games, ("Your video", UPLOAD)],
            value=FIRST_GAME.name,
            label="Game",
            filterable=False,
            elem_id=f"{name}-game",
        )
        offer = gpu.off_main_thread(
            lambda: offers.offer(Choice(FIRST_GAME.name, frames), paced=paced)
        )
        self._offer = gr.JSON(offer, visible=False)
        most, rates = offer["rates"][0]["most"], [(r["label"], r["fps"]) for r in offer["rates"]]
        self.frames = gr.Slider(1, most, frames, step=1, label="Frames", elem_id=f"{name}-frames")
        self.fps = gr.Radio(
            rates, value=offer["usual"], label="Frames per second", elem_id=f"{name}-fps"
        )

    def add_rest(self) -> None:
        """Whatever the tab adds of its own comes before this."""
        self.run = gr.Button("Run", variant="primary", elem_id=f"{self.name}-run")
        self.message = gr.HTML(
            js_on_load=None, elem_id=f"{self.name}-message", elem_classes="message"
        )
        self.adapt = gr.Button("Adapt to this game", visible=False, elem_id=f"{self.name}-adapt")
        with gr.Accordion("Your own video", open=False):
            self.upload = gr.File(
                label="Video, GIF or arrays", height=170, elem_id=f"{self.name}-upload"
            )
            gr.Markdown(
                f"It becomes Your video, on every tab. Up to {max_upload_mb():,g} MB, of which the"
                f" first {MAX_MINUTES} minutes are read. Nobody else sees it, and it is deleted"
                f" after about {kept_minutes():g} minutes.",
                elem_classes="about",
            )
        with gr.Accordion("World and seed", open=False):
            self.world = gr.Dropdown(
                world_choices(),
                value="",
                label="World",
                filterable=False,
                elem_id=f"{self.name}-world",
            )
            self.seed = gr.Number(
                0, label="Seed", info="Picks the clips.", precision=0, elem_id=f"{self.name}-seed"
            )

    @property
    def boxes(self) -> dict[str, Any]:
        """Those of `Choice`, and then the tab's own."""
        return {name: getattr(self, name) for name in Choice._fields} | self.more

    @functools.cached_property
    def opening(self) -> Sequence[Any]:
        """The result of the first settings. It costs no quota, and its file is never deleted."""
        values = [box.value for box in self.boxes.values()]
        results = gpu.off_main_thread(self._results_of, values, gpu.run_on_cpu, silent)
        return [str(keep_while_running(r)) if isinstance(r, Path) else r for r in results]

    def connect(self, tab: gr.Tab, outputs: Sequence[Any], *submits: Any) -> None:
        """Only Run calls the GPU. After a mistake, the last result stays."""
        name, boxes, presses = self.name, list(self.boxes.values()), [self.run.click, *submits]
        self._results, self._first_values = outputs, [box.value for box in boxes]
        runs = gr.State([])  # has an entry once this page has pressed Run
        options = {"outputs": [self.message, self.adapt, *outputs], "show_progress_on": outputs[0]}
        clear = f"() => (worldlet.reveal('{name}-view'), '')"
        gr.on(presses, None, None, self.message, js=clear, **EVENT)
        run = gr.on(presses, self._on_run, [runs, *boxes], **options, **EVENT)
        self.offering(run.then, quietly=True)
        self.offering(functools.partial(gr.on, [self.game.change, self.world.change]))
        for wish in ("frames", "fps"):
            script = f"{wish} => worldlet.wish('{name}', {{ {wish} }})"
            wished = self.boxes[wish].input(None, self.boxes[wish], js=script, **EVENT)
        self._fit(wished.then)
        changes = [tab.select, *(box.change for box in boxes)]
        remember(name, self.boxes, functools.partial(gr.on, changes))
        # Set once: by the page's address, or else when the tab is first opened.
        self.opened_by = gr.Textbox("page" * bool(outputs[0].value), visible="hidden")
        tab.select(None, self.opened_by, self.opened_by, js="by => by || 'tab'", **EVENT)
        offered = self.offering(self.opened_by.change, quietly=True)
        opened = offered.then(self._on_opening, [runs, self.opened_by, *boxes], **options, **EVENT)
        self.offering(opened.then, quietly=True)

    def restore(self, settings: Mapping[str, Any], *, linked: bool) -> Updates:
        """The controls as a link has them, or as the visitor left them."""
        updates: Updates = {}
        for name in (self.boxes.keys() - {"upload"}) & settings.keys():
            try:
                updates[self.boxes[name]] = _checked(name, str(settings[name]))
            except WorldletError as error:
                if linked:
                    updates[self.message] = markup.alert(f"This link cannot be followed. {error}")
        return updates | ({self.opened_by: _LINK} if linked and self.message not in updates else {})

    def offering(self, on: Callable[..., Any], *, quietly: bool = False) -> Any:
        """Keeps the rates and the lengths to those that the footage and the world can give."""

        def on_source(*values: Any) -> Updates:
            try:
                offer = offers.offer(Choice(*values), progress_report(), paced=self._paced)
            except WorldletError as error:
                return {self.message: gr.skip() if quietly else markup.alert(error)}
            return {self._offer: offer} | ({} if quietly else {self.message: ""})

        inputs, outputs = [self.boxes[name] for name in Choice._fields], [self.message, self._offer]
        return self._fit(on(on_source, inputs, outputs, trigger_mode="always_last", **QUIET).then)

    def _fit(self, on: Callable[..., Any]) -> Any:
        """In the browser, since the visitor may have moved on while the offer was on its way."""
        script = f"(offer, frames) => worldlet.fit('{self.name}', offer, frames)"
        fitted = on(None, [self._offer, self.frames], [self.fps, self.frames], js=script, **EVENT)
        return remember(self.name, self.boxes, fitted.then)

    def _on_opening(self, runs: list[bool], by: Any, *values: Any) -> Updates:
        """From the CPU, so that a link spends no quota. It gives way to a press of Run."""
        progress = progress_report()

        def report(doing: str, share: float | None) -> None:
            if runs:
                raise WorldletError("A newer run has taken its place.")
            progress(doing, share)

        if by == _LINK and list(values) != self._first_values:
            updates = self._result(gpu.run_on_cpu, values, report)
        else:
            updates = dict(zip(self._results, self.opening, strict=True))
        return {self.message: gr.skip()} if runs else updates

    def _on_run(self, runs: list[bool], *values: Any) -> Updates:
        runs[:] = [True]
        return self._result(gpu.run_anywhere, values, progress_report())

    def _result(self, device: Device, values: Sequence[Any], report: Report) -> Updates:
        choice = Choice(*values[: len(Choice._fields)])
        try:
            results = self._results_of(values, device, report)
            offers.learn(choice, footage := choice.open_footage(report, few_clips=True))
            new_to_it = not knows_game(choice.find_world(), footage)
        except WorldletError as error:
            return {self.message: markup.alert(error)}
        shown = (str(each) if isinstance(each, Path) else each for each in results)
        updates = {self.message: "", self.adapt: gr.update(visible=new_to_it)}
        return updates | dict(zip(self._results, shown, strict=True))

    def _results_of(self, values: Sequence[Any], device: Device, report: Report) -> list[Any]:
        """The first carries the settings that made it."""
        count, settings = len(Choice._fields), dict(zip(self.boxes, values, strict=True))
        first, *rest = self._show(Choice(*values[:count]), device, report, *values[count:])
        return [f'<i data-settings="{markup.text(json.dumps(settings))}"></i>{first}', *rest]


def _checked(name: str, text: str) -> Any:
    """A control's value, from an address."""
    if name == "game" and text != UPLOAD:
        return find_game(text).name
    if name == "world" and text:
        return worlds.find_world(text).name
    if name not in _RANGES:
        return text
    is_number = text.isascii() and text.isdecimal() and len(text) < 20
    return whole_number(name, int(text) if is_number else text, *_RANGES[name])
