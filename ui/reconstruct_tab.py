"""The Reconstruct tab: real frames, their tokens, and what the tokens give back."""

from typing import Any

import gradio as gr
import numpy as np

from ui import markup, worlds
from ui.calls import Choice, Device, run_reconstruct
from ui.controls import PLAIN, Controls, settings_line
from utils.errors import WorldletError
from utils.figures import ERROR_FULL_SCALE, token_colours
from utils.progress import Report
from workflows.reconstruct import Reconstruction

_ABOUT = {
    "Original": "Real frames, each under its number. Tap one to see it above.",
    "Reconstruction": "Drawn from the tokens alone.",
    "Error": f"Black is exact; white is off by {ERROR_FULL_SCALE} of 255, or more.",
    "Tokens": "One colour per token. Equal tokens match.",
}
_GOOD = (
    "Above 35 dB a copy is hard to tell from the original, and below 25 it is plainly blurred. "
    "Each 3 dB halves the error."
)
_TOOLS = (
    '<p class="token" aria-live="polite">Tap a patch, or move with the arrow keys, to see its'
    ' token.</p><div class="tools"><button data-do="copy">Copy token</button><button'
    ' data-do="paste" disabled>Paste here</button>'
    '<button data-do="undo" disabled>Undo</button></div>'
)


def build(tab: gr.Tab) -> Controls:
    with gr.Row(elem_id="reconstruct-view", elem_classes="sides"):
        with gr.Column(scale=1, min_width=280):
            controls = Controls("reconstruct", _show, frames=4, paced=False)
            controls.add_rest()
        with gr.Column(scale=3, min_width=300):
            first = controls.opening
            result = gr.HTML(
                first[0],
                js_on_load=markup.script("tokens"),
                server_functions=[decode],
                apply_default_css=False,
                elem_id="reconstruct-result",
                elem_classes="lead",
            )
            grids = gr.HTML(first[1], elem_id="reconstruct-grids", **PLAIN)
            download = gr.DownloadButton("Download the grid", first[2], size="sm")
    controls.connect(tab, [result, grids, download])
    return controls


def decode(asked: Any) -> dict[str, str]:
    """One frame's tokens, as the visitor has changed them. It costs no quota."""
    try:
        world, tokens = worlds.find_world(asked["world"]), np.array(asked["tokens"])
        if tuple(world.patch_size * side for side in tokens.shape) not in world.config.frame_shapes:
            raise WorldletError("These tokens are not those of one frame.")
        decoded = world.decode(tokens[None])[0]
    except WorldletError as error:
        return {"error": str(error)}
    except (TypeError, KeyError, ValueError):
        return {"error": "Decoding needs a world, and a grid of tokens."}
    pictures = {"Reconstruction": decoded, "Tokens": token_colours(tokens, world.patch_size)}
    return {title: markup.image_url(picture) for title, picture in pictures.items()}


def _show(choice: Choice, device: Device, report: Report) -> list[Any]:
    result, file = run_reconstruct(choice, "png", device, report)
    settings = settings_line(
        result.footage_name,
        markup.counted(result.tokens.shape[1], "frame"),
        f"{result.summary['fps']:.3g} fps",
        f"seed {choice.seed}",
        markup.world_name(result.world.name),
    )
    return [settings + _close_up(result) + _summary(result), _grids(result), file]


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
    headline = [
        (f"{summary['psnr']:.1f} dB", "PSNR; higher is closer"),
        (f"{summary['baseline_psnr']:.1f} dB", "baseline: a thumbnail"),
        (f"{summary['bits_per_token']} bits", f"a token, for {patch * patch * 24} of pixels"),
    ]
    return markup.figures(headline) + markup.hint(_GOOD) + markup.story(sentence, summary["notes"])


def _close_up(result: Reconstruction) -> str:
    """The first frame. tokens.js puts any other in its place."""
    fsq = result.world.fsq
    facts = markup.data(
        world=result.world.name,
        digits=fsq.digits,
        levels=fsq.levels,
        indices=result.frame_indices.ravel().tolist(),
        tokens=result.tokens.reshape(-1, *result.tokens.shape[2:]).tolist(),
    )
    cells = (
        markup.captioned(title, _frame(title, pictures[0, 0], title))
        for title, pictures in result.panels().items()
    )
    label = "One frame. The arrow keys pick a patch; Page Up and Page Down pick a frame."
    return (
        f'<div class="close-up" tabindex="0" role="group" aria-label="{label}" {facts}>'
        f"{markup.grid(4, cells)}</div>{_TOOLS}"
    )


def _grids(result: Reconstruction) -> str:
    frames, panels = result.tokens.shape[1], []
    for title, pictures in result.panels().items():
        cells = []
        for number, (clip, frame) in enumerate(np.ndindex(pictures.shape[:2])):
            index = result.frame_indices[clip, frame]
            body = _frame(title, pictures[clip, frame], f"{title}, frame {index}", number)
            cells.append(markup.captioned(str(index), body, first=frame == 0 and frames > 1))
        columns = max(2, frames) if frames <= 6 else 4
        panels.append(markup.section(title, _ABOUT[title], markup.grid(columns, cells)))
    return f'<div class="panels">{"".join(panels)}</div>'


def _frame(kind: str, picture: np.ndarray, description: str, number: int = 0) -> str:
    image = markup.image(picture, description)
    return f'<div class="frame" data-kind="{kind}" data-number="{number}">{image}<i></i></div>'
