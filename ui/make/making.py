"""From a visitor's unchecked values to a new world. The page and the API both come through here."""

import secrets
import threading
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import gradio as gr

from datasets.catalog import BUILT_IN, Game, find_game
from datasets.footage import Footage
from datasets.importing.options import DEFAULT_SIZE
from datasets.opening import open_footage
from ui import gpu, kept, worlds
from ui.files import KEPT_SECONDS, result_path, uploaded_path
from ui.make.adapt import adapt, check_seconds, write_zip
from ui.progress import progress_report
from ui.uploads import open_for_training
from utils.errors import WorldletError
from utils.progress import Report

# By visitor. An entry goes when its training does.
_stop_signs: weakref.WeakValueDictionary[str | None, threading.Event] = (
    weakref.WeakValueDictionary()
)


class Made(NamedTuple):
    footage: Footage
    game: Game | None
    start: str  # the world that it began as
    summary: dict[str, Any]
    zip: Path


def make_from_upload(video: Any, seconds: Any, request: gr.Request | None, **framing: Any) -> Made:
    seconds, report = check_seconds(seconds, gpu.most_training_seconds()), _stoppable(request)
    footage = open_for_training(uploaded_path(video), report, **framing)
    return _make(footage, None, worlds.default_world(None), seconds, request, report)


def make_from_game(name: Any, seconds: Any, request: gr.Request | None) -> Made:
    """Goes on from the best world so far."""
    seconds, report = check_seconds(seconds, gpu.most_training_seconds()), _stoppable(request)
    game = find_game(name)
    footage = open_footage(game.name, report=report)
    if footage.shape[1:3] != (
        DEFAULT_SIZE,
        DEFAULT_SIZE,
    ):  # larger could not be played in real time
        small = {"size": DEFAULT_SIZE, "start": footage.training.start}
        footage = open_footage(game.name, report=report, **small)
        footage.facts.game = game.name
    start = worlds.default_world(None if game.name in BUILT_IN else game)
    return _make(footage, game, start, seconds, request, report)


def make_better(last: Made | None, seconds: Any, request: gr.Request | None) -> Made:
    """On the very same frames, so that those held out stay so."""
    seconds, report = check_seconds(seconds, gpu.most_training_seconds()), _stoppable(request)
    if last is None or not last.footage.path.exists():
        raise WorldletError(
            f"There is nothing to go on from: footage is kept for {KEPT_SECONDS // 60} minutes. "
            "Press Train."
        )
    start = last.summary["world"]
    return _make(last.footage, last.game, start, seconds, request, report)


def stop(request: gr.Request) -> None:
    """Ends this visitor's training, if one is under way."""
    if sign := _stop_signs.pop(request.session_hash, None):
        sign.set()


def _make(
    footage: Footage,
    game: Game | None,
    start: str,
    seconds: int,
    request: gr.Request | None,
    report: Report,
) -> Made:
    folder, train = kept.new_private_folder(), gpu.trainer_for(request)
    seed = secrets.randbelow(2**31)  # or a second round would see the first one's batches again
    summary = adapt(
        footage,
        worlds.find_world(start),
        folder,
        seconds=seconds,
        seed=seed,
        train=train,
        report=report,
    ).summary
    if (
        game
        and game.name not in BUILT_IN
        and summary["improved"]
        and kept.offer_as_best(game, folder)
    ):
        summary["notes"].append(
            f"It is the best so far, so it is now everyone's world for {game.title}."
        )
    write_zip(folder, file := result_path("world.zip"))
    return Made(footage, game, start, summary, file)


def _stoppable(request: gr.Request | None) -> Report:
    sign, report = threading.Event(), progress_report()
    _stop_signs[request.session_hash if request else None] = sign

    def report_or_stop(doing: str, share: float | None) -> None:
        if sign.is_set():
            raise WorldletError("The training was stopped.")
        report(doing, share)

    return report_or_stop
