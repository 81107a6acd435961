"""The Reconstruct tab: real frames, their tokens, and what the tokens give back."""

from collections.abc import Sequence
from typing import Any

import gradio as gr
import numpy as np

from datasets.catalog import Game
from ui import markup
from ui.calls import Choice, run_reconstruct
from ui.controls import Controls
from utils.figures import ERROR_FULL_SCALE
from utils.progress import Report
from workflows.jobs import Runner
from workflows.reconstruct import MAX_FRAMES, Reconstruction

_ABOUT = {
    "Original": "Real frames, each under its number.",
    "Reconstruction": "Drawn from the tokens alone.",
    "Error": f"Black is exact; white is off by {ERROR_FULL_SCALE} of 255, or more.",
    "Tokens": "One colour per token. Equal tokens match.",
}


def build(games: Sequence[Game]) -> Controls:
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            controls = Controls("reconstruct", games, frames=4, most=MAX_FRAMES, paced=False)
            controls.add_rest()
        first = controls.first_result(_show)
        with gr.Column(scale=3, min_width=300):
            script = (markup.STATIC / "tokens.js").read_text("utf-8")
            result = gr.HTML(
                first[0], js_on_load=script, apply_default_css=False, elem_id="reconstruct-result"
            )
            download = gr.DownloadButton("Download the grid", first[1], size="sm")
    controls.connect(_show, [result, download])
    return controls


def _show(choice: Choice, run: Runner, report: Report) -> list[Any]:
    result, file = run_reconstruct(choice, "png", run, report)
    return [_summary(result) + _grids(result), str(file)]


def _summary(result: Reconstruction) -> str:
    summary, patch = result.summary, result.world.patch_size
    clips, frames, rows, columns = result.tokens.shape
    shown = f"{markup.counted(clips, 'clip')} of {markup.counted(frames, 'frame')}"
    sentence = (
        f"You see {shown} at {summary['fps']:.3g} fps, from a part of {result.footage_name} that "
        f"{markup.world_name(summary['world'])} {markup.TRAINED[summary['held_out']]}. It turned "
        f"each {patch}×{patch} patch into one token, {rows}×{columns} to a frame, and drew the "
        f"frames again from the tokens alone. This ran on {markup.device_name(summary['device'])}."
    )
    bits = summary["bits_per_token"]
    headline = [
        (f"{summary['psnr']:.1f} dB", "PSNR; higher is closer"),
        (f"{summary['baseline_psnr']:.1f} dB", "baseline: a thumbnail"),
        (f"{bits} bits", f"a token, for {patch * patch * 24} of pixels"),
    ]
    return markup.figures(headline) + markup.story(sentence, summary["notes"])


def _grids(result: Reconstruction) -> str:
    frames, fsq = result.tokens.shape[1], result.world.fsq
    columns = max(2, frames) if frames <= 6 else 4
    panels = []
    for title, pictures in result.panels().items():
        cells = []
        for number, (clip, frame) in enumerate(np.ndindex(pictures.shape[:2])):
            index = result.frame_indices[clip, frame]
            tokens = (
                ",".join(map(str, result.tokens[clip, frame].ravel())) if title == "Tokens" else ""
            )
            picture = markup.image(pictures[clip, frame], f"{title}, frame {index}")
            starts_row = ' class="first"' if frame == 0 and frames > 1 else ""
            cells.append(
                f"<figure{starts_row}><figcaption>{index}</figcaption>"
                f'<div class="frame" data-number="{number}" data-index="{index}"'
                f' data-tokens="{tokens}">'
                f"{picture}<i></i></div></figure>"
            )
        body = f'<div class="grid" style="--columns:{columns}">{"".join(cells)}</div>'
        panels.append(markup.section(title, _ABOUT[title], body))
    rows, across = result.tokens.shape[2:]
    return (
        f'<div class="tappable" data-rows="{rows}" data-columns="{across}"'
        f' data-digits="{fsq.digits}" data-levels="{fsq.levels}"><p class="token"'
        ' aria-live="polite">Tap a patch in any grid to see its token.</p><div'
        f' class="panels">{"".join(panels)}</div></div>'
    )
