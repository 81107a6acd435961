"""The Rollout tab's look inside a step: where each pixel of a dreamed frame came from."""

import numpy as np

from ui import markup
from ui.calls import Dreamt

READABLE = ("docs/how-it-works.md", "models/dynamics.py")
_SOURCES = {"kept": "#64748b", "moved": "#2563eb", "drawn": "#f97316", "added": "#facc15"}
COLOURS = np.array([list(bytes.fromhex(colour[1:])) for colour in _SOURCES.values()], np.uint8)
_ABOUT = {
    2: "A network decides for each pixel: keep it, move it with the camera, or draw it from the "
    "tokens that it predicts. Added is what it had to invent, where new scenery came into view.",
    1: "A network decides for each pixel: keep it, move it, or draw it from the tokens that it "
    "predicts. Added is new scenery, which this older kind of world does not dream, but pastes "
    "from frames that it has stored or mirrors from the edge.",
}


def inside_a_step(dreamt: Dreamt) -> str:
    """All frames go as one tall picture, which inside.js slides."""
    world, frames = dreamt.rollout.world, dreamt.frames
    if frames[0].sources is None or world.format_version is None:
        return ""
    sources = np.stack([frame.sources for frame in frames])  # type: ignore[misc]
    pictures = np.stack([dreamt.rollout.context[-1], *(frame.frame for frame in frames)])
    scored = world.format_version == 2 and any(world.config.dynamics.rewards)
    facts = markup.data(
        shares=[[round(100 * (s == n).mean(), 1) for n in range(len(_SOURCES))] for s in sources],
        actions=dreamt.summary["actions"],
        rewards=[round(frame.reward, 2) for frame in frames] if scored else None,
    )
    height, width = sources.shape[1:]
    sheets = "".join(
        f"<div hidden>{markup.image(np.concatenate(list(sheet)), '')}</div>"
        for sheet in (pictures, COLOURS[sources])
    )
    canvases = (
        markup.captioned(
            title,
            f'<canvas width="{width}" height="{height}" role="img" aria-label="{title}"></canvas>',
        )
        for title in ("Before", "Where from", "After")
    )
    legend = "".join(
        f'<li><i style="background:{colour}"></i>{name} <b></b></li>'
        for name, colour in _SOURCES.items()
    )
    links = " and ".join(map(markup.source_link, READABLE, ("the manual", "the step's source")))
    body = (
        f'<div class="inside" {facts}>{sheets}{markup.grid(3, canvases)}'
        "<div><label><output></output>"
        f'<input type="range" min="1" max="{len(frames)}" value="1" aria-label="Dreamed frame">'
        f'</label><ul>{legend}</ul><p class="about">Read on in {links}.</p></div></div>'
    )
    return markup.section("Inside a step", _ABOUT[world.format_version], body)
