"""A dream that a player steers, a tick at a time; beside it, the real game where we have one."""

import collections
import threading
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from datasets.footage import Footage
from datasets.simulators import OUR_GAMES
from evaluation.heldout import held_out_clips, recorded_actions
from models.actions import action_for
from models.autopilot import Autopilot, autopilot_games
from models.config import check_temperature
from models.world import World
from ui.play.dreamer import Dreamer, MovableDream
from utils.environment import Environment
from utils.errors import WorldletError, quoted
from utils.figures import zoom_for
from utils.frames import enlarge
from utils.video import video_writer
from workflows.choices import default_fps
from workflows.site import FASTEST, SLOWEST

SAVED_SECONDS = 10


class Play:
    """`steer` may be called from another thread than `tick`."""

    def __init__(self, world: World, footage: Footage | None = None, *, seed: int = 0) -> None:
        """Starts from `footage`, or else from one of the clips that the world keeps."""
        world.require("be played")
        self.world, self.keys, self.game = world, world.keys, footage.facts.game if footage else ""
        self.fps = float(np.clip(world.fps or default_fps(self.game), SLOWEST, FASTEST))
        self._environments: list[Environment] = []
        past = None
        real = OUR_GAMES[self.game](seed) if self.game in OUR_GAMES else None
        if real and tuple(world.actions) == real.actions:
            past = np.zeros(world.context_length - 1, np.int64)
            context = world.fit(np.stack([real.reset(), *(real.step(0).frame for _ in past)]))
            self._environments = [real]
        elif footage:
            (indices,) = held_out_clips(world, footage, default_fps(self.game), 1, seed)
            context, past = (
                world.fit(footage[indices]),
                recorded_actions(world, footage, indices),
            )
        elif len(world.starts):
            context = world.starts[seed % len(world.starts)]
        else:
            raise WorldletError(f"{world.name} keeps no real frames to start from.")
        self._dream = MovableDream(world, context, past, seed=seed)
        self._environments.insert(0, self._dream)
        self._frames = [self._dream.reset(), context[-1]][: len(self._environments)]
        flown = self.beside_real and self.game in autopilot_games()
        self._pilots = [Autopilot.for_game(self.game, seed) for _ in self._frames] if flown else []
        self._held: set[str] = set()
        self._tapped: set[str] = set()
        self._autopilot, self.action = False, world.actions[0]
        scored = bool(world.rewards)
        self.score, self.lost, self.ended = 0.0 if scored else None, 0.0, False  # of the dream
        self._lock, self._ticking = threading.Lock(), threading.Lock()  # for the keys; for the rest
        self._recent = collections.deque([self.picture], round(SAVED_SECONDS * self.fps))

    @property
    def beside_real(self) -> bool:
        return len(self._environments) > 1

    @property
    def has_autopilot(self) -> bool:
        return bool(self._pilots)

    @property
    def picture(self) -> np.ndarray:
        """The dream, and to its right the real game if there is one."""
        return np.concatenate(self._frames, axis=1)

    def steer(
        self, keys: Iterable[object], temperature: object = None, autopilot: bool = False
    ) -> bool:
        """`keys` are those held now. One that is let go before the next tick still counts once.

        Returns whether one of them is newly pressed.
        """
        known = sorted({key for needed in self.keys.values() for key in needed})
        held = list(keys)
        if unknown := [key for key in held if key not in known]:
            listed = ", ".join(map(repr, known)) or "none"
            raise WorldletError(f"Unknown key {quoted(unknown[0])}. This world's keys: {listed}.")
        if autopilot and not self._pilots:
            raise WorldletError(f"Only these have an autopilot: {', '.join(autopilot_games())}.")
        self._dream.temperature = None if temperature is None else check_temperature(temperature)
        with self._lock:
            self._tapped |= set(map(str, held)) - self._held
            self._held, self._autopilot = set(map(str, held)), autopilot
            return bool(self._tapped)

    def tick(self, dreamer: Dreamer | None = None) -> np.ndarray:
        """The next picture. Without a `dreamer`, it is dreamed in this process."""
        with self._ticking:
            self._dream.dreamer = dreamer
            with self._lock:
                pressed, self._tapped = self._held | self._tapped, set()
            self._recent.append(self._step(pressed))
            return self._recent[-1]

    def _step(self, pressed: set[str]) -> np.ndarray:
        actions = [action_for(self.keys, pressed)] * len(self._frames)
        if self._autopilot and not pressed:  # each side has a pilot of its own, as they soon differ
            actions = [
                pilot(frame) for pilot, frame in zip(self._pilots, self._frames, strict=True)
            ]
        steps = [each.step(a) for each, a in zip(self._environments, actions, strict=True)]
        self.action, self.ended = self.world.actions[actions[0]], steps[0].cut
        if not self.ended:  # the picture of a step that ends the game was never trained
            self._frames = [self.world.fit(step.frame) for step in steps]
        if self.score is not None:
            self.score += steps[0].reward
            self.lost += max(0, -steps[0].reward)
        return self.picture

    def save(self, path: Path) -> None:
        """The last SAVED_SECONDS, as a video or a GIF."""
        with self._ticking:
            pictures = list(self._recent)
        with video_writer(path, self.fps) as add:
            for picture in pictures:
                add(enlarge(picture, zoom_for(self._frames[0], 384)))
