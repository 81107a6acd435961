"""Starts the server. Its address comes from GRADIO_SERVER_NAME and GRADIO_SERVER_PORT."""

import gradio as gr

from ui import gpu, markup
from ui.files import keep_sweeping, max_upload_mb
from ui.page import build_page
from ui.play.routes import Stream

_WAITING_ROOM = 256
# Most of these threads only wait, for a download or for a core, so one slow game holds up nobody.
_THREADS = 128


def launch() -> None:
    gpu.stage_worlds()
    page = build_page()
    keep_sweeping()
    # On ZeroGPU both limits would otherwise be 1.
    page.queue(max_size=_WAITING_ROOM, default_concurrency_limit=_THREADS)
    page._queue.sleep_when_free = 0.01  # Gradio's 1 ms takes a twelfth of a core from the players
    theme = gr.themes.Base(
        primary_hue="orange",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],  # no web font: the page needs no network
        font_mono=["ui-monospace", "monospace"],
    ).set(body_text_color_subdued="*neutral_600", body_text_color_subdued_dark="*neutral_400")
    page.launch(
        theme=theme,
        css_paths=markup.STATIC / "page.css",
        max_file_size=int(max_upload_mb() * 2**20),
        max_threads=_THREADS,
        footer_links=["api", "settings"],
        ssr_mode=False,  # its proxy would not pass on our routes
        app_kwargs={"routes": Stream().routes()},
    )
