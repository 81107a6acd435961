"""Pieces of HTML for results. Frames are sent at their own size, and enlarged crisply by CSS."""

import base64
import html
import io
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


def image(frame: np.ndarray, description: str) -> str:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "png")
    source = base64.b64encode(buffer.getvalue()).decode()
    height, width = frame.shape[:2]
    return (
        f'<img src="data:image/png;base64,{source}" width="{width}" height="{height}"'
        f' alt="{text(description)}">'
    )


def section(title: str, about: str, body: str) -> str:
    """`body` is HTML; the others are text."""
    return (
        f'<section class="panel"><h3>{text(title)}</h3><p'
        f' class="about">{text(about)}</p>{body}</section>'
    )


def figures(items: Iterable[tuple[str, str]]) -> str:
    """Headline numbers, each over what it means."""
    cells = (
        f"<div><b>{text(value)}</b><span>{text(meaning)}</span></div>" for value, meaning in items
    )
    return f'<div class="figures">{"".join(cells)}</div>'


def story(sentence: str, notes: Iterable[str]) -> str:
    remarks = "".join(f"<li>{text(note)}</li>" for note in notes)
    paragraph = f'<p class="story">{text(sentence)}</p>'
    return f'{paragraph}<ul class="notes">{remarks}</ul>' if remarks else paragraph


def alert(message: object) -> str:
    return f'<p class="alert" role="alert">{text(message)}</p>'


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def world_name(name: str) -> str:
    """A private name is a key to the world, and has no place in a screenshot."""
    return "your world" if is_private(name) else f"the world “{name}”"


def device_name(device: str) -> str:
    return "the CPU" if device == "cpu" else "a GPU"
