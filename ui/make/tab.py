"""The Your game tab: from a video or a Hub game to a world that can be played and downloaded."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from datasets.catalog import BUILT_IN
from ui import gpu, kept, markup, worlds
from ui.controls import EVENT, PLAIN, QUIET, Updates, game_label
from ui.files import discard, kept_minutes, max_upload_mb, uploaded_path
from ui.make import framing, showing
from ui.make.adapt import SHORTEST_SECONDS
from ui.make.making import Making, Order
from ui.make.workshop import Made, my_workshop
from ui.play.downloads import runs_in_browser
from utils.errors import WorldletError

Lister = Callable[[Sequence[tuple[str, str]]], list[tuple[str, str]]]  # a picker's choices
_EXPECT = (
    "It learns from the pictures, and from your keys if you have recorded them. A few minutes of a"
    " game that scrolls, or whose player moves along one line, work best. A minute on a CPU does"
    " little more than sharpen the picture. Keys that steer take several minutes, and a game's"
    " rules an hour or more, on the command line."
)


class MakeTab:
    def __init__(self) -> None:
        self.shown = gr.Textbox(visible=False)  # the name of the world on show
        self._timer = gr.Timer(1, active=False)
        with gr.Row(elem_classes="sides"):
            with gr.Column(scale=1, min_width=280):
                self._add_controls()
            with gr.Column(scale=3, min_width=300):
                self._progress = gr.HTML(elem_id="make-progress", **PLAIN)
                self._result = gr.HTML(markup.story(_EXPECT, ()), elem_id="make-result", **PLAIN)
                with gr.Row(visible=False) as self._uses:
                    self.play = gr.Button("Play it", variant="primary", elem_id="make-play")
                    self._download = gr.DownloadButton("Download the zip", elem_id="make-download")
                    self._site = gr.Button("Download as a site", link="#", elem_id="make-site")
                self.framing = framing.Framing()

    def _add_controls(self) -> None:
        self.upload = gr.File(
            label="A video of a game, or arrays", height=150, elem_id="make-upload"
        )
        ordered = sorted(worlds.offered_games().values(), key=lambda game: game.name in BUILT_IN)
        self.game = gr.Dropdown(
            [("Your video", ""), *((game_label(game), game.name) for game in ordered)],
            value="",
            label="Footage",
            filterable=False,
            elem_id="make-game",
        )
        self._share = gr.Checkbox(
            label="Share it",
            info="If it beats this game's best, it becomes the world that all visitors get.",
            visible=False,
            elem_id="make-share",
        )
        self._seconds = gr.Slider(
            SHORTEST_SECONDS,
            gpu.most_training_seconds(),
            30 if gpu.has_gpu() else 60,
            step=1,
            label="Seconds of training",
            info=f"On {markup.device_name('cuda' if gpu.has_gpu() else 'cpu')}.",
            elem_id="make-seconds",
        )
        self._train = gr.Button("Train", variant="primary", elem_id="make-train")
        with gr.Row():
            self._more = gr.Button(
                "Train more", interactive=False, min_width=90, elem_id="make-more"
            )
            self._stop = gr.Button("Stop", min_width=90, elem_id="make-stop")
        self.message = gr.HTML(js_on_load=None, elem_id="make-message", elem_classes="message")
        gr.Markdown(
            f"Up to {max_upload_mb():,g} MB. Nobody else sees your video or its world, and both are"
            f" deleted after about {kept_minutes():g} minutes: download the zip to keep it.",
            elem_classes="about",
        )
        with gr.Accordion("Add the keys that you pressed", open=False):
            self._keys = gr.File(
                label="A CSV of keys, by frame or by time", height=150, elem_id="make-keys"
            )
        with gr.Accordion("Open a world that you downloaded", open=False):
            self._zip = gr.File(label="A world's zip", height=150, elem_id="make-zip")

    def connect(self, pickers: dict[gr.Dropdown, Lister]) -> Any:
        """`pickers` get the visitor's worlds. Returns the event of a zip that was opened."""
        self._pickers = pickers
        self._outputs = [
            self.message,
            self._progress,
            self._result,
            self.shown,
            self._timer,
            *pickers,
        ]
        self._outputs += [self._uses, self._download, self._site, self._more]
        inputs = [self.shown, self._seconds, self.game, self.upload, self._keys, self._share]
        inputs += [self.framing.preview, *self.framing.sliders]
        for button, further in ((self._train, False), (self._more, True)):
            begun = button.click(
                functools.partial(self._begin, further), inputs, self._outputs, **QUIET
            )
            begun.then(
                None, self.message, js="alert => alert || worldlet.reveal('make-progress')", **EVENT
            )
            self.refresh(begun.then(_advance, **QUIET).then(_advance, **QUIET).then)
        self._timer.tick(_advance, **QUIET)  # for a page that was loaded in the meantime
        self.refresh(self._timer.tick)
        self._stop.click(_stop, None, self.message, **QUIET)
        self.game.change(_offers_sharing, self.game, self._share, **QUIET)
        return self._zip.upload(self._open_zip, self._zip, [*self._outputs, self._zip], **QUIET)

    def refresh(self, on: Callable[..., Any]) -> Any:
        return on(self._view, self.shown, self._outputs, **QUIET)

    def _begin(self, further: bool, shown: Any, *values: Any) -> Updates:
        workshop, (seconds, game, video, keys, share, *frame) = my_workshop(), values
        try:
            start = workshop.find(shown) if further else None
            if further and not start:
                raise WorldletError("That world is gone. Open its zip, or press Train.")
            crop = {} if game else framing.chosen(*frame)
            Making(workshop, Order(seconds, game, video, keys, crop, share, start))
        except WorldletError as error:
            return {self.message: markup.alert(error)}
        return self._view(shown) | {self.message: ""}

    def _open_zip(self, file: Any) -> Updates:
        try:
            path = uploaded_path(file)
            discard(path)
            name = kept.keep_upload(path)
        except WorldletError as error:
            return {self.message: markup.alert(error), self._zip: None}
        shown = showing.opened(path.name, worlds.find_world(name))
        my_workshop().add(Made(name, path.name, shown=shown))
        return self._view(None) | {self.message: "", self._zip: None}

    def _view(self, shown: Any) -> Updates:
        """The visitor's workshop as it is now."""
        making = (workshop := my_workshop()).making
        updates: Updates = {self._timer: gr.Timer(active=bool(making)), self._progress: ""}
        if making:
            updates[self._progress] = showing.progress(
                making.doing, making.share, making.adaptation
            )
        elif workshop.message:
            updates[self.message] = markup.alert(workshop.message)
        newest = next(iter(workshop.worlds), None)
        if newest and newest.name != shown:
            local = runs_in_browser(worlds.find_world(newest.name))
            updates |= {
                self.shown: newest.name,
                self._result: newest.shown,
                self._uses: gr.update(visible=True),
                self._download: str(newest.zip()),
                self._site: gr.update(link=f"play/site/{newest.name}", visible=local),
                self._more: gr.update(interactive=True),
            }
            for picker, lister in self._pickers.items():
                updates[picker] = gr.update(choices=lister(workshop.choices))
            updates.setdefault(self.message, "")
        return updates


def _advance() -> None:
    if making := my_workshop().making:
        making.advance()


def _stop() -> str:
    if not (making := my_workshop().making):
        return markup.alert("No training is under way.")
    making.stop()
    return ""


def _offers_sharing(game: Any) -> Any:
    """Unticked for each game, so that a tick is never left over from another."""
    offered = kept.allows_sharing() and bool(game) and str(game) not in BUILT_IN
    return gr.update(visible=offered, value=False)
