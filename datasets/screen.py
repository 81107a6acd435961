"""The user's own screen and keyboard, through mss and pynput."""

import contextlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from utils.errors import WorldletError, cause, quoted
from utils.frames import resize_frame

INSTALL = 'pip install "mss>=10.2" "pynput>=1.8"'
_SMALLEST = 16  # pixels, each way
_WAYLAND = (
    "Wayland lets no program see another's window or keys. Log in with an X11 session, such as "
    '"Ubuntu on Xorg"; or start `Xephyr :9`, and run both the game and this command with '
    "`env -u WAYLAND_DISPLAY DISPLAY=:9` in front."
)
_MACOS = (
    "macOS has not allowed this. In System Settings, under Privacy & Security, turn on {} for "
    "your terminal. Then quit the terminal, open it again, and repeat the command."
)


class Region(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> "Region":
        try:
            return cls(*map(int, text.split(",")))
        except (TypeError, ValueError):
            raise WorldletError(f"A region is X,Y,W,H in pixels, not {quoted(text)}.") from None


class Screen:
    """All of the monitors, side by side."""

    def __init__(self, capture: Any) -> None:
        self._capture = capture
        self.whole = Region(*(capture.monitors[0][name] for name in Region._fields))

    def grab(self, region: Region, height: int, width: int) -> np.ndarray:
        """uint8 RGB of this size."""
        bgra = np.asarray(self._capture.grab(region._asdict()))
        return np.ascontiguousarray(resize_frame(bgra, height, width)[..., 2::-1])

    def check(self, region: Region) -> None:
        corner = np.subtract(region[:2], self.whole[:2])
        if corner.min() < 0 or (corner + region[2:] > self.whole[2:]).any():
            raise WorldletError(f"The region {region} reaches outside the screen, {self.whole}.")
        if min(region[2:]) < _SMALLEST:
            raise WorldletError(f"The region {region} is under {_SMALLEST} pixels one way.")

    def dragged_region(self) -> Region:
        """Covers the screen with a dimmed picture of itself, on which the user drags."""
        try:
            import tkinter

            from PIL import Image, ImageTk
        except ImportError:
            raise WorldletError("To drag needs Python's tkinter. Give --region X,Y,W,H.") from None
        left, top, width, height = self.whole
        picture, window = self.grab(self.whole, height, width) // 3 * 2, tkinter.Tk()
        window.overrideredirect(True)
        window.attributes("-topmost", True)
        window.geometry(f"{width}x{height}+{left}+{top}")
        canvas = tkinter.Canvas(window, cursor="crosshair", highlightthickness=0)
        canvas.pack(fill="both", expand=True)
        shown = ImageTk.PhotoImage(Image.fromarray(picture))
        canvas.create_image(0, 0, image=shown, anchor="nw")
        hint = "Drag across the game. A click gives up."
        canvas.create_text(width // 2, 60, text=hint, fill="yellow", font=("Helvetica", 20))
        box = canvas.create_rectangle(0, 0, 0, 0, outline="yellow", width=2)
        points: list[tuple[int, int]] = []

        def follow(event: Any) -> None:
            points.append((event.x, event.y))
            canvas.coords(box, *points[0], *points[-1])

        canvas.bind("<Button-1>", follow)
        canvas.bind("<B1-Motion>", follow)
        canvas.bind("<ButtonRelease-1>", lambda _: window.quit())
        window.mainloop()
        origin = canvas.winfo_rootx(), canvas.winfo_rooty()  # macOS keeps it under the menu bar
        window.destroy()
        if len(points) < 2:
            raise WorldletError("No region was dragged. Try again, or give --region X,Y,W,H.")
        first, last = np.sort(np.clip([points[0], points[-1]], 0, (width, height)), axis=0)
        return Region(*(first + origin).tolist(), *(last - first).tolist())


@contextlib.contextmanager
def open_screen() -> Iterator[Screen]:
    if not all(map(importlib.util.find_spec, ("mss", "pynput"))):
        raise WorldletError(f"Recording the screen needs two more packages. Run: {INSTALL}")
    import mss

    _check_permission()
    try:
        with mss.MSS() as capture:
            yield Screen(capture)
    except mss.ScreenShotError as error:
        raise WorldletError(
            f"The screen cannot be read: {cause(error)}. Run this on the desktop that shows the "
            "game, while it is unlocked."
        ) from error


def _check_permission() -> None:
    """Without it neither library fails: they see a wallpaper or a black screen, and no keys."""
    if os.environ.get("WAYLAND_DISPLAY"):
        raise WorldletError(_WAYLAND)
    if sys.platform == "darwin":
        import Quartz  # pynput needs it there

        asked = {
            "Screen Recording": Quartz.CGRequestScreenCaptureAccess(),
            "Input Monitoring": Quartz.CGRequestListenEventAccess(),
        }
        if refused := [name for name, allowed in asked.items() if not allowed]:
            raise WorldletError(_MACOS.format(" and ".join(refused)))


class Keyboard:
    """Follows the `wanted` keys. Any other is forgotten as it comes."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted, self._lock = wanted, threading.Lock()
        self._held: set[str] = set()
        self._seen: set[str] = set()

    def change(self, key: str, down: bool) -> None:
        with self._lock:
            if key == "shift":  # a key that went down as 1 would come up as !, and so never
                self._held = {each for each in self._held if each.isalpha()}
            if down and key in self._wanted:
                self._held.add(key)
                self._seen.add(key)
            else:
                self._held.discard(key)

    def around(self, grab: Callable[[], np.ndarray]) -> tuple[np.ndarray, set[str]]:
        """A frame, and every key that was down at any moment since the last frame. One that is down
        during the grab may show in this frame or in the next, so it counts for both.
        """
        with self._lock:
            before = set(self._held)
        frame = grab()
        with self._lock:
            seen, self._seen = self._seen, before | self._held
        return frame, seen


@contextlib.contextmanager
def open_keyboard(wanted: Collection[str]) -> Iterator[Keyboard]:
    """Keys are single characters, or pynput's names without their side: space, shift, left, f1."""
    try:
        from pynput import keyboard as system  # type: ignore[import-untyped]
    except ImportError as error:
        raise WorldletError(f"The keyboard cannot be read: {cause(error)}.") from error

    def name_of(key: Any) -> str:
        if isinstance(key, system.Key):
            return str(key.name.removesuffix("_l").removesuffix("_r"))
        return getattr(listener.canonical(key), "char", None) or ""

    special = sorted(set(map(name_of, system.Key)))
    if unknown := [key for key in wanted if len(key) != 1 and key not in special]:
        raise WorldletError(
            f"There is no key {quoted(unknown[0])}. A key is one character, or one of "
            f"{', '.join(special)}."
        )
    keyboard = Keyboard(wanted)
    listener = system.Listener(
        on_press=lambda key: keyboard.change(name_of(key), True),
        on_release=lambda key: keyboard.change(name_of(key), False),
    )
    with listener:
        yield keyboard
