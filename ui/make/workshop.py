"""All that one visitor has made. It is the server's, so a reload loses nothing."""

import re
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasets.catalog import Game
from datasets.footage import Footage
from ui import kept
from ui.files import kept_minutes, result_path
from ui.make.adapt import write_zip
from ui.progress import visitor
from utils.errors import WorldletError

if TYPE_CHECKING:
    from ui.make.making import Making

_DESERTED = 60  # seconds with no page open


@dataclass
class Made:
    """A private world: trained here, opened from a zip, or reached by its link."""

    name: str
    title: str  # of its footage or its file
    label: str = ""
    shown: str = ""  # as HTML
    summary: dict[str, Any] = field(default_factory=dict)
    source: Game | Path | None = None  # what it was trained on here, and those frames
    footage: Footage | None = None
    shareable: bool = False  # whether all of its training was on that Hub game

    _zip: Path | None = None

    def zip(self) -> Path:
        if not (folder := kept.private_folder(self.name)):
            raise WorldletError("That world has just been deleted, as its time was up.")
        if not (self._zip and self._zip.exists()):
            name = re.sub(r"\W+", "-", f"{Path(self.title).stem[:40]} {self.name[-4:]}").strip("-")
            write_zip(folder, file := result_path(f"{name}.zip"))
            self._zip = file
        return self._zip


class Workshop:
    def __init__(self) -> None:
        self.making: Making | None = None
        self.upload: Path | None = None
        self.message = ""  # why the last training gave no world
        self.lock, self.used = threading.Lock(), time.monotonic()
        self.pages: set[str | None] = set()  # that are open
        self.left: float | None = None  # when one last closed
        self._made: list[Made] = []

    @property
    def worlds(self) -> list[Made]:
        """Newest first."""
        return [made for made in reversed(self._made) if kept.private_folder(made.name)]

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(made.label, made.name) for made in self.worlds]

    @property
    def deserted(self) -> bool:
        return not self.pages and self.left is not None and time.monotonic() - self.left > _DESERTED

    def add(self, made: Made) -> None:
        with self.lock:
            made.label = made.label or f"Yours {len(self._made) + 1}: {made.title[:40]}"
            self._made.append(made)

    def find(self, name: object) -> Made | None:
        return next((made for made in self.worlds if made.name == name), None)


_workshops: dict[str | None, Workshop] = {}  # by owner, and by each of an owner's pages
_lock = threading.Lock()


def my_workshop() -> Workshop:
    """The caller's. A gradio_client has one of its own."""
    with _lock:
        for key, old in list(_workshops.items()):
            if not old.making and time.monotonic() - old.used > 120 * kept_minutes():
                del _workshops[key]
        workshop = _workshops.setdefault(visitor(), Workshop())
        workshop.used = time.monotonic()
        workshop.pages.add(visitor())
    return workshop


def enter(owner: object) -> Workshop:
    """A page has loaded. `owner` is a secret that its browser keeps."""
    if isinstance(owner, str) and re.fullmatch(r"[0-9a-f]{32}", owner):
        with _lock:
            _workshops[visitor()] = _workshops.setdefault(f"owner {owner}", Workshop())
    return my_workshop()


def leave() -> None:
    if workshop := _workshops.get(visitor()):
        workshop.pages.discard(visitor())
        workshop.left = time.monotonic()
