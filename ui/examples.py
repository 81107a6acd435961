"""What "Use via API" shows for each parameter: a description, and an example that runs."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import gradio as gr
from gradio_client.snippet import generate_code_snippets
from starlette.responses import FileResponse
from starlette.routing import Route

from datasets.opening import open_footage
from ui.controls import FIRST_GAME
from ui.files import keep_while_running, result_path
from utils.video import video_writer

_ABOUT = {
    "game": "A name from /games.",
    "num_frames": "How many frames: up to 32 to reconstruct, and 256 to dream.",
    "fps": "Frames a second, from 1 to 120. None is the game's own rate.",
    "seed": "Picks the clips, and the dream's chances.",
    "world": "A name from /worlds or /create_world. Empty is the game's own, or base.",
    "format": "The file to return: png or npz from /reconstruct; mp4, gif or npz from /rollout.",
    "actions": "Empty for the real ones, random, or a script such as right*8, jump, none*4.",
    "video": "A video, a GIF or a file of arrays, as handle_file('clip.mp4'). No URL but this one.",
    "seconds": "Of training: from 5 to 60 on ZeroGPU, and to 600 elsewhere.",
}
_EXIT = "\nglobalThis.process?.exit(); // in Node, where the client would stay connected"
_FRAMES = 600


@functools.cache
def video() -> Path:
    footage, path = open_footage(FIRST_GAME), result_path("example.mp4")
    with video_writer(path, footage.fps) as add:
        for frame in footage[:_FRAMES]:
            add(frame)
    return keep_while_running(path)


ROUTE = Route("/example.mp4", lambda _: FileResponse(video()))


def video_url(page: gr.Blocks) -> str:
    host = os.environ.get("SPACE_HOST", "").partition(",")[0]
    root = f"https://{host}" if host else page.share_url or page.local_url or ""
    return root.rstrip("/") + ROUTE.path


def describe(parameter: dict[str, Any], page: gr.Blocks) -> None:
    name, url = parameter["parameter_name"], video_url(page)
    file = {"path": url, "url": url, "meta": {"_type": "gradio.FileData"}}
    examples = {"game": FIRST_GAME.name, "video": file}
    parameter["example_input"] = examples.get(name, parameter["parameter_default"])
    parameter["label"] = parameter["python_type"]["description"] = _ABOUT[name]


def snippets(name: str, endpoint: dict, root: str, **options: Any) -> dict[str, str]:
    """Gradio's, mended. Its bash reads the call's id in a subshell, and uploads a file that is not
    there. Its JavaScript never hangs up.
    """
    found = generate_code_snippets(name, endpoint, root, **options)
    bash = re.sub(r"read EVENT_ID; .*", r"{ \g<0>; }", found["bash"])
    bash = bash.replace("$(curl", f"$(curl -s {root}{ROUTE.path} | curl")
    bash = bash.replace("/path/to/your/file", "-;filename=example.mp4")
    return found | {"bash": bash, "javascript": found["javascript"] + _EXIT}
