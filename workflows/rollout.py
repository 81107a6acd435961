"""A dream beside the real footage that it started from."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import Footage, stride_for
from models.world import World
from training.heldout import clip_starts, longest_shot, recorded_actions, scoring_part, step_stride
from utils.errors import WorldletError, whole_number
from utils.figures import labelled, stack, zoom_for
from utils.metrics import psnr
from utils.npz import Rows, write_npz
from utils.progress import Report, silent
from utils.resize import enlarge
from utils.video import video_writer
from workflows.choices import check_fps, check_seed, default_fps, footage_notes
from workflows.dreaming import Dreamed, Dreaming, InMemory, WholeDream
from workflows.jobs import Runner
from workflows.script import parse_script

MAX_STEPS = 256  # on the page and the API
FORMATS = ("mp4", "gif", "npz")


def check_request(num_frames: object, fps: object, seed: object, most: int | None = None) -> tuple[int, float | None, int]:
    """Callers may check first, so that a mistake costs no download."""
    return whole_number("The frame count", num_frames, 1, most), check_fps(fps), check_seed(seed)


class Rollout:
    """Picks a held-out place to start from; `save` then dreams, scores and writes in one pass.

    A seed picks the same place for any world. The real footage ends at the next cut, and the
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
    ) -> None:
        count, asked, seed = check_request(num_frames, fps, seed)
        script = parse_script(actions, world.actions, seed)
        self.world, self.footage, self.device = world, footage, world.device.type
        self.notes = footage_notes(world, footage)
        fps = asked or default_fps(footage.facts.game)
        stride = step_stride(world, footage, fps)
        every = max(1, stride_for(footage.fps, fps) // stride)
        self.stride, self.fps = stride * every, footage.fps / (stride * every)
        if fps > round(footage.fps) / stride:
            limit = "the footage has" if stride == 1 else f"{world.name} steps at"
            self.notes += [f"{fps:g} fps is capped: {limit} {self.fps:.3g} fps."] * bool(asked or stride > 1)
        if every > 1:
            self.notes.append(f"{world.name} steps at {footage.fps / stride:.3g} fps, so one step in {every} is shown.")
        if script and script.length > count:
            self.notes.append(f"Only the first {count} of the script's {script.length} actions are played.")

        real = self._choose(count, stride, seed)
        self.context = world.fit(footage[np.array(real[: world.context_length])])
        self.truth_indices = real[world.context_length + every - 1 :: every]
        if len(self.truth_indices) < count:
            self.notes.append(f"The real shot ends after {len(self.truth_indices)} frames; the rest is unscored.")
        recorded = recorded_actions(world, footage, np.array(real[:-1]))
        real_kind = "inferred" if recorded is None else "recorded"
        self.action_source = real_kind if script is None else "script" if script.runs else "random"

        def read(start: int, stop: int) -> np.ndarray:
            return world.fit(footage[np.array(real[start:stop])])

        self.dreaming = Dreaming(read, len(real), recorded, script, count, every, seed)
        self._lists: dict[str, list[Any]] = {}

    def dream_whole(self, run: Runner, *, compare_actions: bool = False) -> tuple[list[Dreamed], np.ndarray | None]:
        """All frames in one job, for `save`; and if asked, one frame under every action."""
        steps = self.dreaming.count * self.dreaming.every
        if steps > MAX_STEPS:
            raise WorldletError(
                f"{self.dreaming.count} frames at {self.fps:.3g} fps take {steps} steps, and the "
                f"limit is {MAX_STEPS}. Ask for fewer frames or a higher fps."
            )
        loaded = InMemory(self.dreaming.read(0, self.dreaming.real_frames))
        job = WholeDream(dataclasses.replace(self.dreaming, read=loaded), compare_actions)
        (frames, compared), self.device, note = run(self.world, job)
        self.notes += [note] * bool(note)
        return frames, compared

    def truth(self, number: int) -> np.ndarray | None:
        scored = number < len(self.truth_indices)
        return self.world.fit(self.footage[self.truth_indices[number]]) if scored else None

    def save(self, path: Path, frames: Iterable[Dreamed] | None = None, report: Report = silent) -> dict[str, Any]:
        """Writes a video, a GIF or the arrays, and returns the summary. Holds one frame at a time."""
        pairs = self._scored(self.dreaming.frames(self.world) if frames is None else frames, report)
        if path.suffix.lower() == ".npz":
            self._write_arrays(path, pairs)
        else:
            self._write_video(path, pairs)
        return self._lists | {
            "action_source": self.action_source,
            "recorded_actions": self._recorded_names(),
            "fps": self.fps,
            "stride": self.stride,
            "world": self.world.name,
            "device": self.device,
            "notes": self.notes,
        }

    def _choose(self, count: int, stride: int, seed: int) -> range:
        """The real frames, a step apart: the context, then as much truth as there is."""
        footage, past = self.footage, self.world.context_length - 1
        part, lead = scoring_part(self.world, footage), past * self.stride
        longest = longest_shot(footage, part)
        scored = min(count, (longest - 1 - lead) // self.stride)
        if scored < 1:
            raise WorldletError(
                f"{footage.name} is too short for a rollout at {self.fps:.3g} fps: that takes "
                f"{lead + self.stride + 1} held-out frames without a cut, and it has {longest}."
            )
        starts = clip_starts(footage, part, lead + scored * self.stride + 1)
        last = int(np.random.default_rng(seed).choice(starts)) + lead
        return range(last - past * stride, last + scored * self.stride + 1, stride)

    def _scored(self, frames: Iterable[Dreamed], report: Report) -> Iterator[tuple[Dreamed, np.ndarray | None]]:
        names = self.world.actions
        self._lists = lists = {"psnr": [], "baseline_psnr": [], "actions": [], "inferred_actions": []}
        for number, dreamed in enumerate(frames):
            report("Dreaming", number / self.dreaming.count)
            truth = self.truth(number)
            for name, guess in (("psnr", dreamed.frame), ("baseline_psnr", self.context[-1])):
                lists[name].append(None if truth is None else psnr(guess, truth))
            lists["actions"].append(names[dreamed.action])
            lists["inferred_actions"].append(None if dreamed.inferred is None else names[dreamed.inferred])
            yield dreamed, truth

    def _recorded_names(self) -> list[str] | None:
        """The footage's own keys, whether or not this world knows them."""
        pressed, step = self.footage.actions, self.stride // self.dreaming.every
        if pressed is None:
            return None
        return [self.footage.action_names[pressed[index - step]] for index in self.truth_indices]

    def _write_video(self, path: Path, pairs: Iterator[tuple[Dreamed, np.ndarray | None]]) -> None:
        zoom = zoom_for(self.context, 256 if path.suffix.lower() == ".gif" else 384)

        def picture(real: np.ndarray, real_label: str, dream: np.ndarray, dream_label: str) -> np.ndarray:
            sides = labelled(enlarge(real, zoom), real_label), labelled(enlarge(dream, zoom), dream_label)
            return stack(sides, across=True)

        with video_writer(path, self.fps) as add:
            last = self.context[-1]
            add(picture(last, "Real", last, "Dream starts here"))
            for number, (dreamed, truth) in enumerate(pairs, 1):
                real = (last // 3, "Real (ended)") if truth is None else (last := truth, "Real")
                add(picture(*real, dreamed.frame, f"Dream {number}: {self.world.actions[dreamed.action]}"))

    def _write_arrays(self, path: Path, pairs: Iterator[tuple[Dreamed, np.ndarray | None]]) -> None:
        count, scored, shape = self.dreaming.count, len(self.truth_indices), self.context.shape[1:]

        def actions() -> Iterator[np.ndarray]:
            yield np.array([self.world.actions.index(name) for name in self._lists["actions"]])

        truths = (self.world.fit(self.footage[index]) for index in self.truth_indices)
        arrays: dict[str, np.ndarray | Rows] = {
            "context": self.context,
            "truth": Rows((scored, *shape), np.uint8, truths),
            "frames": Rows((count, *shape), np.uint8, (dreamed.frame for dreamed, _ in pairs)),
            "actions": Rows((count,), np.int64, actions()),
            "action_names": np.array(self.world.actions),
            "frame_indices": np.array(self.truth_indices) + self.footage.facts.first_frame,
        }
        write_npz(path, arrays)
