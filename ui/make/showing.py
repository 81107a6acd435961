"""What Your game shows of a training: while it runs, and after."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from models.world import World
from training.watch import SAMPLE, WATCHED, curve, read_metrics
from ui import gpu, markup
from workflows.adapt import Adaptation, Summary
from workflows.reconstruct import reconstruct
from workflows.rollout import Rollout

_DREAMED_STEPS = (1, 4, 8, 16)
_KEYS = {"recorded": "your recorded keys", "inferred": "actions inferred from the real frames"}


def progress(doing: str, share: float, adaptation: Adaptation | None) -> str:
    bar = (
        f'<p class="story" role="status">{markup.text(doing)}: {share:.0%}</p>'
        f'<progress value="{share:.3f}" aria-label="Training"></progress>'
    )
    with contextlib.suppress(OSError):  # it has just ended
        return bar + (_live(adaptation) if adaptation else "")
    return bar


def _live(adaptation: Adaptation) -> str:
    if not (rows := [row for row in read_metrics(adaptation.out) if "psnr" in row]):
        return ""
    stage = rows[-1]["stage"]
    about = f"Step {rows[-1]['step']}, loss {rows[-1]['loss']:.3f}. Scored on held-out frames."
    panels = markup.section(f"The {stage} so far", about, curve(rows))
    with Image.open(adaptation.out / SAMPLE) as sample:
        picture = markup.image(np.asarray(sample), "A sample")
    panels += markup.section("A sample", f"Real above, and {WATCHED[stage][0]} below.", picture)
    return f'<div class="panels">{panels}</div>'


def opened(title: str, world: World) -> str:
    sentence = (
        f"This is {title}. Its actions are {', '.join(world.actions)}. To train it more, upload "
        "a video or pick a game, and press Train more."
    )
    cells = (markup.captioned("", markup.image(clip[-1], "A start")) for clip in world.starts[:6])
    return f'{markup.story(sentence, ())}<div class="panel">{markup.grid(6, cells)}</div>'


def result(adaptation: Adaptation, start: World, summary: Summary) -> str:
    footage, before, after = adaptation.footage, summary["before"], summary["after"]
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
        f"Before and after, on the last tenth of {footage.name}, which it"
        f" {markup.TRAINED[summary['held_out']]}. The dream follows"
        f" {_KEYS[summary['action_source']]}. {summary['training']} {summary['verdict']['text']}"
    )
    redrawn: dict[str, Any] = {}
    dreamed: dict[str, Any] = {}
    part: dict[str, Any] = {"part": footage.held_out}
    for title, world in (("Before", start), ("After", World.from_pretrained(adaptation.out))):
        shown = reconstruct(world, footage, num_frames=1, run=gpu.run_on_cpu, **part)
        redrawn |= {"Real": shown.original[:, 0], title: shown.reconstruction[:, 0]}
        plan = Rollout(world, footage, num_frames=_DREAMED_STEPS[-1], **part)
        frames = plan.dream_whole(gpu.run_on_cpu)[0]
        steps = [step - 1 for step in _DREAMED_STEPS if step <= len(plan.truth_indices)]
        dreamed |= {"Real": [plan.truth(n) for n in steps], title: [frames[n].frame for n in steps]}
    listed = f"Frame{'s' * (len(steps) > 1)} {', '.join(str(n + 1) for n in steps)}"
    panels = _panel("Reconstruction", "Frames drawn from their tokens.", redrawn)
    panels += _panel("Dream", f"{listed} after a real start.", dreamed)
    story = markup.story(sentence, summary["notes"])
    return f'{markup.figures(headline)}{story}<div class="panels">{panels}</div>'


def _panel(title: str, about: str, rows: dict[str, Sequence[np.ndarray]]) -> str:
    cells = (
        markup.captioned("" if number else name, markup.image(frame, name), first=not number)
        for name, frames in rows.items()
        for number, frame in enumerate(frames)
    )
    return markup.section(title, about, markup.grid(4, cells))
