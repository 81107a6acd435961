"""How many splices are found, and how many cuts are imagined in fast scrolling.

Everything goes through H.264 and a real import. The baseline is the plain rule: a cut is where
over 0.6 of one frame's edges lie outside the other's dilated edges.
"""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.report import Options, Row
from datasets import import_footage, open_footage
from tests.rigs.footage import episode, in_window, write_video
from utils.edges import edge_change
from utils.frames import resize_frames

SIDE, SPLICES, PIECE = 128, 150, 10
VIEWS = {
    "bare": (False, "auto"),
    "window, cropped": (True, "auto"),
    "window, left in": (True, "none"),
}


def shots_of(source: str | Path, size: int) -> list[np.ndarray]:
    footage = open_footage(source, size=size, crop="none")
    shots = footage.shots(range(len(footage)))
    return [footage[shot.start : shot.stop] for shot in shots if len(shot) > 2 * PIECE][:40]


def spliced(scenes: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Pieces of which no two neighbours come from the same scene."""
    order = rng.integers(1, len(scenes), SPLICES + 1).cumsum() % len(scenes)
    return [
        scenes[n][rng.integers(len(scenes[n]) - PIECE) :][: rng.integers(6, PIECE + 1)]
        for n in order
    ]


def scrolled(scenes: list[np.ndarray], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each scene as it is and at twice its speed; then pans of up to a quarter screen a frame."""
    for scene in scenes[:12]:
        yield from (scene[:100], scene[:200:2])
    panorama = np.hstack([scenes[n % len(scenes)][rng.integers(PIECE)] for n in range(24)])
    for top_speed in (SIDE // 16, SIDE // 8, SIDE // 4):
        places = (top_speed * np.minimum(1, np.abs(np.sin(np.arange(200) / 25)) * 2)).cumsum()
        yield np.stack(
            [panorama.take(np.arange(SIDE) + int(x), axis=1, mode="wrap") for x in places]
        )


def detect(pieces: list[np.ndarray], view: str, folder: Path) -> tuple[set[int], list[set[int]]]:
    """Where the pieces join, and the cuts that we and the plain rule find."""
    window, crop = VIEWS[view]
    frames = itertools.chain(*pieces)
    video = write_video(
        folder / "clip.mp4", in_window(frames) if window else frames, options={"crf": "20"}
    )
    footage = import_footage(video, folder / "clip.h5", crop=crop)
    plain = np.flatnonzero(edge_change(footage[:-1], footage[1:]) > 0.6) + 1
    return set(np.cumsum([len(piece) for piece in pieces[:-1]])), [set(footage.cuts), set(plain)]


def measure(options: Options) -> Iterator[Row]:
    rng = np.random.default_rng(1)  # the thresholds were tuned on 0
    groups = {
        "made-up games": [episode(int(seed), SIDE) for seed in rng.integers(2**31, size=30)],
        "CoinRun levels": [resize_frames(shot, SIDE, SIDE) for shot in shots_of("coinrun", 64)],
    }
    if options.clips:
        groups["real clips"] = [s for clip in options.real_clips() for s in shots_of(clip, SIDE)]
    with tempfile.TemporaryDirectory() as folder:
        for name, scenes in groups.items():
            cut_up, fast = spliced(scenes, rng), list(scrolled(scenes, rng))
            steps = sum(len(piece) - 1 for piece in fast)
            for view in VIEWS:
                joins, found = detect(cut_up, view, Path(folder))
                true_joins, imagined = detect(fast, view, Path(folder))
                ours, plain = (
                    f"{len(joins & cuts) / len(joins):.1%} found, {len(false - true_joins)} false"
                    for cuts, false in zip(found, imagined, strict=True)
                )
                yield Row(
                    f"{name}, {view}", f"{ours} in {steps:,} frames", f"{plain} by the plain rule"
                )
