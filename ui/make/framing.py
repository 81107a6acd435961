"""The crop and the trim of an uploaded video: sliders, and a preview of what they keep."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np

from ui import markup
from ui.controls import EVENT, PLAIN, QUIET, Updates
from ui.files import uploaded_path
from ui.progress import progress_report
from ui.uploads import MAX_MINUTES, MAX_SECONDS, Preview, preview
from utils.errors import WorldletError, whole_number

_EDGES = ("Left", "Top", "Right", "Bottom")


class Framing:
    """With all sliders at 0, nothing has been chosen yet."""

    def __init__(self, upload: gr.File, message: gr.HTML) -> None:
        self.sliders: dict[str, gr.Slider] = {}
        with gr.Column(elem_id="make-framing"):  # page.css hides it while it has no picture
            self._picture = gr.HTML(elem_id="make-preview", **PLAIN)
            for labels in (_EDGES[::2], _EDGES[1::2], ("Start (s)", "End (s)")):
                with gr.Row():
                    for label in labels:
                        name = label.split()[0].lower()
                        slider = gr.Slider(0, 2**13, 0, step=1, label=label, elem_id=f"make-{name}")
                        self.sliders[name] = slider
        self._inputs, self._message = [upload, *self.sliders.values()], message
        moves = [slider.input for slider in self.sliders.values()]
        gr.on(moves, _show, self._inputs, self._picture, trigger_mode="always_last", **QUIET)

    def follow(self, on: Callable[..., Any]) -> None:
        outputs = [self._message, self._picture, *self.sliders.values()]
        on(self._on_upload, self._inputs, outputs, show_progress_on=self._inputs[0], **EVENT)

    def _on_upload(self, file: Any, *values: Any) -> Updates:
        if not file:
            return {self._picture: ""}
        try:
            found = _preview(uploaded_path(file))
        except WorldletError as error:
            return {self._picture: "", self._message: markup.alert(error)}
        (width, height), box, seconds = found.size, found.box, max(1, int(np.ceil(found.seconds)))
        if not any(values):
            values = box.x, box.x + box.width, box.y, box.y + box.height, 0, seconds
        limits = zip(
            self.sliders.values(), values, np.repeat([width, height, seconds], 2), strict=True
        )
        sliders = {box: gr.update(value=value, maximum=int(most)) for box, value, most in limits}
        return {self._picture: _show(file, *values), **sliders}


@functools.lru_cache(16)
def _preview(path: Path) -> Preview:
    return preview(path, progress_report())


def chosen(file: Any, *values: Any) -> dict[str, Any]:
    """The sliders' unchecked values, as the options of `open_for_training`."""
    if not (file and any(values)):
        return {}
    found = _preview(uploaded_path(file))
    left, right, top, bottom, start, end = values
    edges = zip(_EDGES, (left, top, right, bottom), found.size * 2, strict=True)
    left, top, right, bottom = (whole_number(name, edge, 0, most) for name, edge, most in edges)
    if right <= left or bottom <= top:
        raise WorldletError("The crop is empty: Right must lie beyond Left, and Bottom below Top.")
    start, end = (whole_number("The trim", each, 0, MAX_SECONDS) for each in (start, end))
    return {"crop": (left, top, right - left, bottom - top), "trim": (start, end)}


def _show(file: Any, *values: Any) -> str:
    try:
        if not (options := chosen(file, *values)):
            return markup.alert("With every slider at 0, it finds the game by itself.") * bool(file)
    except WorldletError as error:
        return markup.alert(error)
    found = _preview(uploaded_path(file))
    x, y, width, height = 100 * np.divide(options["crop"], found.size * 2)
    frame = f'<i style="left:{x:.2f}%;top:{y:.2f}%;width:{width:.2f}%;height:{height:.2f}%"></i>'
    (start, end), cells = options["trim"], []
    for name, second in (("start", start), ("middle", (start + end) / 2), ("end", end)):
        nearest = int(np.abs(np.array(found.times) - second).argmin())
        picture = markup.image(found.thumbnails[nearest], f"Near the {name}")
        caption = f"Near the {name}: {found.times[nearest]:.0f} s"
        cells.append(markup.captioned(caption, f'<div class="cropped">{picture}{frame}</div>'))
    about = (
        "Keep only the game: no window, no menus. What is inside the frame is shrunk to 64×64. "
        f"At most the first {MAX_MINUTES} minutes are used."
    )
    return markup.section("Crop and trim", about, markup.grid(3, cells))
