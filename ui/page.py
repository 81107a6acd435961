"""Puts the page together."""

import gradio as gr

from datasets.catalog import BUILT_IN, games
from ui import markup, reconstruct_tab, rollout_tab
from ui.api import add_endpoints
from ui.files import KEPT_SECONDS, SWEEP_SECONDS
from utils.errors import WorldletError

_HEADER = (
    "<header><h1>worldlet</h1><p>A small neural network that has watched a video game. See how it "
    "turns the picture into tokens, and how it dreams what happens next.</p></header>"
)


def build_page() -> gr.Blocks:
    try:
        offered, problem = list(games().values()), ""
    except WorldletError as error:  # the built-in games still work
        offered, problem = list(BUILT_IN.values()), markup.alert(error)
    with gr.Blocks(
        title="worldlet", delete_cache=(SWEEP_SECONDS, KEPT_SECONDS), analytics_enabled=False
    ) as page:
        gr.HTML(_HEADER + problem, js_on_load=None, apply_default_css=False)
        with gr.Tab("Reconstruct"):
            reconstruct_tab.build(offered)
        with gr.Tab("Rollout"):
            rollout_tab.build(offered)
        add_endpoints()
    return page
