"""A dream beside the real footage that it started from, and its files."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets.footage import Footage, stride_for
from evaluation.endurance import is_still
from evaluation.heldout import is_held_out, recorded_actions, scoring_part, step_stride
from models.world import World
from utils.errors import WorldletError, whole_number
from utils.figures import labelled, stack, zoom_for
from utils.frames import enlarge, psnr
from utils.npz import Rows, write_npz
from utils.outputs import mark
from utils.progress import Report, silent
from utils.video import video_writer
from workflows.choices import check_fps, check_seed, default_fps, footage_notes
from workflows.dreaming import Dreamed, Dreaming, InMemory, WholeDream
from workflows.jobs import Runner
from workflows.script import parse_script

MAX_STEPS = 256  # on the page and the API
_STARTS_TRIED, _STEPS_TRIED = 12, 16
_LIVELY = 0.5  # the share of steps in which something moves, at a good start
_FROZEN = 8  # frames
FORMATS = ("mp4", "gif", "npz")
_MARK = mark("rollout")


def check_request(
    num_frames: object, fps: object, seed: object, most: int | None = None
) -> tuple[int, float | None, int]:
    """Callers may check first, so that a mistake costs no download."""
    return whole_number("The frame count", num_frames, 1, most), check_fps(fps), check_seed(seed)


class Rollout:
    """Picks a held-out place to start from; `save` then dreams, scores and writes in one pass.

    A seed picks the same place for any world, and one where something moves.
    The real footage ends at the next cut, and the
    dream goes on from there unscored.
    """

    def __init__(
        self,
        world: World,
        footage: Footage,
        *,
        num_frames: int = 16,
        fps: float | None = None,
        actions: str = "",
        seed: int = 0,
        part: range | None = None,
    ) -> None:
        count, fps, seed = check_request(num_frames, fps, seed)
        world.require("dream")
        script = parse_script(actions, world.actions, seed)
        self.world, self.footage, self.device = world, footage, world.device.type
        wanted = fps or default_fps(footage.facts.game)
        step = step_stride(world, footage, wanted)
        every = max(1, stride_for(footage.fps, wanted) // step)
        self.stride, self.fps = step * every, footage.fps / (step * every)

        self._real = self._choose(part or scoring_part(world, footage), count, step, seed)
        self.context = self._read(0, world.context_length)
        self.truth_indices = self._real[world.context_length + every - 1 :: every]
        recorded = recorded_actions(world, footage, np.array(self._real))
        self.dreaming = Dreaming(self._read, len(self._real), recorded, script, count, every, seed)
        self.notes = [*footage_notes(world, footage), *self._notes(wanted, asked=fps is not None)]

    def dream_whole(
        self, run: Runner, *, explain: bool = False
    ) -> tuple[list[Dreamed], np.ndarray | None]:
        """All frames in one job, for `save`; and to `explain`, one frame under every action."""
        steps = self.dreaming.count * self.dreaming.every
        if steps > MAX_STEPS:
            raise WorldletError(
                f"{self.dreaming.count} frames at {self.fps:.3g} fps take {steps} steps, and the "
                f"limit is {MAX_STEPS}. Ask for fewer frames or a higher fps."
            )
        loaded = InMemory(self.dreaming.read(0, self.dreaming.real_frames))
        job = WholeDream(dataclasses.replace(self.dreaming, read=loaded), explain)
        (frames, compared), self.device, note = run(self.world, job)
        if note:
            self.notes.append(note)
        return frames, compared

    def truth(self, number: int) -> np.ndarray | None:
        scored = number < len(self.truth_indices)
        return self.world.fit(self.footage[self.truth_indices[number]]) if scored else None

    def save(
        self, path: Path, frames: list[Dreamed] | None = None, report: Report = silent
    ) -> dict[str, Any]:
        """Writes a video, a GIF or the arrays, a frame at a time, and returns the summary."""
        lists: dict[str, list[Any]] = defaultdict(list)
        shown = self._scored(frames or self.dreaming.frames(self.world), lists, report)
        if path.suffix.lower() == ".npz":
            write_arrays(
                path,
                shown,
                self.dreaming.count,
                context=self.context,
                truths=(self.world.fit(self.footage[index]) for index in self.truth_indices),
                frame_indices=np.array(self.truth_indices) + self.footage.facts.first_frame,
                action_names=self.world.actions,
            )
        else:
            write_video(path, self.context[-1], shown, self.fps)
        return {
            **lists,
            "action_source": self.dreaming.action_source,
            "recorded_actions": self._recorded_names(),
            "fps": self.fps,
            "stride": self.stride,
            "world": self.world.name,
            "device": self.device,
            "held_out": is_held_out(self.world, self.footage),
            "notes": self.notes,
        }

    def _choose(self, part: range, count: int, stride: int, seed: int) -> range:
        """The real frames, a step apart: the context, then as much truth as there is."""
        footage, past = self.footage, self.world.context_length - 1
        lead = past * self.stride
        longest = footage.longest_shot(part)
        scored = min(count, (longest - 1 - lead) // self.stride)
        if scored < 1:
            raise WorldletError(
                f"{footage.name} is too short for a rollout at {self.fps:.3g} fps: that takes "
                f"{lead + self.stride + 1} held-out frames without a cut, and it has {longest}."
            )
        lasts = footage.clip_starts(part, lead + scored * self.stride + 1, moving=True) + lead
        rng, best = np.random.default_rng(seed), (-1.0, 0)
        for _ in range(_STARTS_TRIED):
            last = int(rng.choice(lasts))
            ahead = footage[last + np.arange(min(scored, _STEPS_TRIED) + 1) * self.stride]
            best = max(best, (1 - is_still(ahead[:-1], ahead[1:]).mean(), last))
            if best[0] >= _LIVELY:
                break
        last = best[1]
        return range(last - past * stride, last + scored * self.stride + 1, stride)

    def _read(self, start: int, stop: int) -> np.ndarray:
        return self.world.fit(self.footage[np.array(self._real[start:stop])])

    def _scored(
        self, frames: Iterable[Dreamed], lists: dict[str, list[Any]], report: Report
    ) -> Iterator[Shown]:
        """Adds each frame's scores and actions to `lists` as it goes by."""
        names, last, still = self.world.actions, self.context[-1], 0
        for number, (frame, action, inferred, *_) in enumerate(frames):
            last, still = frame, still + 1 if is_still(last, frame) else 0
            report("Dreaming", number / self.dreaming.count)
            truth = self.truth(number)
            for name, guess in (("psnr", frame), ("baseline_psnr", self.context[-1])):
                lists[name].append(None if truth is None else psnr(guess, truth))
            lists["actions"].append(names[action])
            lists["inferred_actions"].append(None if inferred is None else names[inferred])
            yield Shown(frame, truth, names[action])
        if still >= max(_FROZEN, self.dreaming.count / 2):
            self.notes.append(
                f"The dream is frozen: its last {still} frames are all alike. A high score then "
                "only means that little happens in the real ones."
            )

    def _recorded_names(self) -> list[str] | None:
        """The footage's own keys, whether or not this world knows them."""
        pressed, names = self.footage.actions, self.footage.action_names
        if pressed is None:
            return None
        return [names[pressed[index - self._real.step]] for index in self.truth_indices]

    def _notes(self, fps: float, *, asked: bool) -> Iterator[str]:
        """Wherever the result differs from what was asked for."""
        step, dreaming, name = self._real.step, self.dreaming, self.world.name
        if fps > round(self.footage.fps) / step and (asked or step > 1):
            limit = "the footage has" if step == 1 else f"{name} steps at"
            yield f"{fps:g} fps is capped: {limit} {self.fps:.3g} fps."
        if dreaming.every > 1:
            rate = self.footage.fps / step
            yield f"{name} steps at {rate:.3g} fps, so one step in {dreaming.every} is shown."
        if dreaming.script and dreaming.script.length > dreaming.count:
            yield f"Only the first {dreaming.count} of the script's actions are played."
        if len(self.truth_indices) < dreaming.count:
            scored = len(self.truth_indices)
            yield f"The real shot ends after {scored} frames; the rest is unscored."


