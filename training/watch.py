"""Shows a run as it goes: a line for the user, metrics.jsonl, a sample, and TensorBoard events.

It only looks. Nothing that it measures changes the training.
"""

import contextlib
import importlib.util
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import Footage
from evaluation.evaluate import CONTROL_STEP
from evaluation.heldout import recorded_actions, step_stride
from models.world import World
from training.checkpoint import Progress
from utils.figures import grid, line_plot, save_png
from utils.files import writing
from utils.frames import psnr, thumbnail

METRICS, SAMPLE, EVENTS = "metrics.jsonl", "sample.png", "tensorboard"
_CLIPS, _STEPS = 4, 8
_MOST_SHARE = 0.03  # of the run's time
_SECONDS_PER_LINE = 30
WATCHED = {"tokenizer": ("redrawn", "thumbnail"), "dynamics": ("dreamed", "copy-last")}

Say = Callable[[str], object]


class Watcher:
    """Scores a few clips from the held-out tenth of `footage`. Without `say` it is quiet."""

    def __init__(
        self, world: World, footage: Footage, folder: Path, say: Say | None = None
    ) -> None:
        self._world, self._folder, self._say = world, folder, say
        stride = step_stride(world, footage)
        longest = (footage.longest_shot(footage.held_out) - 1) // stride + 1
        offsets = np.arange(min(longest, world.context_length + _STEPS)) * stride
        indices, frames = footage.pick_clips(footage.held_out, offsets, _CLIPS, 0)
        self._clips = world.fit(frames)
        self._actions = recorded_actions(world, footage, indices)
        self._next_look = self._next_line = 0.0

    def __call__(self, stage: str, progress: Progress) -> None:
        began = time.monotonic()
        if not progress.history or (began < self._next_look and not progress.done):
            return
        loss = float(np.mean([each["loss"] for each in progress.history[-10:]]))
        row: dict[str, Any] = {"stage": stage, "step": progress.step, "loss": round(loss, 5)}
        row["seconds"], line = round(progress.seconds, 1), f"{stage}, step {progress.step}"
        line, sample = f"{line}: loss {loss:.4f}", None
        if stage in WATCHED:
            score, baseline, sample = self._redraw() if stage == "tokenizer" else self._dream()
            row |= {"psnr": round(score, 2), "baseline_psnr": round(baseline, 2)}
            what, beside = WATCHED[stage]
            line += f", held out {score:.1f} dB {what} ({beside} {baseline:.1f})"
            save_png(self._folder / SAMPLE, sample)
        self._write(row, sample)
        if self._say and (progress.done or began >= self._next_line):
            self._say(line)
            self._next_line = began + max(_SECONDS_PER_LINE, progress.seconds / 10)
        self._next_look = began + (time.monotonic() - began) / _MOST_SHARE

    def _redraw(self) -> tuple[float, float, np.ndarray]:
        real = self._clips[:, [0, -1]].reshape(-1, *self._clips.shape[2:])
        redrawn = self._world.decode(self._world.encode(real))
        return psnr(redrawn, real), psnr(thumbnail(real), real), grid(np.stack([real, redrawn]), 2)

    def _dream(self) -> tuple[float, float, np.ndarray]:
        world, clips, past = self._world, self._clips, self._world.context_length
        actions = world.infer_actions(clips) if self._actions is None else self._actions
        self._actions, real = actions, clips[:, past:]
        dreamed = world.rollout(
            clips[:, :past], actions[:, past - 1 :], past_actions=actions[:, : past - 1]
        )
        at = min(CONTROL_STEP, real.shape[1]) - 1
        sample = grid(np.stack([real[0], dreamed[0]]), 2)
        return psnr(dreamed[:, at], real[:, at]), psnr(clips[:, past - 1], real[:, at]), sample

    def _write(self, row: dict[str, Any], sample: np.ndarray | None) -> None:
        with writing(path := self._folder / METRICS), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        if self._say and importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            # TensorBoard takes no path that is not UTF-8.
            with contextlib.suppress(UnicodeError), SummaryWriter(self._folder / EVENTS) as events:
                for name in row.keys() & {"loss", "psnr", "baseline_psnr"}:
                    events.add_scalar(f"{row['stage']}/{name}", row[name], row["step"])
                if sample is not None:
                    events.add_image(row["stage"], sample, row["step"], dataformats="HWC")


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The whole lines so far."""
    text = (folder / METRICS).read_text("utf-8") if (folder / METRICS).is_file() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def curve(metrics: list[dict[str, Any]]) -> str:
    """An SVG of the latest stage's held-out PSNR, beside its baseline; empty if none is scored."""
    if not (rows := [row for row in metrics if "psnr" in row]):
        return ""
    stage = rows[-1]["stage"]
    lines = {
        name: [(row["step"], row[key]) for row in rows if row["stage"] == stage]
        for name, key in zip(WATCHED[stage], ("psnr", "baseline_psnr"), strict=True)
    }
    return line_plot(lines, "step", "PSNR (dB)")
