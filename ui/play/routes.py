"""Play's own routes: frames go out as server-sent events, and keys come in as small posts.

They stand beside Gradio's queue, which looks for new messages only twenty times a second: that
would add to the delay of every key, and make frames arrive unevenly.
"""

import asyncio
import base64
import contextlib
import functools
import json
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from datasets.opening import open_for_scoring
from ui import worlds
from ui.play.seats import NoSeat, Seats, Table
from ui.play.session import Play
from utils.errors import WorldletError, whole_number
from workflows.choices import check_seed

_LARGEST_POST = 4096
_SHORTEST_WAIT = 1 / 15  # in a slower world, a key may bring the next frame forward to this
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
Handler = Callable[[Request], Awaitable[Response]]


class Stream:
    def __init__(self) -> None:
        self._seats = Seats()
        # Threads of its own, so that no download or rollout can keep a player waiting.
        self._tickers = ThreadPoolExecutor(self._seats.count, "play")

    def routes(self) -> list[Route]:
        return [
            Route("/play/open", plainly(self._open), methods=["POST"]),
            Route("/play/{ticket}/keys", plainly(self._keys), methods=["POST"]),
            Route("/play/{ticket}/frames", self._frames),
            Route("/play/{ticket}/clip", plainly(self._clip)),
        ]

    async def _open(self, request: Request) -> Response:
        asked = await posted(request)
        self._seats.close(str(asked.get("replaces")))
        play = await run_in_threadpool(_new_play, asked.get("choice"), asked.get("seed", 0))
        return JSONResponse(
            {
                "ticket": self._seats.open(play),
                "keys": play.keys,
                "fps": play.fps,
                "temperature": play.world.config.temperature,
                "beside_real": play.beside_real,
                "autopilot": play.has_autopilot,
                "general": play.world.config.general,
                "picture": _png(play.picture),
            }
        )

    async def _keys(self, request: Request) -> Response:
        asked, table = await posted(request), self._seats.find(request.path_params["ticket"])
        order, keys = whole_number("order", asked.get("order"), 0), asked.get("keys")
        if not isinstance(keys, list):
            raise WorldletError("keys must be a list of the keys that are held.")
        if order > table.order:  # posts can overtake each other
            if table.play.steer(keys, asked.get("temperature"), bool(asked.get("autopilot"))):
                table.pressed.set()
            table.order, table.heard = order, time.monotonic()
            table.touched = table.heard if keys else table.touched
        return Response(status_code=204)

    async def _frames(self, request: Request) -> Response:
        events = self._events(request.path_params["ticket"])
        return StreamingResponse(events, headers=_UNBUFFERED, media_type="text/event-stream")

    async def _events(self, ticket: str) -> AsyncIterator[str]:
        try:
            table = self._seats.find(ticket)
            mine = self._seats.take(table)
        except WorldletError as error:
            yield _event({"stopped": str(error), "waiting": isinstance(error, NoSeat)})
            return
        loop, period = asyncio.get_running_loop(), 1 / table.play.fps
        due = beat = time.monotonic()
        try:
            while table.stream is mine and not table.why_to_stop():
                table.pressed.clear()
                yield await loop.run_in_executor(self._tickers, _tick, table, due)
                if table.play.ended:
                    return
                # After a hitch it catches up by one frame at most, and then goes on from there.
                beat = max(beat + period, time.monotonic() - period)
                due = await _wait(table, max(due + _SHORTEST_WAIT, beat - period), beat)
            yield _event({"stopped": table.why_to_stop()})
        except WorldletError as error:
            yield _event({"stopped": str(error)})
        finally:
            if table.stream is mine:
                table.stream = None

    async def _clip(self, request: Request) -> Response:
        play = self._seats.find(request.path_params["ticket"]).play
        with tempfile.TemporaryDirectory() as folder:
            await run_in_threadpool(play.save, path := Path(folder) / "dream.mp4")
            return Response(path.read_bytes(), media_type="video/mp4")


def _new_play(choice: object, seed: object) -> Play:
    world, game = worlds.to_play(choice)
    return Play(world, open_for_scoring(game) if game else None, seed=check_seed(seed))


async def _wait(table: Table, soonest: float, beat: float) -> float:
    """Until the beat; or after a new key, until `soonest`. The beat stays, and so does the rate."""
    await asyncio.sleep(min(soonest, beat) - time.monotonic())
    if (left := beat - time.monotonic()) > 0:
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(table.pressed.wait(), left)
    return min(beat, time.monotonic())


def _tick(table: Table, due: float) -> str:
    order, picture = table.order, table.play.tick(table.dreamer)
    facts = {"order": order, "due": 1000 * due, "action": table.play.action}
    facts |= {"score": table.play.score, "lost": table.play.lost, "ended": table.play.ended}
    return _event(facts | {"picture": _png(picture)})


def _png(picture: np.ndarray) -> str:
    return base64.b64encode(cv2.imencode(".png", picture[..., ::-1])[1].tobytes()).decode()


def _event(message: dict[str, Any]) -> str:
    return f"data: {json.dumps(message)}\n\n"


async def posted(request: Request) -> dict[str, Any]:
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _LARGEST_POST:
            raise WorldletError(f"A request to Play has at most {_LARGEST_POST} bytes.")
    try:
        return dict(json.loads(body))
    except (ValueError, TypeError, RecursionError):
        raise WorldletError("A request to Play must be a JSON object.") from None


def plainly(handler: Handler) -> Handler:
    @functools.wraps(handler)
    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except WorldletError as error:
            return JSONResponse({"error": str(error)}, 400)

    return handle
