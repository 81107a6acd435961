"""The endpoints for gradio_client."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr
from gradio import FileData

from datasets import catalog
from models.storage import GENERAL_WORLD
from ui import gpu, kept
from ui.calls import Choice, run_reconstruct, run_rollout
from ui.files import result_path, uploaded_path
from ui.make.making import Order, begin
from ui.progress import progress_report
from ui.uploads import open_upload
from ui.worlds import default_world, describe_all, find_world
from utils.errors import WorldletError
from utils.names import short_name
from utils.progress import between
from workflows.reconstruct import tokenize as write_tokens

Summary = dict[str, Any]


def games() -> list[dict[str, Any]]:
    """The games: name, title, source, default fps, and their world with its actions."""
    return [
        {
            "name": game.name,
            "title": game.title,
            "source": game.source,
            "fps": game.fps,
            "actions": find_world(default_world(game)).actions,
            "world": default_world(game),
        }
        for game in catalog.games().values()
    ]


def worlds() -> list[dict[str, Any]]:
    """The worlds: name, what each was trained on, its actions, and its rate if it has one."""
    return describe_all()


def reconstruct(
    game: str,
    num_frames: int = 4,
    fps: float | None = None,
    seed: int = 0,
    world: str = "",
    format: str = "png",
) -> tuple[FileData, Summary]:
    """Encodes held-out clips and decodes them again. `format` is png or npz."""
    choice = Choice(game, num_frames, fps, seed, world)
    result, file = run_reconstruct(choice, format, gpu.run_anywhere, progress_report())
    return _served(file), result.summary


def rollout(
    game: str,
    num_frames: int = 16,
    fps: float | None = None,
    actions: str = "",
    seed: int = 0,
    world: str = "",
    format: str = "mp4",
) -> tuple[FileData, Summary]:
    """Dreams on from a held-out clip. `actions` is empty for the real ones, `random`, or a script
    such as `right*8, jump, none*4`. `format` is mp4, gif or npz.
    """
    choice = Choice(game, num_frames, fps, seed, world)
    dreamt = run_rollout(choice, actions, format, gpu.run_anywhere, progress_report())
    return _served(dreamt.file), dreamt.summary


def tokenize(video: FileData, world: str = "") -> FileData:
    """An .npz with the `tokens` of every frame of a video's first ten minutes."""
    chosen = find_world(GENERAL_WORLD if world in ("", None) else world)
    report = progress_report()
    footage = open_upload(uploaded_path(video), between(report, 0, 0.4))
    run = functools.partial(gpu.run_anywhere, report=between(report, 0.4, 1))
    write_tokens(
        chosen, footage, file := result_path(f"{short_name(footage.name)}-tokens.npz"), run
    )
    return _served(file)


def create_world(video: FileData, seconds: int = 30) -> tuple[FileData, Summary]:
    """Trains a world on a video for `seconds`. Gives its zip, its scores before and after, and a
    private `world` name that the other endpoints take for an hour.
    """
    uploaded_path(video)
    making = begin(Order(seconds, video=video), report=progress_report())
    making.prepare()
    summary = making.train()
    return _served(kept.zipped(making.name)), summary


def add_endpoints() -> None:
    for endpoint in (games, worlds, reconstruct, rollout, tokenize, create_world):
        gr.api(with_plain_errors(endpoint), api_name=endpoint.__name__)


def with_plain_errors(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(endpoint)
    def call(*arguments: Any) -> Any:
        try:
            return endpoint(*arguments)
        except WorldletError as error:
            raise gr.Error(str(error), print_exception=False) from None

    return call


def _served(file: Path) -> Any:
    return FileData(path=str(file), orig_name=file.name).model_dump()
