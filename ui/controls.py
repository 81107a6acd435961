"""The controls that Reconstruct and Rollout share, and how a result is tied to them."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from datasets.catalog import BUILT_IN, Game
from evaluation.heldout import knows_game
from models.storage import TINYWORLDS_SONIC
from ui import gpu, markup, offers, worlds
from ui.calls import UPLOAD, Choice, Device
from ui.files import keep_while_running, kept_minutes, max_upload_mb
from ui.progress import progress_report
from ui.uploads import MAX_MINUTES
from utils.errors import WorldletError, quoted, whole_number
from utils.progress import silent
from workflows.choices import MAX_FPS, MAX_SEED

_ORIGINS = {"hub": " (from the Hub)"}
_LINK = "link"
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
        self._first = Choice(FIRST_GAME.name, frames, FIRST_GAME.fps)
        self.more: dict[str, Any] = {}  # the tab's own inputs, by their names in the address
        games = [(game_label(game), game.name) for game in worlds.offered_games().values()]
        self.game = gr.Dropdown(
            [*games, ("Your video", UPLOAD)],
            value=FIRST_GAME.name,
            label="Game",
            filterable=False,
            elem_id=f"{name}-game",
        )
        offer = gpu.off_main_thread(lambda: offers.offer(self._first, paced=paced))
        self.frames = gr.Slider(
            1, offer.most, frames, step=1, label="Frames", elem_id=f"{name}-frames"
        )
        self.fps = gr.Radio(
            offer.rates, value=offer.fps, label="Frames per second", elem_id=f"{name}-fps"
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
    def inputs(self) -> list[Any]:
        """In the order of `Choice`, and then the tab's own."""
        shared = [self.game, self.frames, self.fps, self.seed, self.world, self.upload]
        return [*shared, *self.more.values()]

    @functools.cached_property
    def opening(self) -> Sequence[Any]:
        """The result of the first settings. It costs no quota, and its file is never deleted."""
        more = (box.value for box in self.more.values())
        results = gpu.off_main_thread(self._show, self._first, gpu.run_on_cpu, silent, *more)
        return [str(keep_while_running(r)) if isinstance(r, Path) else r for r in results]

    def connect(self, tab: gr.Tab, outputs: Sequence[Any], *submits: Any) -> None:
        """Only Run calls the GPU. After a mistake, the last result stays."""
        self._results, self._first_values = outputs, [box.value for box in self.inputs]
        self._shown = gr.Textbox(
            json.dumps(self._first_values) * bool(outputs[0].value), visible=False
        )
        self._outputs = [self.message, self.adapt, self._shown, *outputs]
        presses = [self.run.click, *submits]
        gr.on(presses, None, js=f"() => worldlet.reveal('{self.name}-view')", **EVENT)
        run = gr.on(
            presses, self._on_run, self.inputs, self._outputs, show_progress_on=outputs[0], **EVENT
        )
        self._noting(self.offering(run.then, quietly=True).then)
        reveal = f"alert => alert && worldlet.reveal('{self.name}-run')"
        run.then(None, self.message, js=reveal, **EVENT)
        self.offering(
            functools.partial(gr.on, [self.game.change, self.world.change, self.fps.input])
        )
        self._noting(functools.partial(gr.on, [box.change for box in self.inputs]))
        # Set once: by the page's address, or else when the tab is first opened.
        self.opened_by = gr.Textbox(visible="hidden")
        script = "(by, shown) => by || (shown ? '' : 'tab')"
        tab.select(None, [self.opened_by, self._shown], self.opened_by, js=script, **EVENT)
        inputs, options = [self.opened_by, *self.inputs], {"show_progress_on": outputs[0], **EVENT}
        offered = self.offering(self.opened_by.change, quietly=True)
        opened = offered.then(self._on_opening, inputs, self._outputs, **options)
        # An offer for the first settings may have been answered after the one for a link's.
        self._noting(self.offering(opened.then, quietly=True).then)
        self._noting(tab.select)

    def from_address(self, address: Mapping[str, str]) -> Updates:
        """The controls as a link has them. Raises if it has a wrong value."""
        updates: Updates = {
            box: address[name] for name, box in self.more.items() if name in address
        }
        if (game := address.get("game", "")) != UPLOAD and game:
            game = Choice(game, 1).find_source().name
        updates |= {self.game: game} if game else {}
        if world := address.get("world"):
            updates[self.world] = worlds.find_world(world).name
        for name, least, most in (
            ("frames", 1, self.frames.maximum),
            ("fps", 1, MAX_FPS),
            ("seed", 0, MAX_SEED),
        ):
            if text := address.get(name):
                if not (text.isascii() and text.isdecimal() and len(text) < 20):
                    raise WorldletError(f"{name} must be a whole number, not {quoted(text)}.")
                updates[getattr(self, name)] = whole_number(name, int(text), least, int(most))
        return updates | {self.opened_by: _LINK}

    def offering(self, on: Callable[..., Any], *, quietly: bool = False) -> Any:
        """Keeps the rates and the lengths to those that the footage and the world can give."""

        def on_source(*values: Any) -> Updates:
            choice = Choice(*values[: len(Choice._fields)])
            try:
                offer = offers.offer(choice, progress_report(), paced=self._paced)
            except WorldletError as error:
                return {self.message: gr.skip() if quietly else markup.alert(error)}
            # A value is sent only if it must change: the visitor may have moved on meanwhile.
            fps: Updates = {} if offer.fps == choice.fps else {"value": offer.fps}
            too_long = isinstance(choice.frames, int | float) and choice.frames > offer.most
            frames: Updates = {"value": offer.most} if too_long else {}
            return {
                self.message: gr.skip() if quietly else "",
                self.fps: gr.update(choices=offer.rates, **fps),
                self.frames: gr.update(maximum=max(2, offer.most), **frames),
            }

        outputs = [self.message, self.fps, self.frames]
        return on(on_source, self.inputs, outputs, trigger_mode="always_last", **QUIET)

    def _noting(self, on: Callable[..., Any]) -> None:
        script = f"(shown, ...values) => worldlet.note('{self.name}', shown, values)"
        on(None, [self._shown, *self.inputs], js=script, **EVENT)

    def _on_opening(self, by: Any, *values: Any) -> Updates:
        """From the CPU, so that a link spends no quota."""
        if by == _LINK and list(values) != self._first_values:
            return self._result(gpu.run_on_cpu, values)
        results = dict(zip(self._results, self.opening, strict=True))
        return results | {self._shown: json.dumps(self._first_values)}

    def _on_run(self, *values: Any) -> Updates:
        return self._result(gpu.run_anywhere, values)

    def _result(self, device: Device, values: Sequence[Any]) -> Updates:
        count = len(Choice._fields)
        choice, report = Choice(*values[:count]), progress_report()
        try:
            results = self._show(choice, device, report, *values[count:])
            offers.learn(choice, footage := choice.open_footage(report, few_clips=True))
            new_to_it = not knows_game(choice.find_world(), footage)
        except WorldletError as error:
            return {self.message: markup.alert(error)}
        results = [str(each) if isinstance(each, Path) else each for each in results]
        values = ["", gr.update(visible=new_to_it), json.dumps(values), *results]
        return dict(zip(self._outputs, values, strict=True))
