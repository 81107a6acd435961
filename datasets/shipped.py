"""The form that built-in footage ships in: near-lossless video, and its facts as JSON.

NAME.mp4 goes on in NAME.2.mp4 and so forth, so that no file is too large for plain git.
"""

import json
import string
from pathlib import Path

import numpy as np

from datasets.cache import Facts, write_cache
from datasets.footage import Footage
from datasets.importing.video import Video
from utils.files import write_text
from utils.video import video_writer

_KEYS = string.digits + string.ascii_letters  # one character per frame


def pack(footage: Footage, video: Path, *, crf: float = 7, parts: int = 1) -> None:
    """Choose `crf` so that the decoded frames lie at least 44 dB from the raw ones.

    `racer` has 11.7 and `freedoom` 9.3, each in two parts.
    """
    for part, indices in enumerate(np.array_split(np.arange(len(footage)), parts)):
        with video_writer(_part(video, part), footage.fps, archive_crf=crf) as add:
            for frame in footage.in_order(range(indices[0], indices[-1] + 1)):
                add(frame)
    pressed = np.arange(0) if footage.actions is None else footage.actions
    facts: dict[str, object] = {
        "fps": footage.fps,
        "parts": parts,
        "action_names": footage.action_names,
        "actions": "".join(_KEYS[action] for action in pressed),
        "cuts": footage.cuts,
    }
    if footage.rewards is not None and footage.ends is not None:
        paid = np.flatnonzero(footage.rewards)
        facts["rewards"] = [[int(step), float(footage.rewards[step])] for step in paid]
        facts["ends"] = np.flatnonzero(footage.ends).tolist()
    write_text(video.with_suffix(".json"), json.dumps(facts) + "\n")


def unpack(video: Path, cache: Path) -> None:
    stored = json.loads(video.with_suffix(".json").read_bytes())
    facts = Facts(
        fps=stored["fps"],
        cuts=stored["cuts"],
        actions=np.array([_KEYS.index(key) for key in stored["actions"]]),
        action_names=tuple(stored["action_names"]),
        game=video.stem,
    )
    if "ends" in stored:
        steps, paid = range(len(stored["actions"])), dict(stored["rewards"])
        facts.rewards = np.array([paid.get(step, 0.0) for step in steps])
        facts.ends = np.isin(steps, stored["ends"])
    with write_cache(cache, facts) as writer:
        for part in range(stored.get("parts", 1)):
            for picture in Video(_part(video, part), video.name):
                writer.add(picture.rgb(picture.size))


def _part(video: Path, part: int) -> Path:
    return video.with_suffix(f".{part + 1}.mp4") if part else video
