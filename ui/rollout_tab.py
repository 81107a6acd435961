"""The Rollout tab: a dream beside the real footage that it started from."""

from collections.abc import Sequence
from typing import Any

import gradio as gr
import numpy as np

from evaluation.drift import search_for
from ui import markup, worlds
from ui.calls import Choice, Device, Dreamt, run_rollout
from ui.controls import FIRST_GAME, PLAIN, QUIET, Controls, settings_line
from ui.inside import inside_a_step
from utils.errors import WorldletError
from utils.figures import line_plot
from utils.progress import Report
from workflows.dreaming import HELD_STEPS

_MODES = [("Real", ""), ("Random", "random"), ("Script", "script")]
_PLAYED = {
    "recorded": "the keys that were really pressed",
    "inferred": (
        "actions inferred from the real frames (so they have seen how the picture will move)"
    ),
    "random": "random actions, so it is not meant to match the real frames",
    "script": "your script, so it need not match the real frames",
}
_GOOD = (
    "Higher is closer to the real frame. A dream is good where it beats copy-last, which only "
    "repeats the start; 3 dB more is half the error."
)
_STRIP_FRAMES = 32


def build(tab: gr.Tab) -> Controls:
    with gr.Row(elem_id="rollout-view", elem_classes="sides"):
        with gr.Column(scale=1, min_width=280):
            controls = Controls("rollout", _show, frames=16, paced=True)
            mode = gr.Radio(_MODES, value="", label="Actions", elem_id="rollout-actions")
            script = gr.Textbox(
                label="Script",
                visible=False,
                elem_id="rollout-script",
                **_script_box(Choice(FIRST_GAME.name, 1), ""),
            )
            controls.more = {"actions": mode, "script": script}
            controls.add_rest()
        with gr.Column(scale=3, min_width=300):
            summary = gr.HTML(elem_id="rollout-summary", elem_classes="lead", **PLAIN)
            video = gr.Video(
                label="Real and dream",
                show_label=False,
                autoplay=True,
                loop=True,
                interactive=False,
                buttons=["download"],
                elem_id="rollout-video",
                elem_classes="lead",
            )
            details = gr.HTML(
                js_on_load=markup.script("inside"),
                apply_default_css=False,
                elem_id="rollout-details",
            )
    controls.connect(tab, [summary, video, details], script.submit)

    def on_change(*values: Any) -> Any:
        box = _script_box(Choice(*values[:-2]), values[-1])
        return gr.update(visible=values[-2] == "script", **box)

    changes = [mode.change, controls.game.change, controls.world.change]
    gr.on(
        changes,
        on_change,
        list(controls.boxes.values()),
        script,
        trigger_mode="always_last",
        **QUIET,
    )
    return controls


def _script_box(choice: Choice, script: Any) -> dict[str, Any]:
    """An example gives way to this world's. What the visitor typed stays."""
    try:
        actions = choice.find_world().actions
    except WorldletError:
        return {}
    info = {"info": f"One action a frame; the last is held. Actions: {', '.join(actions)}."}
    examples = (_example(world.actions) for world in worlds.loaded.values())
    return info | {"value": _example(actions)} if not script or script in examples else info


def _example(actions: list[str]) -> str:
    moves = ["right", "left"] if {"right", "left"} <= set(actions) else actions[1:3] or actions
    return ", ".join(f"{move}*8" for move in moves)


def _show(choice: Choice, device: Device, report: Report, mode: Any, script: Any) -> list[Any]:
    actions = script if mode == "script" else mode
    if mode == "script" and not str(script or "").strip():
        raise WorldletError(f"The script is empty. Try {_example(choice.find_world().actions)}.")
    dreamt = run_rollout(choice, actions, "mp4", device, report, explain=True)
    settings = settings_line(
        dreamt.rollout.footage.name,
        markup.counted(len(dreamt.frames), "frame"),
        f"{dreamt.summary['fps']:.3g} fps",
        f"{dreamt.summary['action_source']} actions",
        f"seed {choice.seed}",
        markup.world_name(dreamt.summary["world"]),
    )
    details = f'{inside_a_step(dreamt)}{_strip(dreamt)}<div class="panels">'
    details += f"{_plot(dreamt)}{_every_action(dreamt)}</div>"
    return [settings + _summary(dreamt), dreamt.file, details]


