"""A walk through a small courtyard, drawn by ViZDoom with Freedoom's art."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from datasets.simulators.courtyard import courtyard_wad
from utils.environment import Step
from utils.errors import WorldletError

INSTALL = "pip install vizdoom==1.3.2"
SIDE = 64
TICS_PER_STEP = 2
DEGREES_PER_TIC = 2.5  # Doom's own keys turn too far between two frames to follow
WALKING_SPEED = 22
MOVES = {  # forwards, and to the right
    "none": (0, 0),
    "left": (0, -1),
    "right": (0, 1),
    "up": (1, 0),
    "down": (-1, 0),
    "up-left": (1, -1),
    "up-right": (1, 1),
}


class Freedoom:
    actions = tuple(MOVES)

    def __init__(self, seed: int) -> None:
        try:
            import vizdoom
        except ImportError:
            raise WorldletError(f"Recording freedoom needs ViZDoom. Run: {INSTALL}") from None
        self._rng = np.random.default_rng(seed)
        folder = Path(tempfile.mkdtemp(prefix="worldlet-"))
        (folder / "courtyard.wad").write_bytes(courtyard_wad())
        game = self._game = vizdoom.DoomGame()
        weakref.finalize(self, _close, game, folder)
        game.set_doom_game_path(str(Path(vizdoom.__file__).with_name("freedoom2.wad")))
        game.set_doom_scenario_path(str(folder / "courtyard.wad"))
        game.set_doom_config_path(str(folder / "doom.ini"))
        game.set_screen_resolution(vizdoom.ScreenResolution.RES_320X240)
        game.set_screen_format(vizdoom.ScreenFormat.RGB24)
        game.set_window_visible(False)
        game.set_render_hud(False)
        game.set_episode_start_time(20)  # by then the weapon is raised
        game.add_game_args("+movebob 0")
        buttons = vizdoom.Button
        game.set_available_buttons(
            [buttons.MOVE_FORWARD_BACKWARD_DELTA, buttons.TURN_LEFT_RIGHT_DELTA]
        )
        game.set_seed(seed)
        here = Path.cwd()
        try:
            os.chdir(folder)  # it leaves files in the working folder
            game.init()
        finally:
            os.chdir(here)

    def reset(self) -> np.ndarray:
        self._game.new_episode()
        self._game.make_action([0, self._rng.uniform(-180, 180)], 1)
        self._game.make_action([0, 0], 1)
        return self._frame()

    def step(self, action: int) -> Step:
        forwards, right = MOVES[self.actions[action]]
        self._game.make_action([forwards * WALKING_SPEED, right * DEGREES_PER_TIC], TICS_PER_STEP)
        return Step(self._frame())

    def _frame(self) -> np.ndarray:
        screen = self._game.get_state().screen_buffer[:, 40:280]
        small = cv2.resize(screen, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        return cv2.convertScaleAbs(small, alpha=1.35)  # Doom is dark


def _close(game: Any, folder: Path) -> None:
    game.close()
    shutil.rmtree(folder, ignore_errors=True)
