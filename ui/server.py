"""Sets the server up. Its address comes from GRADIO_SERVER_NAME and GRADIO_SERVER_PORT."""

import functools
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import gradio as gr
from huggingface_hub import constants
from starlette.middleware import Middleware
from starlette.responses import FileResponse
from starlette.routing import Route

from datasets.catalog import add_game
from datasets.opening import open_footage, resolve
from ui import examples, gpu, kept, markup
from ui.files import keep_sweeping, max_upload_mb, served_folder
from ui.inside import READABLE
from ui.middleware import Front
from ui.page import build_page
from ui.play import downloads
from ui.play.routes import Stream
from ui.worlds import load_worlds
from utils.errors import hide_folders
from utils.files import ASSETS, cache_dir
from workflows.site import PLAYER

_WAITING_ROOM = 256
# Most of these threads only wait, for a download or for a core, so one slow game holds up nobody.
_THREADS = 128


def prepare(
    worlds: Sequence[str] = (), footage: Sequence[str] = (), share: bool = False
) -> Callable[[], object]:
    """Returns the call that serves. `worlds` and `footage` are offered beside the usual ones."""
    os.environ["GRADIO_TEMP_DIR"] = str(served_folder())
    keep_sweeping()
    for source in footage:
        opened = open_footage(found := resolve(source))
        add_game(Path(opened.name).stem, found if isinstance(found, Path) else opened.path)
    load_worlds(worlds)
    _hide_paths([*worlds, *footage])
    kept.allows_sharing()  # a wrong setting stops the start
    gpu.stage_worlds()
    page = build_page()
    gr.routes.generate_code_snippets = examples.snippets  # Gradio has no setting for them
    # On ZeroGPU both limits would otherwise be 1.
    page.queue(max_size=_WAITING_ROOM, default_concurrency_limit=_THREADS)
    page._queue.sleep_when_free = 0.01  # Gradio's 1 ms takes a twelfth of a core from the players
    theme = gr.themes.Base(
        primary_hue="orange",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],  # no web font: the page needs no network
        font_mono=["ui-monospace", "monospace"],
    ).set(  # each for a contrast of 4.5 or more
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_300",
        block_label_text_color="*neutral_600",
        block_title_text_color="*neutral_600",
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_dark="*primary_700",
        button_primary_background_fill_hover="*primary_800",
        button_primary_background_fill_hover_dark="*primary_800",
    )
    routes = [*downloads.routes(), *Stream().routes(), examples.ROUTE]
    routes += [Route(f"/read/{name}", _as_text(ASSETS.parent / name)) for name in READABLE]
    return functools.partial(
        page.launch,
        theme=theme,
        css_paths=[markup.STATIC / "page.css", PLAYER / "player.css"],
        head=f"<script>{markup.script('page')}</script>",
        share=share or None,
        max_file_size=int(max_upload_mb() * 2**20),
        max_threads=_THREADS,
        footer_links=["api", "settings"],
        ssr_mode=False,  # its proxy would not pass on our routes
        app_kwargs={"routes": routes, "middleware": [Middleware(Front)]},
    )


def _hide_paths(named: Sequence[str]) -> None:
    """Messages go to visitors, who are not to learn the server's paths."""
    repos = [os.environ.get(f"WORLDLET_{kind}_REPO", "").strip() for kind in ("DATA", "MODEL")]
    given = [Path(each).expanduser() for each in (*named, *repos) if each]
    own = ASSETS.parent, cache_dir(""), served_folder(), Path(constants.HF_HUB_CACHE)
    common = Path.home(), Path(tempfile.gettempdir()), Path(sys.prefix)
    hide_folders(*own, *common, *(path.absolute().parent for path in given if path.exists()))


def _as_text(file: Path) -> Callable[[object], FileResponse]:
    return lambda _: FileResponse(file, media_type="text/plain; charset=utf-8")
