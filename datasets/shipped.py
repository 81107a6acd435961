"""The form that built-in footage ships in: a near-lossless video, and its facts as JSON."""

import json
import string
from pathlib import Path

import numpy as np

from datasets.cache import Facts, write_cache
from datasets.decode import Video
from datasets.footage import Footage
from utils.files import write_text
from utils.video import video_writer

_KEYS = string.digits + string.ascii_letters  # one character per frame


def pack(footage: Footage, video: Path) -> None:
    with video_writer(video, footage.fps, archive=True) as add:
        for frame in footage.in_order(range(len(footage))):
            add(frame)
    pressed = np.arange(0) if footage.actions is None else footage.actions
    facts = {
        "fps": footage.fps,
        "action_names": footage.action_names,
        "actions": "".join(_KEYS[action] for action in pressed),
        "cuts": footage.cuts,
    }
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
    with write_cache(cache, facts) as writer:
        for picture in Video(video, video.name):
            writer.add(picture.rgb(picture.size))