def _summary(dreamt: Dreamt) -> str:
    summary, plan = dreamt.summary, dreamt.rollout
    dreamed = markup.counted(len(dreamt.frames), "frame")
    sentence = (
        f"Here {markup.world_name(summary['world'])} was shown {len(plan.context)} frames from a "
        f"part of {plan.footage.name} that it {markup.TRAINED[summary['held_out']]}. "
        f"It dreamed the next {dreamed} at "
        f"{summary['fps']:.3g} fps, given only {_PLAYED[summary['action_source']]}. "
        f"This ran on {markup.device_name(summary['device'])}."
    )
    scored = len(plan.truth_indices)
    headline = [
        (
            f"{summary['psnr'][n - 1]:.1f} dB",
            f"frame {n}; copy-last {summary['baseline_psnr'][n - 1]:.1f}",
        )
        for n in sorted({1, min(4, scored), scored})
    ]
    return markup.figures(headline) + markup.hint(_GOOD) + markup.story(sentence, summary["notes"])


def _strip(dreamt: Dreamt) -> str:
    plan, summary = dreamt.rollout, dreamt.summary
    count = len(dreamt.frames)
    shown = np.linspace(0, count - 1, min(count, _STRIP_FRAMES)).round().astype(int).tolist()
    start = markup.image(plan.context[-1], "The last real frame that the world saw")

    def words(names: Sequence[str | None]) -> list[str]:
        return ["", *(markup.text(names[n] or "") if n < len(names) else "" for n in shown)]

    truths = ((n, plan.truth(n)) for n in shown)
    rows = {
        "Frame": ["start", *(str(n + 1) for n in shown)],
        "Real": [
            start,
            *("ended" if f is None else markup.image(f, f"Real frame {n + 1}") for n, f in truths),
        ],
        "Dream": [
            start,
            *(markup.image(dreamt.frames[n].frame, f"Dreamed frame {n + 1}") for n in shown),
        ],
    }
    found = search_for(plan.footage).nearest(np.stack([dreamt.frames[n].frame for n in shown]))
    nearest = zip(plan.world.fit(plan.footage[found.indices]), shown, strict=True)
    rows["Nearest"] = ["", *(markup.image(f, f"Real frame nearest to {n + 1}") for f, n in nearest)]
    rows["Distance"] = ["", *(f"{distance:.2f}" for distance in found.distances)]
    if summary["action_source"] in ("script", "random"):
        rows["Played"] = words(summary["actions"])
    if summary["recorded_actions"]:
        rows["Recorded"] = words(summary["recorded_actions"])
    rows["Inferred"] = words(summary["inferred_actions"])
    lines = (
        f'<tr><th scope="row">{name}</th><td>{"</td><td>".join(cells)}</td></tr>'
        for name, cells in rows.items()
    )
    about = (
        "Scroll sideways for more. Nearest is the frame of this footage that is most like the"
        " dream: a close match means that it remembers, a far one that it invents or decays."
        " Inferred is the world's guess at the real action, from the pictures alone."
    )
    return markup.section(
        "Frame by frame",
        about,
        '<div class="strip" tabindex="0" role="group" aria-label="Frames">'
        f"<table>{''.join(lines)}</table></div>",
    )


def _plot(dreamt: Dreamt) -> str:
    lines = {
        name: [(n, value) for n, value in enumerate(dreamt.summary[key], 1) if value is not None]
        for name, key in (("dream", "psnr"), ("copy-last", "baseline_psnr"))
    }
    about = "How close each dreamed frame is to the real one. Copy-last just repeats the start."
    return markup.section("PSNR per step", about, line_plot(lines, "frame", "PSNR (dB)"))


def _every_action(dreamt: Dreamt) -> str:
    frames = () if dreamt.under_every_action is None else dreamt.under_every_action
    named = zip(dreamt.rollout.world.actions, frames, strict=False)
    cells = (markup.captioned(name, markup.image(frame, name)) for name, frame in named)
    body = markup.grid(3 if len(frames) <= 9 else 4, cells)
    return markup.section(
        "Under every action",
        f"The same start, after holding each action for {HELD_STEPS} steps.",
        body,
    )
