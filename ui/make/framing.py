"""The crop and the trim of an uploaded video: sliders, and a preview of what they keep."""

from collections.abc import Callable
from typing import Any

import gradio as gr
import numpy as np

from ui import markup
from ui.controls import EVENT
from ui.files import kept_minutes, uploaded_path
from ui.progress import progress_report
from ui.uploads import MAX_MINUTES, MAX_SECONDS, Preview, preview
from utils.errors import WorldletError, whole_number

_EDGES = ("Left", "Top", "Right", "Bottom")


class Framing:
    def __init__(self) -> None:
        self.preview = gr.State(None, time_to_live=60 * kept_minutes())
        with gr.Column(visible=False, elem_id="make-framing") as self.panel:
            self.picture = gr.HTML(js_on_load=None, apply_default_css=False, elem_id="make-preview")
            self.sliders = []
            for labels in (_EDGES[::2], _EDGES[1::2], ("Start (s)", "End (s)")):
                with gr.Row():
                    self.sliders += [
                        gr.Slider(
                            0, 1, 0, step=1, label=label, elem_id=f"make-{label.split()[0].lower()}"
                        )
                        for label in labels
                    ]

        gr.on(
            [slider.input for slider in self.sliders],
            _show,
            [self.preview, *self.sliders],
            self.picture,
            show_progress="hidden",
            trigger_mode="always_last",
            **EVENT,
        )

    def follow(self, on: Callable[..., Any], upload: gr.File, message: gr.HTML) -> None:
        def on_upload(file: Any) -> list[Any]:
            try:
                found = preview(uploaded_path(file), progress_report()) if file else None
            except WorldletError as error:
                return [markup.alert(error), None, gr.update(visible=False), "", *[gr.skip()] * 6]
            if not found:
                return [gr.skip(), None, gr.update(visible=False), "", *[gr.skip()] * 6]
            (width, height), box, seconds = (
                found.size,
                found.box,
                max(1, int(np.ceil(found.seconds))),
            )
            values = [box.x, box.x + box.width, box.y, box.y + box.height, 0, seconds]
            most = [width, width, height, height, seconds, seconds]
            sliders = [gr.update(value=v, maximum=m) for v, m in zip(values, most, strict=True)]
            return [gr.skip(), found, gr.update(visible=True), _show(found, *values), *sliders]

        outputs = [message, self.preview, self.panel, self.picture, *self.sliders]
        on(on_upload, upload, outputs, show_progress_on=upload, **EVENT)


def chosen(found: Preview | None, *values: Any) -> dict[str, Any]:
    """The sliders' unchecked values, as the options of `open_for_training`."""
    if found is None:  # Train was pressed before the preview came
        return {}
    left, right, top, bottom, start, end = values
    edges = zip(_EDGES, (left, top, right, bottom), found.size * 2, strict=True)
    left, top, right, bottom = (whole_number(name, edge, 0, most) for name, edge, most in edges)
    if right <= left or bottom <= top:
        raise WorldletError("The crop is empty: Right must lie beyond Left, and Bottom below Top.")
    start, end = (whole_number("The trim", each, 0, MAX_SECONDS) for each in (start, end))
    return {"crop": (left, top, right - left, bottom - top), "trim": (start, end)}


def _show(found: Preview | None, *values: Any) -> str:
    try:
        options = chosen(found, *values)
    except WorldletError as error:
        return markup.alert(error)
    if found is None:
        return ""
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
