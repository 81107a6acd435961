"""Puts the page together."""

from typing import Any

import gradio as gr
from gradio_client.utils import is_file_obj, is_http_url_like, traverse

from datasets.catalog import BUILT_IN, games
from ui import markup, reconstruct_tab, rollout_tab
from ui.api import add_endpoints
from ui.files import KEPT_SECONDS, NOT_AN_UPLOAD, SWEEP_SECONDS
from utils.errors import WorldletError

_HEADER = (
    "<header><h1>worldlet</h1><p>A small neural network that has watched a video game. See how it "
    "turns the picture into tokens, and how it dreams what happens next.</p></header>"
)


class _Page(gr.Blocks):
    async def preprocess_data(
        self, block_fn: Any, inputs: list[Any], *more: Any, **options: Any
    ) -> Any:
        """Gradio downloads any URL that is sent as a file, whatever the limit on uploads."""

        def refuse_url(file: dict[str, Any]) -> None:
            if is_http_url_like(file["path"]):
                raise gr.Error(NOT_AN_UPLOAD, print_exception=False)

        traverse(inputs, refuse_url, is_file_obj)
        return await super().preprocess_data(block_fn, inputs, *more, **options)


def build_page() -> gr.Blocks:
    try:
        offered, problem = list(games().values()), ""
    except WorldletError as error:  # the built-in games still work
        offered, problem = list(BUILT_IN.values()), markup.alert(error)
    with _Page(
        title="worldlet", delete_cache=(SWEEP_SECONDS, KEPT_SECONDS), analytics_enabled=False
    ) as page:
        gr.HTML(_HEADER + problem, js_on_load=None, apply_default_css=False)
        with gr.Tab("Reconstruct"):
            reconstruct_tab.build(offered)
        with gr.Tab("Rollout"):
            rollout_tab.build(offered)
        add_endpoints()
    return page
