"""Puts the page together."""

from typing import Any

import gradio as gr
from gradio_client.utils import is_file_obj, is_http_url_like, traverse

from datasets.catalog import find_game, games
from ui import markup, reconstruct_tab, rollout_tab, worlds
from ui.api import add_endpoints, with_plain_errors
from ui.controls import EVENT, Controls, world_choices
from ui.files import KEPT_SECONDS, NOT_AN_UPLOAD, SWEEP_SECONDS, uploaded_path
from ui.make import making
from ui.make.tab import MakeTab, Mine
from ui.play import tab as play_tab
from utils.errors import WorldletError

_HEADER = (
    "<header><h1>worldlet</h1><p>A small neural network that has watched a video game. See how it "
    "turns the picture into tokens and dreams what happens next. Then play its dream, or make one "
    "from your own video.</p></header>"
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
    problems = list(worlds.problems)
    try:
        games()
    except WorldletError as error:
        problems.append(str(error))
    offered = list(worlds.offered_games().values())
    with _Page(
        title="worldlet", delete_cache=(SWEEP_SECONDS, KEPT_SECONDS), analytics_enabled=False
    ) as page:
        header = _HEADER + "".join(map(markup.alert, problems))
        gr.HTML(header, js_on_load=None, apply_default_css=False)
        with gr.Tabs() as tabs:
            with gr.Tab("Reconstruct"):
                viewers = [reconstruct_tab.build(offered)]
            with gr.Tab("Rollout"):
                viewers.append(rollout_tab.build(offered))
            with gr.Tab("Play", id="play"):
                picker = play_tab.build()
            with gr.Tab("Your game", id="make"):
                maker = MakeTab(offered)
        _link(tabs, viewers, picker, maker)
        page.unload(making.stop)
        add_endpoints()
    return page


def _link(tabs: gr.Tabs, viewers: list[Controls], picker: gr.Dropdown, maker: MakeTab) -> None:
    """The ways from one tab to another, and a visitor's own worlds in every picker."""
    quiet = {"show_progress": "hidden", **EVENT}
    pickers = [picker, *(viewer.world for viewer in viewers)]

    def offer(mine: Mine) -> list[Any]:
        lists = [play_tab.choices(mine), *(world_choices(mine) for _ in viewers)]
        return [gr.update(choices=choices) for choices in lists]

    def play_newest(mine: Mine) -> list[Any]:
        newest = gr.update(choices=play_tab.choices(mine), value=mine[0][1]) if mine else gr.skip()
        return [gr.Tabs(selected="play"), newest]

    def play_if_opened(mine: Mine, refusal: Any) -> Any:
        return gr.skip() if refusal else play_newest(mine)

    def adapt_to(game: Any, upload: Any) -> list[Any]:
        video = str(uploaded_path(upload)) if upload else gr.skip()
        return [gr.Tabs(selected="make"), "" if upload else find_game(game).name, video]

    trained, opened = maker.connect()
    for event in (*trained, opened):
        event.success(offer, maker.mine, pickers, **quiet)
    for event in (
        maker.play.click(play_newest, maker.mine, [tabs, picker], **quiet),
        opened.success(play_if_opened, [maker.mine, maker.message], [tabs, picker], **quiet),
    ):
        event.then(None, picker, js=play_tab.CHOOSE, **EVENT)
    for viewer in viewers:
        inputs = [viewer.game, viewer.upload]
        viewer.adapt.click(
            with_plain_errors(adapt_to), inputs, [tabs, maker.game, maker.upload], **quiet
        )
