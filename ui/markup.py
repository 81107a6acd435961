"""Pieces of HTML for results. Frames are sent at their own size, and enlarged crisply by CSS."""

import base64
import html
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from ui.kept import is_private

STATIC = Path(__file__).parent / "static"
TRAINED = {True: "never trained on", False: "may have trained on"}  # by whether it was held out


def text(value: object) -> str:
    """Anything at all, as text. Gradio reads HTML as a template, so its signs are escaped too."""
    return html.escape(str(value)).translate({ord(sign): f"&#{ord(sign)};" for sign in "${}`\\"})


def without_flags(message: object) -> str:
    """Leaves out the sentences, after the first, that advise a flag of the command line."""
    first, *rest = re.split(r"(?<=\.) ", str(message))
    return " ".join([first, *(each for each in rest if not re.search(r"(^| )--[a-z]", each))])


def script(name: str) -> str:
    return (STATIC / f"{name}.js").read_text("utf-8")


def data(**values: object) -> str:
    """An attribute for a script to read."""
    return f'data-facts="{text(json.dumps(values))}"'


def image_url(frame: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def image(frame: np.ndarray, description: str) -> str:
    height, width = frame.shape[:2]
    return (
        f'<img src="{image_url(frame)}" width="{width}" height="{height}"'
        f' alt="{text(description)}">'
    )


def section(title: str, about: str, body: str) -> str:
    """`body` is HTML; the others are text."""
    return (
        f'<section class="panel"><h2>{text(title)}</h2><p'
        f' class="about">{text(about)}</p>{body}</section>'
    )


def grid(columns: int, cells: Iterable[str]) -> str:
    return f'<div class="grid" style="--columns:{columns}">{"".join(cells)}</div>'


def captioned(caption: str, body: str, *, first: bool = False) -> str:
    """`body` is HTML. A `first` one begins a row of its grid."""
    opening = '<figure class="first">' if first else "<figure>"
    return f"{opening}<figcaption>{text(caption) or '&nbsp;'}</figcaption>{body}</figure>"


def figures(items: Iterable[tuple[str, str]]) -> str:
    """Headline numbers, each over what it means."""
    cells = (
        f"<div><b>{text(value)}</b><span>{text(meaning)}</span></div>" for value, meaning in items
    )
    return f'<div class="figures">{"".join(cells)}</div>'


def story(sentence: str, notes: Iterable[str]) -> str:
    remarks = "".join(f"<li>{text(without_flags(note))}</li>" for note in notes)
    paragraph = f'<p class="story">{text(sentence)}</p>'
    return f'{paragraph}<ul class="notes">{remarks}</ul>' if remarks else paragraph


def hint(words: str) -> str:
    return f'<p class="about">{text(words)}</p>'


def source_link(path: str, words: str) -> str:
    """To a file of the project, as this server has it."""
    return f'<a href="read/{path}" target="_blank">{text(words)}</a>'


def alert(message: object) -> str:
    return f'<p class="alert" role="alert">{text(without_flags(message))}</p>'


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def world_name(name: str) -> str:
    """A private name is a key to the world, and has no place in a screenshot."""
    return "your world" if is_private(name) else f"the world “{name}”"


def device_name(device: str) -> str:
    return "the CPU" if device == "cpu" else "a GPU"
