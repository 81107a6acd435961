"""The Rollout tab's look inside a step: the flow, and where each dreamed pixel came from."""

import numpy as np

from ui import markup
from ui.calls import Dreamt
from utils.figures import flow_colours

READABLE = ("docs/how-it-works.md", "models/dynamics.py")
_COLOURS = ("#64748b", "#2563eb", "#f97316", "#facc15")  # of a world's `source_names`
COLOURS = np.array([list(bytes.fromhex(colour[1:])) for colour in _COLOURS], np.uint8)
_FLOW_KEY = " In the flow, red is to the right, cyan left, green down and violet up."


def inside_a_step(dreamt: Dreamt) -> str:
    """All frames go as one tall picture, which inside.js slides."""
    world, frames = dreamt.rollout.world, dreamt.frames
    if frames[0].sources is None:
        return ""
    sources = np.stack([frame.sources for frame in frames])  # type: ignore[misc]
    pictures = np.stack([dreamt.rollout.context[-1], *(frame.frame for frame in frames)])
    panels, about = {"Where from": COLOURS[sources]}, world.about_a_step
    if frames[0].flow is not None:
        flows = np.stack([frame.flow for frame in frames])  # type: ignore[misc]
        panels, about = {"Flow": flow_colours(flows)} | panels, about + _FLOW_KEY
    facts = markup.data(
        shares=[[round(100 * (s == n).mean(), 1) for n in range(len(_COLOURS))] for s in sources],
        actions=dreamt.summary["actions"],
        rewards=[round(frame.reward, 2) for frame in frames] if world.rewards else None,
    )
    height, width = sources.shape[1:]
    sheets = "".join(
        f"<div hidden>{markup.image(np.concatenate(list(sheet)), '')}</div>"
        for sheet in (pictures, *panels.values())
    )
    canvases = (
        markup.captioned(
            title,
            f'<canvas width="{width}" height="{height}" role="img" aria-label="{title}"></canvas>',
        )
        for title in ("Before", *panels, "After")
    )
    legend = "".join(
        f'<li><i style="background:{colour}"></i>{name} <b></b></li>'
        for name, colour in zip(world.source_names, _COLOURS, strict=True)
    )
    links = " and ".join(map(markup.source_link, READABLE, ("the manual", "the step's source")))
    body = (
        f'<div class="inside" {facts}>{sheets}{markup.grid(2 + len(panels), canvases)}'
        "<div><label><output></output>"
        f'<input type="range" min="1" max="{len(frames)}" value="1" aria-label="Dreamed frame">'
        f'</label><ul>{legend}</ul><p class="about">Read on in {links}.</p></div></div>'
    )
    return markup.section("Inside a step", about, body)
