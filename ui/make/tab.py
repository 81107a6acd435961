"""The Your game tab: from a video or a Hub game to a world that can be played and downloaded."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
import numpy as np

from datasets.catalog import BUILT_IN, Game
from ui import gpu, kept, markup, worlds
from ui.controls import EVENT, game_label
from ui.files import KEPT_SECONDS, max_upload_mb, uploaded_path
from ui.make import framing, making
from ui.make.adapt import SHORTEST_SECONDS
from utils.errors import WorldletError
from workflows.reconstruct import reconstruct
from workflows.rollout import Rollout

Mine = list[tuple[str, str]]  # a visitor's worlds, newest first: a label, and the private name
_DREAMED_STEPS = (1, 4, 8, 16)
_EXPECT = (
    "It learns from the pictures alone. A few minutes of a game that scrolls, or whose player moves"
    " along one line, work best. Expect a few seconds of your game's look, and a camera or a paddle"
    " that obeys the arrows. Then rich scenery turns patchy, and small things fade. It learns no"
    " rules, and a minute on a CPU does little more than sharpen the picture."
)


class MakeTab:
    def __init__(self, games: Sequence[Game]) -> None:
        self.mine = gr.State([], time_to_live=KEPT_SECONDS)
        self._last = gr.State(None, time_to_live=KEPT_SECONDS)
        with gr.Row():
            with gr.Column(scale=1, min_width=280):
                self._add_controls(games)
            with gr.Column(scale=3, min_width=300):
                self._result = gr.HTML(
                    markup.story(_EXPECT, ()),
                    js_on_load=None,
                    apply_default_css=False,
                    elem_id="make-result",
                )
                with gr.Row(visible=False) as self._uses:
                    self.play = gr.Button("Play it", variant="primary", elem_id="make-play")
                    self._download = gr.DownloadButton("Download the zip", elem_id="make-download")
                self._framing = framing.Framing()

    def _add_controls(self, games: Sequence[Game]) -> None:
        self.upload = gr.File(label="A video of a game", height=150, elem_id="make-upload")
        ordered = sorted(games, key=lambda game: game.name in BUILT_IN)
        self.game = gr.Dropdown(
            [("My video", ""), *((game_label(game), game.name) for game in ordered)],
            value="",
            label="Footage",
            info="A Hub game is downloaded whole, and its best world is kept for everyone.",
            filterable=False,
            elem_id="make-game",
        )
        most = gpu.most_training_seconds()
        self._seconds = gr.Slider(
            SHORTEST_SECONDS,
            most,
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
            f" deleted after about {KEPT_SECONDS // 60} minutes: download the zip to keep it.",
            elem_classes="about",
        )
        with gr.Accordion("Open a world that you downloaded", open=False):
            self._zip = gr.File(label="world.zip", height=150, elem_id="make-zip")

    def connect(self) -> tuple[list[Any], Any]:
        """Returns the events after which `mine` may have changed, and the one that opens a zip."""
        self._framing.connect(self.upload, self.message)
        self.upload.upload(lambda: "", None, self.game, show_progress="hidden", **EVENT)
        outputs = [self.message, self.mine, self._last, self._result]
        outputs += [self._download, self._uses, self._more]

        def finish(mine: Mine, make: Callable[[], making.Made]) -> list[Any]:
            try:
                made = make()
                shown = _show(made)
            except WorldletError as error:  # the last result stays
                return [markup.alert(error), *[gr.skip()] * (len(outputs) - 1)]
            mine = _added(mine, made.footage.name, made.summary["world"])
            ready = gr.update(visible=True), gr.update(interactive=True)
            return ["", mine, made, shown, str(made.zip), *ready]

        def on_train(
            request: gr.Request, mine: Mine, game: Any, video: Any, seconds: Any, *frame: Any
        ) -> Any:
            def make() -> making.Made:
                if game:
                    return making.make_from_game(game, seconds, request)
                if not video:
                    raise WorldletError("Upload a video, or pick a game under Footage.")
                return making.make_from_upload(video, seconds, request, **framing.chosen(*frame))

            return finish(mine, make)

        def on_more(request: gr.Request, mine: Mine, last: making.Made | None, seconds: Any) -> Any:
            return finish(mine, lambda: making.make_better(last, seconds, request))

        def on_zip(mine: Mine, file: Any) -> tuple[str, Any, None]:
            try:
                path = uploaded_path(file)
                return "", _added(mine, path.name, kept.keep_upload(path)), None
            except WorldletError as error:
                return markup.alert(error), gr.skip(), None

        frame = [self._framing.preview, *self._framing.sliders]
        inputs = [self.mine, self.game, self.upload, self._seconds, *frame]
        options = {"show_progress_on": self._result, **EVENT}
        trained = [
            self._train.click(on_train, inputs, outputs, **options),
            self._more.click(on_more, [self.mine, self._last, self._seconds], outputs, **options),
        ]
        self._stop.click(making.stop, **EVENT)
        opened = self._zip.upload(
            on_zip, [self.mine, self._zip], [*outputs[:2], self._zip], **EVENT
        )
        return trained, opened


def _added(mine: Mine, source: str, name: str) -> Mine:
    return [(f"Yours {len(mine or ()) + 1}: {source[:40]}", name), *(mine or ())]


def _show(made: making.Made) -> str:
    summary, footage = made.summary, made.footage
    before, after = summary["before"], summary["after"]
    headline = [
        (
            f"{before['psnr']:.1f} → {after['psnr']:.1f} dB",
            f"reconstruction; thumbnail {after['baseline_psnr']:.1f}",
        ),
        (
            f"{before['step_psnr']:.1f} → {after['step_psnr']:.1f} dB",
            f"dreamed frame {after['step']}; copy-last {after['step_baseline_psnr']:.1f}",
        ),
        (str(len(summary["actions"]) - 1), "moves on the keys"),
    ]
    sentence = (
        f"Before and after, on the last tenth of {footage.name}, never trained on. The dream"
        f" follows actions inferred from the real frames. {summary['training']}"
    )
    redrawn: dict[str, Any] = {}
    dreamed: dict[str, Any] = {}
    for title, name in (("Before", made.start), ("After", summary["world"])):
        world = worlds.find_world(name)
        result = reconstruct(world, footage, num_frames=1, run=gpu.run_on_cpu)
        redrawn |= {"Real": result.original[:, 0], title: result.reconstruction[:, 0]}
        plan = Rollout(world, footage, num_frames=_DREAMED_STEPS[-1])
        frames = plan.dream_whole(gpu.run_on_cpu)[0]
        steps = [step - 1 for step in _DREAMED_STEPS if step <= len(plan.truth_indices)]
        dreamed |= {"Real": [plan.truth(n) for n in steps], title: [frames[n].frame for n in steps]}
    listed = ", ".join(str(n + 1) for n in steps)
    panels = _panel("Reconstruction", "Frames drawn from their tokens.", redrawn)
    panels += _panel("Dream", f"Steps {listed} from a real start.", dreamed)
    story = markup.story(sentence, summary["notes"])
    return f'{markup.figures(headline)}{story}<div class="panels">{panels}</div>'


def _panel(title: str, about: str, rows: dict[str, Sequence[np.ndarray]]) -> str:
    def cell(name: str, number: int, frame: np.ndarray) -> str:
        opening = "<figure>" if number else '<figure class="first">'
        caption = "&nbsp;" if number else name
        return f"{opening}<figcaption>{caption}</figcaption>{markup.image(frame, name)}</figure>"

    cells = (cell(name, *each) for name, frames in rows.items() for each in enumerate(frames))
    return markup.section(
        title, about, f'<div class="grid" style="--columns:4">{"".join(cells)}</div>'
    )
