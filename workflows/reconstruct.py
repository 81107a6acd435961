"""Held-out clips through a world's tokenizer and back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import Footage, stride_for
from evaluation.heldout import is_held_out, scoring_part
from models.world import World
from utils.errors import WorldletError, whole_number
from utils.figures import error_map, grid, labelled, save_png, stack, token_colours, zoom_for
from utils.frames import psnr, thumbnail
from utils.npz import Rows, write_npz
from utils.outputs import mark
from utils.progress import Report
from workflows.choices import check_fps, check_seed, default_fps, footage_notes
from workflows.jobs import Runner, frames_cost, run_here

MAX_FRAMES = 32
MAX_CLIPS = 4
FORMATS = ("png", "npz")
_MARK = mark("reconstruct")
_COLUMNS = 8
_FRAMES_PER_REPORT = 512
_PIXELS_PER_JOB = 2**25  # 8,192 frames of 64×64: few GPU calls, and bounded memory


@dataclass(frozen=True)
class RoundTrip:
    frames: np.ndarray

    def __call__(self, world: World, report: Report) -> tuple[np.ndarray, np.ndarray]:
        report("Reconstructing", 0)
        tokens = world.encode(self.frames)
        return tokens, world.decode(tokens)

    def gpu_seconds(self) -> float:
        return frames_cost(self.frames)


@dataclass(frozen=True)
class Reconstruction:
    """Arrays are [clips, frames, ...]."""

    world: World
    footage_name: str
    original: np.ndarray
    reconstruction: np.ndarray
    tokens: np.ndarray
    frame_indices: np.ndarray
    summary: dict[str, Any]

    def panels(self) -> dict[str, np.ndarray]:
        return {
            "Original": self.original,
            "Reconstruction": self.reconstruction,
            "Error": error_map(self.reconstruction, self.original),
            "Tokens": token_colours(self.tokens, self.world.patch_size),
        }

    def save(self, path: Path) -> None:
        if path.suffix.lower() == ".npz":
            names = ("original", "reconstruction", "tokens", "frame_indices")
            write_npz(path, {name: getattr(self, name) for name in names}, _MARK)
            return
        scores = f": {self.summary['psnr']:.1f} dB (thumbnail {self.summary['baseline_psnr']:.1f})"
        zoom = zoom_for(self.original, 256 if self.original.shape[1] == 1 else 128)
        panels = [
            labelled(grid(_wrapped(frames), zoom), title + scores * (title == "Reconstruction"))
            for title, frames in self.panels().items()
        ]
        save_png(
            path, stack([stack(panels[:2], across=True), stack(panels[2:], across=True)]), _MARK
        )


def check_request(num_frames: object, fps: object, seed: object) -> tuple[int, float | None, int]:
    """Callers may check first, so that a mistake costs no download."""
    return (
        whole_number("The frame count", num_frames, 1, MAX_FRAMES),
        check_fps(fps),
        check_seed(seed),
    )


def reconstruct(
    world: World,
    footage: Footage,
    *,
    num_frames: int = 4,
    fps: float | None = None,
    seed: int = 0,
    part: range | None = None,
    run: Runner = run_here,
) -> Reconstruction:
    """Up to four clips, as many as fit in MAX_FRAMES. A seed picks the same ones for any world."""
    num_frames, fps, seed = check_request(num_frames, fps, seed)
    stride = stride_for(footage.fps, fps or default_fps(footage.facts.game))
    part, count = part or scoring_part(world, footage), min(MAX_CLIPS, MAX_FRAMES // num_frames)
    indices, frames = footage.pick_clips(part, np.arange(num_frames) * stride, count, seed)
    if not len(indices):
        longest = footage.longest_shot(part)
        raise WorldletError(
            f"{footage.name} is too short for {num_frames} frames at {footage.fps / stride:.3g}"
            f" fps: its longest held-out stretch without a cut gives {-(-longest // stride)}. Ask"
            " for fewer frames or a higher fps."
        )
    original = world.fit(frames)
    (tokens, decoded), device, device_note = run(world, RoundTrip(original))
    notes = footage_notes(world, footage)
    if device_note:
        notes.append(device_note)
    if fps and fps > round(footage.fps):
        notes.append(f"{fps:g} fps is capped at the footage's own {footage.fps:.3g} fps.")
    summary = {
        "psnr": psnr(decoded, original),
        "baseline_psnr": psnr(thumbnail(original), original),
        "stride": stride,
        "fps": footage.fps / stride,
        "bits_per_token": world.bits_per_token,
        "world": world.name,
        "device": device,
        "held_out": is_held_out(world, footage),
        "notes": notes,
    }
    return Reconstruction(
        world, footage.name, original, decoded, tokens, indices + footage.facts.first_frame, summary
    )


def _wrapped(clips: np.ndarray) -> np.ndarray:
    """A clip too long for one row goes on in the next."""
    if clips.shape[1] <= _COLUMNS:
        return clips
    padded = np.pad(clips, [(0, 0), (0, -clips.shape[1] % _COLUMNS), (0, 0), (0, 0), (0, 0)])
    return padded.reshape(-1, _COLUMNS, *clips.shape[2:])


@dataclass(frozen=True)
class Encoding:
    frames: np.ndarray

    def __call__(self, world: World, report: Report) -> np.ndarray:
        parts = []
        for start in range(0, len(self.frames), _FRAMES_PER_REPORT):
            report("Encoding", start / len(self.frames))
            parts.append(world.encode(self.frames[start : start + _FRAMES_PER_REPORT]))
        return np.concatenate(parts)

    def gpu_seconds(self) -> float:
        return frames_cost(self.frames)


def tokenize(world: World, footage: Footage, out: Path, run: Runner = run_here) -> None:
    """Writes `tokens` [frames, H / patch, W / patch], with the `fps` and the `cuts`."""
    height, width = world.fit(footage[0]).shape[:2]
    size = max(1, _PIXELS_PER_JOB // max(height * width, footage.shape[1] * footage.shape[2]))
    jobs = (Encoding(world.fit(footage[at : at + size])) for at in range(0, len(footage), size))
    shape = len(footage), height // world.patch_size, width // world.patch_size
    tokens = Rows(shape, np.int64, (run(world, job).result for job in jobs))
    write_npz(
        out,
        {"tokens": tokens, "fps": np.array(footage.fps), "cuts": np.array(footage.cuts, np.int64)},
    )
