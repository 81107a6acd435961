"""The Your game tab: from a video or a Hub game to a world that can be played and downloaded."""

import functools
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import gradio as gr

from datasets.catalog import BUILT_IN
from ui import gpu, kept, markup, worlds
from ui.controls import EVENT, PLAIN, QUIET, Updates, game_label, remember
from ui.files import discard, kept_minutes, max_upload_mb, still_uploaded, uploaded_path
from ui.make import framing, making, showing
from ui.play.downloads import runs_in_browser
from utils.errors import WorldletError

Lister = Callable[[Sequence[tuple[str, str]]], list[tuple[str, str]]]  # a picker's choices
_EXPECT = (
    "It learns from the pictures, and from your keys if you have recorded them. A few minutes of a"
    " game that scrolls, or whose player moves along one line, work best. A minute on a CPU does"
    " little more than sharpen the picture. Keys that steer take several minutes, and a game's"
    " rules half an hour or more, on your own computer."
)


class MakeTab:
    def __init__(self) -> None:
        # The names of the visitor's worlds. Their browser keeps them, and nobody else knows them.
        self.mine = gr.Textbox(visible="hidden")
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
                self.framing = framing.Framing(self.upload, self.message)
        # In the order of `Order`, and then the crop and the trim.
        self._form: dict[str, Any] = {"seconds": self._seconds, "game": self.game}
        self._form |= {"upload": self.upload, "keys": self._keys, "share": self.share}
        self._form |= self.framing.sliders
        self.restored = [*self._form.values(), self._keys_box, self.mine]

    def _add_controls(self) -> None:
        self.upload = gr.File(label="A video of a game", height=150, elem_id="make-upload")
        ordered = sorted(worlds.offered_games().values(), key=lambda game: game.name in BUILT_IN)
        self.game = gr.Dropdown(
            [("Your video", ""), *((game_label(game), game.name) for game in ordered)],
            value="",
            label="Footage",
            filterable=False,
            elem_id="make-game",
        )
        self.share = gr.Checkbox(
            label="Share it",
            info="If it beats this game's best, it becomes the world that all visitors get.",
            visible=False,
            elem_id="make-share",
        )
        self._seconds = gr.Slider(
            making.SHORTEST_SECONDS,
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
            f"A video has up to {max_upload_mb():,g} MB. Unless you share them, nobody else sees it"
            f" or your worlds. They are deleted after about {kept_minutes():g} minutes: download"
            " the zip to keep one.",
            elem_classes="about",
        )
        with gr.Accordion("Add the keys that you pressed", open=False) as self._keys_box:
            self._keys = gr.File(
                label="A CSV of keys, by frame or by time", height=150, elem_id="make-keys"
            )
        with gr.Accordion("Open a world that you downloaded", open=False):
            self._zip = gr.File(label="A world's zip", height=150, elem_id="make-zip")

    def connect(self, pickers: dict[gr.Dropdown, Lister]) -> Any:
        """`pickers` get the visitor's worlds. Returns the event of a zip that was opened."""
        self._pickers, mine = pickers, [self.mine, self.shown]
        self._outputs = [self.message, self._progress, self._result, *mine, self._timer, *pickers]
        self._outputs += [self._uses, self._download, self._site, self._more]
        advance = {"fn": _advance, "inputs": self.mine, **QUIET}
        for button, further in ((self._train, False), (self._more, True)):
            begin = functools.partial(self._begin, further)
            begun = button.click(begin, [*mine, *self._form.values()], self._outputs, **QUIET)
            reveal = "alert => alert || worldlet.reveal('make-progress')"
            begun.then(None, self.message, js=reveal, **EVENT)
            self.refresh(begun.then(**advance).then(**advance).then)
        self._timer.tick(**advance)  # for a page that was loaded in the meantime
        self.refresh(self._timer.tick)
        self._stop.click(_stop, self.mine, self.message, **QUIET)
        self.game.change(_offers_sharing, self.game, self.share, **QUIET)
        self.game.input(None, None, self.share, js="() => false", **EVENT)  # a tick is for one game
        changes = [box.change for box in self._form.values()]
        remember("make", self._form, functools.partial(gr.on, changes))
        self.mine.change(None, self.mine, js="names => worldlet.keepWorlds(names)", **EVENT)
        outputs = [*self._outputs, self._zip]
        return self._zip.upload(self._open_zip, [self._zip, self.mine], outputs, **QUIET)

    def restore(self, form: Mapping[str, Any]) -> Updates:
        """The controls as the visitor left them. They are checked when Train is pressed."""
        values: Updates = {name: each for name, each in form.items() if isinstance(each, Real)}
        values |= {name: still_uploaded(form.get(name)) for name in ("upload", "keys")}
        values["game"] = form["game"] if str(form.get("game")) in worlds.offered_games() else ""
        updates = {box: values[name] for name, box in self._form.items() if name in values}
        return updates | {self._keys_box: gr.update(open=bool(values["keys"]))}

    def refresh(self, on: Callable[..., Any]) -> Any:
        return on(self._view, [self.mine, self.shown], self._outputs, **QUIET)

    def _begin(self, further: bool, mine: Any, shown: Any, *form: Any) -> Updates:
        seconds, game, video, keys, share, *frame = form
        try:
            crop = {} if game else framing.chosen(video, *frame)
            order = making.Order(seconds, game, video, keys, crop, share, further and shown)
            mine = f"{mine or ''} {making.begin(order, kept.names(mine)).name}"
        except WorldletError as error:
            return {self.message: markup.alert(error)}
        return self._view(mine, shown) | {self.message: "", self.mine: mine}

    def _open_zip(self, file: Any, mine: Any) -> Updates:
        try:
            discard(path := uploaded_path(file))
            mine = f"{mine or ''} {kept.keep_upload(path)}"
        except WorldletError as error:
            return {self.message: markup.alert(error), self._zip: None}
        return self._view(mine, None) | {self.message: "", self._zip: None, self.mine: mine}

    def _view(self, mine: Any, shown: Any) -> Updates:
        """The visitor's training and newest world, as they are now."""
        now, made = making.under_way(names := kept.names(mine)), kept.choices(names)
        updates: Updates = {self._timer: gr.Timer(active=bool(now)), self._progress: ""}
        if now:
            updates[self._progress] = showing.progress(now.doing, now.share, now.adaptation)
        elif names and (failure := kept.facts(names[-1]).get("failure")):
            updates[self.message] = markup.alert(failure)
        if made and (name := made[0][1]) != shown:
            world, facts = worlds.find_world(name), kept.facts(name)
            updates |= {
                self.shown: name,
                self._result: facts.get("shown") or showing.opened(facts["title"], world),
                self._uses: gr.update(visible=True),
                self._download: str(kept.zipped(name)),
                self._site: gr.update(link=f"play/site/{name}", visible=runs_in_browser(world)),
                self._more: gr.update(interactive=True),
            }
            updates.setdefault(self.message, "")
        others = kept.shared(mine)
        if self.shown in updates or (others and not (shown or now)):
            for box, lister in self._pickers.items():
                updates[box] = gr.update(choices=lister(made + others))
        return updates


def _advance(mine: Any) -> None:
    if now := making.under_way(kept.names(mine)):
        now.advance()


def _stop(mine: Any) -> str:
    if not (now := making.under_way(kept.names(mine))):
        return markup.alert("No training is under way.")
    now.stop()
    return ""


def _offers_sharing(game: Any) -> Any:
    return gr.update(visible=kept.allows_sharing() and bool(game) and str(game) not in BUILT_IN)
