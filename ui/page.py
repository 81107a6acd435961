"""Puts the page together, and opens it as its address says, or as the visitor left it."""

from typing import Any

import gradio as gr
from gradio_client.utils import is_file_obj, is_http_url_like, traverse

from ui import examples, kept, markup, reconstruct_tab, rollout_tab, worlds
from ui.api import add_endpoints, with_plain_errors
from ui.calls import UPLOAD
from ui.controls import EVENT, FIRST_GAME, PLAIN, QUIET, Controls, Updates, world_choices
from ui.files import NOT_AN_UPLOAD, uploaded_path
from ui.make import making
from ui.make.tab import MakeTab
from ui.play import tab as play_tab

_HEADER = (
    "<header><h1>worldlet</h1><p>A small neural network dreams a video game. Play its dream,"
    " look inside, or make one from your own video.</p></header>"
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
                invitation = play_tab.invitation()
                viewers = [reconstruct_tab.build(tab)]
            with _tab("rollout") as tab:
                viewers.append(rollout_tab.build(tab))
            with _tab("play"):
                picker = play_tab.build()
            with _tab("make"):
                maker = MakeTab()
        script = "() => worldlet.play(worldlet.invited, true)"
        invitation.click(None, None, [tabs, picker], js=script, **EVENT)
        _Links(tabs, viewers, picker, maker).connect(page)
        add_endpoints()
    return page


def _tab(name: str) -> gr.Tab:
    tab = gr.Tab(_TABS[name], id=name, render_children=True)
    tab.select(None, js=f"() => worldlet.showTab('{name}')", **EVENT)
    return tab


class _Links:
    """What the tabs share: the visitor's settings, video and worlds, and the ways between."""

    def __init__(
        self, tabs: gr.Tabs, viewers: list[Controls], picker: gr.Dropdown, maker: MakeTab
    ) -> None:
        self._tabs, self._viewers, self._picker, self._maker = tabs, viewers, picker, maker
        self._boxes = [maker.upload, *(viewer.upload for viewer in viewers)]
        self._games = [viewer.game for viewer in viewers]

    def connect(self, page: gr.Blocks) -> None:
        maker, viewers, playing = self._maker, self._viewers, [self._tabs, self._picker]
        listers = {viewer.world: world_choices for viewer in viewers}
        opened = maker.connect({self._picker: play_tab.choices, **listers})
        maker.play.click(None, maker.shown, playing, js="name => worldlet.play(name)", **EVENT)
        script = "(name, alert) => worldlet.play(!alert && name)"
        opened.then(None, [maker.shown, maker.message], playing, js=script, **EVENT)
        for viewer in viewers:
            script = "game => worldlet.adapt(game)"
            chosen = [self._tabs, maker.game, maker.share]
            viewer.adapt.click(None, viewer.game, chosen, js=script, **EVENT)
        for box in self._boxes:
            outputs = [*dict.fromkeys([*self._boxes, *self._games, *maker.restored]), maker.message]
            events = [box.upload, box.clear]
            shared = gr.on(events, self._share, [box, *self._games], outputs, **QUIET)
            maker.framing.follow(shared.then)
            for viewer in viewers:
                viewer.offering(shared.then)

        outputs = [*playing, *maker.restored]
        for viewer in viewers:
            outputs += [*viewer.boxes.values(), viewer.message, viewer.opened_by]
        script = "() => worldlet.arrival"
        arrived = page.load(self._arrive, gr.JSON(visible=False), outputs, js=script, **QUIET)
        arrived.then(None, js="() => worldlet.showTab()", **EVENT)
        maker.refresh(arrived.then)
        maker.framing.follow(arrived.then)
        page.unload(making.leave)

    def _arrive(self, arrival: dict[str, Any]) -> Updates:
        """`arrival` has the settings of each tab: the address's, or those that the browser kept."""
        maker, tab, world = self._maker, arrival["tab"], str(arrival["play"].get("world"))
        updates = maker.restore(arrival.get("make", {}))
        mine = kept.remembered(arrival.get("mine"), world)
        updates |= dict.fromkeys(self._boxes, updates[maker.upload])
        made = kept.choices(kept.names(mine)) + kept.shared(mine)
        for viewer in self._viewers:
            linked = arrival["linked"] and viewer.name == tab
            updates |= viewer.restore(arrival.get(viewer.name, {}), linked=linked)
            if updates.get(viewer.game) == UPLOAD and not (linked or updates[maker.upload]):
                del updates[viewer.game]
        known = any(name == world for _, name in play_tab.choices(made))
        picked = gr.update(choices=play_tab.choices(made), value=world if known else None)
        updates |= {self._picker: picked, maker.mine: mine}
        return updates | ({self._tabs: gr.Tabs(selected=tab)} if tab != "reconstruct" else {})

    def _share(self, file: Any, *games: Any) -> Updates:
        """An upload, or its removal, on any tab goes for all."""
        maker, path = self._maker, str(with_plain_errors(uploaded_path)(file)) if file else None
        updates: Updates = dict.fromkeys(self._boxes, path)
        for picker, game in zip(self._games, games, strict=True):
            if path or game == UPLOAD:
                updates[picker] = UPLOAD if path else FIRST_GAME.name
        updates |= dict.fromkeys(maker.framing.sliders.values(), 0)
        return updates | {maker.message: ""} | ({maker.game: ""} if path else {})