class Shown(NamedTuple):
    frame: np.ndarray
    truth: np.ndarray | None
    action: str


def write_video(path: Path, start: np.ndarray, shown: Iterable[Shown], fps: float) -> None:
    """The real frames beside the dreamed ones, after one picture of where both begin."""
    side = 256 if path.suffix.lower() == ".gif" else 384

    def half(frame: np.ndarray, label: str) -> np.ndarray:
        return labelled(enlarge(frame, zoom_for(start, side)), label, side // 16)

    with video_writer(path, fps, _MARK) as add:
        last = start
        add(stack([half(start, "Real"), half(start, "Dream starts here")], across=True))
        for number, (frame, truth, action) in enumerate(shown, 1):
            if truth is None:
                real = half(last // 3, "Real (ended)")
            else:
                real, last = half(truth, "Real"), truth
            add(stack([real, half(frame, f"Dream {number}: {action}")], across=True))


def write_arrays(
    path: Path,
    shown: Iterable[Shown],
    count: int,
    *,
    context: np.ndarray,
    truths: Iterable[np.ndarray],
    frame_indices: np.ndarray,
    action_names: Sequence[str],
) -> None:
    played: list[int] = []

    def frames() -> Iterator[np.ndarray]:
        for each in shown:
            played.append(action_names.index(each.action))
            yield each.frame

    arrays: dict[str, np.ndarray | Rows] = {
        "context": context,
        "truth": Rows((len(frame_indices), *context.shape[1:]), np.uint8, truths),
        "frames": Rows((count, *context.shape[1:]), np.uint8, frames()),
        "actions": Rows((count,), np.int64, [played]),  # full once `frames` has been written
        "action_names": np.array(action_names),
        "frame_indices": frame_indices,
    }
    write_npz(path, arrays, _MARK)
