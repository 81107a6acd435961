"""A desktop of its own: an X server with a game on it, and hands that press real keys there."""

import contextlib
import os
import random
import subprocess
import sys
import threading

import numpy as np

from tests.rigs.app import ROOT

WAYS = {"w": (0, -1), "a": (-1, 0), "s": (0, 1), "d": (1, 0)}


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Desktop:
    def __init__(self, name):
        from Xlib.display import Display

        self.environment = {k: v for k, v in os.environ.items() if k != "WAYLAND_DISPLAY"}
        self.environment |= {"DISPLAY": name, "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
        self.environment |= {"SDL_VIDEODRIVER": "x11", "SDL_FRAMEBUFFER_ACCELERATION": "0"}
        self.display = Display(name)

    def send(self, kind, detail=0, **place):
        from Xlib import X
        from Xlib.ext.xtest import fake_input

        fake_input(self.display, getattr(X, kind), detail, **place)
        self.display.sync()

    def key(self, name, down):
        from Xlib.XK import string_to_keysym

        code = self.display.keysym_to_keycode(string_to_keysym(name))
        self.send("KeyPress" if down else "KeyRelease", code)

    def record(self, *words, **options):
        command = sys.executable, "cli.py", "record", "screen", *words
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        return running(*command, env=self.environment, **pipes, **options)

    @contextlib.contextmanager
    def playing(self, others=()):
        """Holds one or two of W, A, S and D at a time, now and then J, and taps the `others`."""
        rng, over = random.Random(0), threading.Event()

        def play():
            while not over.is_set():
                keys = [
                    rng.choice(pair)
                    for pair in rng.sample(("ws", "ad"), rng.choice((0, 1, 1, 1, 2)))
                ]
                keys += [*"j" * (rng.random() < 0.15), *rng.sample(others, bool(others))]
                for down in (True, False):
                    for key in keys:
                        self.key(key, down)
                    over.wait(rng.uniform(0.1, 0.9) if down else rng.uniform(0, 0.1))

        (hands := threading.Thread(target=play)).start()
        try:
            yield
        finally:
            over.set()
            hands.join()


@contextlib.contextmanager
def desktop(left, top, width, height):
    """The game's window lies at this place, with as much to spare on its other sides."""
    screen = f"{width + 2 * left}x{height + 2 * top}x24"
    server = "Xvfb", "-displayfd", 1, "-nolisten", "tcp", "-noreset", "-screen", 0, screen
    with running(*server, stdout=subprocess.PIPE) as xvfb:
        made = Desktop(f":{int(xvfb.stdout.readline())}")
        made.send("MotionNotify", x=left + 5, y=top + 5)  # the keys go where the pointer is
        placed = made.environment | {"SDL_VIDEO_WINDOW_POS": f"{left},{top}"}
        game = sys.executable, "-m", "tests.rigs.chase", width, height
        with running(*game, env=placed, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == "ready\n"
            yield made


def player_places(frames):
    """[..., 2]: the middle of the green, right and down."""
    green = (frames[..., 1].astype(float) - 80).clip(0)
    along = green.sum(axis=-2), green.sum(axis=-1)
    with np.errstate(invalid="ignore"):
        return np.stack([each @ np.arange(each.shape[-1]) / each.sum(-1) for each in along], -1)


def keys_that_moved(footage):
    """For each step within a shot in which the player moved: whether its action has those keys."""
    moves, right = np.diff(player_places(footage[:]), axis=0), []
    for step, move in enumerate(moves):
        needed = {key for key, way in WAYS.items() if move @ way > 0.25}
        if needed and step + 1 not in footage.cuts:
            right.append(needed <= set(footage.action_names[footage.actions[step]].split("-")))
    return np.array(right)
