"""What a browser fetches to play a world by itself, and the same as a zipped site."""

import gzip
import io
import os
import threading
import traceback
import zipfile
from typing import Any

import cachetools
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from datasets.footage import Footage
from datasets.opening import open_for_scoring
from models.storage import CONFIG, WEIGHTS
from models.world import World
from ui import kept, worlds
from ui.files import seconds_left
from ui.play.routes import plainly, posted
from ui.play.tab import DREAMS
from utils.errors import WorldletError, quoted
from utils.files import ASSETS, digest, stamp
from workflows.site import PLAYER, RUNTIME, Files, player_files, world_files

_HELD_BYTES = 2**27
# A new release may export the same weights in a new way.
_EXPORTER = [*(ASSETS.parent / "models").rglob("*.py"), ASSETS.parent / "workflows" / "site.py"]
_CODE = digest(*(path.read_bytes() for path in (*sorted(_EXPORTER), PLAYER / "worker.js")))


def routes() -> list[BaseRoute]:
    return [
        Route("/play/find", plainly(_find), methods=["POST"]),
        Route("/play/worlds/{name}/{version}/{file}", plainly(_file)),
        Route("/play/site/{name}", plainly(_site)),
        Route(f"/play/{DREAMS.name}", lambda _: FileResponse(DREAMS)),
        Mount("/play/player", _Revalidated(directory=PLAYER)),
        Mount("/play/runtime", _Revalidated(directory=RUNTIME)),
    ]


def runs_in_browser(world: World) -> bool:
    return world.exportable and len(world.starts) > 0


class _Revalidated(StaticFiles):
    """A browser keeps these, and asks on each visit whether they have changed."""

    def file_response(
        self, full_path: str | os.PathLike[str], *more: Any, **options: Any
    ) -> Response:
        response = super().file_response(full_path, *more, **options)
        response.headers["Cache-Control"] = "no-cache"
        if os.fspath(full_path).endswith(("js", "mjs")):  # Windows may call them plain text
            response.headers["Content-Type"] = "text/javascript"
        return response


async def _find(request: Request) -> Response:
    choice = (await posted(request)).get("choice")
    world, footage = await run_in_threadpool(_chosen, choice)
    local = runs_in_browser(world) and await run_in_threadpool(_exports_well, world, footage)
    private, name = kept.private_folder(world.name), choice if footage else world.name
    return JSONResponse(
        {
            "files": f"play/worlds/{name}/{_version(world, footage)}/" if local else None,
            "format": world.format_version,
            "seconds_left": private and seconds_left(private),
        }
    )


def _chosen(choice: object) -> tuple[World, Footage | None]:
    """A game that has no world of its own is dreamed by a general one, from its footage."""
    world, game = worlds.to_play(choice)
    world.require("be played")
    if game and world.config.general and runs_in_browser(world):
        return world, open_for_scoring(game)
    return world, None


async def _file(request: Request) -> Response:
    name, version, file = request.path_params.values()
    chosen = await run_in_threadpool(_chosen, name)
    files = await run_in_threadpool(_exported, *chosen)
    if version != _version(*chosen) or file not in files:
        raise WorldletError(f"That world has no file {quoted(file)}, or has changed.")
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return Response(gzip.decompress(files[file]), headers=headers)
    return Response(files[file], headers=headers | {"Content-Encoding": "gzip"})


async def _site(request: Request) -> Response:
    def zipped() -> bytes:
        exported = _exported(worlds.find_world(request.path_params["name"]))
        files = {name: gzip.decompress(data) for name, data in exported.items()} | player_files()
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return buffer.getvalue()

    headers = {"Content-Disposition": "attachment; filename=dream-site.zip"}
    return Response(await run_in_threadpool(zipped), headers=headers, media_type="application/zip")


def _exports_well(world: World, footage: Footage | None) -> bool:
    """torch has deprecated the exporter. Should it go, the server still plays every world."""
    try:
        return bool(_exported(world, footage))
    except Exception:
        traceback.print_exc()
        return False


def _version(world: World, footage: Footage | None = None) -> str:
    assert world.place
    files = [world.place / name for name in (CONFIG, WEIGHTS)]
    stamps = map(stamp, files if world.place.is_dir() else [world.place])
    return digest(*stamps, footage and (footage.name, footage.facts.fingerprint), _CODE)


@cachetools.cached(
    cachetools.LRUCache(_HELD_BYTES, lambda files: sum(map(len, files.values()))),
    _version,
    condition=threading.Condition(),
)
def _exported(world: World, footage: Footage | None = None) -> Files:
    """Gzipped, and made here from the weights: a graph that a visitor sent is never served."""
    # A private name is a key to the world, and a site is for others.
    name = "dream" if kept.is_private(world.name) else world.name
    files = world_files(world, name, footage=footage)
    return {path: gzip.compress(data, 6) for path, data in files.items()}
