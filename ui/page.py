"""Puts the page together, and opens it as its address says."""

from typing import Any
from urllib.parse import parse_qsl

import gradio as gr
from gradio_client.utils import is_file_obj, is_http_url_like, traverse

from ui import examples, kept, markup, reconstruct_tab, rollout_tab, worlds
from ui.api import add_endpoints, with_plain_errors
from ui.calls import UPLOAD
from ui.controls import EVENT, FIRST_GAME, PLAIN, QUIET, Controls, Updates, world_choices
from ui.files import NOT_AN_UPLOAD, uploaded_path
from ui.make import showing, workshop
from ui.make.tab import MakeTab
from ui.play import tab as play_tab
from utils.errors import WorldletError

_HEADER = (
    "<header><h1>worldlet</h1><p>A small neural network that has watched a video game. See how it "
    "turns the picture into tokens and dreams what happens next. Then play its dream, or make one "
    "from your own video.</p></header>"
)
_TABS = {"reconstruct": "Reconstruct", "rollout": "Rollout", "play": "Play", "make": "Your game"}


class _Page(gr.Blocks):
    async def preprocess_data(
        self, block_fn: Any, inputs: list[Any], *more: Any, **options: Any
    ) -> Any:
        """Gradio downloads any URL that is sent as a file, whatever the limit on uploads."""

        def refuse_url(file: dict[str, Any]) -> dict[str, Any]:
            if file["path"] == examples.video_url(self):
                return {"path": str(examples.video()), "meta": {"_type": "gradio.FileData"}}
            if is_http_url_like(file["path"]):
                raise gr.Error(NOT_AN_UPLOAD, print_exception=False)
            return file

        inputs = traverse(inputs, refuse_url, is_file_obj)
        return await super().preprocess_data(block_fn, inputs, *more, **options)

    def get_api_info(self, all_endpoints: bool = False, page: str | None = None) -> Any:
        info = super().get_api_info(all_endpoints, page)
        for endpoint in info["named_endpoints"].values():
            for parameter in endpoint["parameters"]:
                examples.describe(parameter, self)  # type: ignore[arg-type]
        return info


def build_page() -> gr.Blocks:
    with _Page(title="worldlet", analytics_enabled=False) as page:
        gr.HTML(_HEADER + "".join(map(markup.alert, worlds.problems.values())), **PLAIN)
        with gr.Tabs() as tabs:
            with _tab("reconstruct") as tab:
                viewers = [reconstruct_tab.build(tab)]
            with _tab("rollout") as tab:
                viewers.append(rollout_tab.build(tab))
            with _tab("play"):
                picker = play_tab.build()
            with _tab("make"):
                maker = MakeTab()
        _Links(tabs, viewers, picker, maker).connect(page)
        add_endpoints()
    return page


def _tab(name: str) -> gr.Tab:
    tab = gr.Tab(_TABS[name], id=name, render_children=True)
    tab.select(None, js=f"() => worldlet.showTab('{name}')", **EVENT)
    return tab


class _Links:
    """What the tabs share: the address, the visitor's video and worlds, and the ways between."""

    def __init__(
        self, tabs: gr.Tabs, viewers: list[Controls], picker: gr.Dropdown, maker: MakeTab
    ) -> None:
        self._tabs, self._viewers, self._picker, self._maker = tabs, viewers, picker, maker
        self._boxes = [maker.upload, *(viewer.upload for viewer in viewers)]
        self._games = [viewer.game for viewer in viewers]

    def connect(self, page: gr.Blocks) -> None:
        maker, viewers = self._maker, self._viewers
        listers = {viewer.world: world_choices for viewer in viewers}
        opened = maker.connect({self._picker: play_tab.choices, **listers})
        for on, inputs in ((maker.play.click, []), (opened.then, [maker.message])):
            played = on(self._play, [maker.shown, *inputs], [self._tabs, self._picker], **QUIET)
            played.then(None, self._picker, js=play_tab.CHOOSE, **EVENT)
        for viewer in viewers:
            viewer.adapt.click(self._adapt, viewer.game, [self._tabs, maker.game], **QUIET)
        for box in self._boxes:
            outputs: list[Any] = [*self._boxes, *self._games, maker.game, maker.message]
            shared = gr.on(
                [box.upload, box.clear], self._share, [box, *self._games], outputs, **QUIET
            )
            maker.framing.follow(shared.then, maker.upload, maker.message)
            for viewer in viewers:
                viewer.offering(shared.then)

        outputs = [self._tabs, self._picker, maker.upload]
        outputs += [
            box for viewer in viewers for box in (*viewer.inputs, viewer.message, viewer.opened_by)
        ]
        asked = [gr.Textbox(visible=False) for _ in range(2)]
        script = "() => [worldlet.opening, worldlet.owner]"
        arrived = page.load(self._arrive, asked, outputs, js=script, **QUIET)
        arrived.then(None, js="() => worldlet.begin()", **EVENT)
        maker.refresh(arrived.then)
        maker.framing.follow(arrived.then, maker.upload, maker.message)
        page.unload(workshop.leave)

    def _arrive(self, query: Any, owner: Any) -> Updates:
        address, mine = dict(parse_qsl(str(query).lstrip("?"))), workshop.enter(owner)
        tab, world = address.get("tab", "reconstruct"), address.get("world", "")
        updates: Updates = {self._picker: gr.skip()}
        if tab in _TABS and "tab" in address:
            updates[self._tabs] = gr.Tabs(selected=tab)
        if mine.upload and mine.upload.exists():
            updates |= dict.fromkeys(self._boxes, str(mine.upload))
            updates |= dict.fromkeys(self._games, UPLOAD)
        if kept.private_folder(world) and not mine.find(world):
            shown = showing.opened("a world that was shared with you", worlds.find_world(world))
            mine.add(workshop.Made(world, "shared", "Shared with you", shown))
        if tab == "play" and world:
            choices = play_tab.choices(mine.choices)
            known = any(name == world for _, name in choices)
            updates[self._picker] = gr.update(choices=choices, value=world if known else None)
        for viewer in (each for each in self._viewers if each.name == tab and address):
            try:
                updates |= viewer.from_address(address)
            except WorldletError as error:
                updates[viewer.message] = markup.alert(f"This link cannot be followed. {error}")
        return updates

    def _share(self, file: Any, *games: Any) -> Updates:
        """An upload, or its removal, on any tab goes for all."""
        path = workshop.my_workshop().upload = (
            with_plain_errors(uploaded_path)(file) if file else None
        )
        updates: Updates = dict.fromkeys(self._boxes, path and str(path))
        for picker, game in zip(self._games, games, strict=True):
            if path or game == UPLOAD:
                updates[picker] = UPLOAD if path else FIRST_GAME.name
        return updates | {self._maker.message: ""} | ({self._maker.game: ""} if path else {})

    def _play(self, name: Any, refusal: Any = "") -> Updates:
        if refusal:
            return {self._tabs: gr.skip()}
        choices = play_tab.choices(workshop.my_workshop().choices)
        return {
            self._tabs: gr.Tabs(selected="play"),
            self._picker: gr.update(choices=choices, value=name),
        }

    def _adapt(self, game: Any) -> list[Any]:
        return [gr.Tabs(selected="make"), "" if game == UPLOAD else game]
