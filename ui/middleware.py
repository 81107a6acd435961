"""What stands in front of Gradio's routes: room for an upload, and compression of the page."""

import contextlib

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ui.files import max_upload_mb, room_for
from utils.errors import WorldletError, cause

_LARGE_PAGES = ("/", "/config")  # not all routes: a compressed stream would be held back
_UPLOAD = "/gradio_api/upload"


class Front:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._compressed = app, GZipMiddleware(app, compresslevel=4)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and scope["path"].endswith(_UPLOAD):
            with contextlib.suppress(ClientDisconnect):
                await self._upload(scope, receive, send)
        else:
            app = self._compressed if scope.get("path") in _LARGE_PAGES else self._app
            await app(scope, receive, send)

    async def _upload(self, scope: Scope, receive: Receive, send: Send) -> None:
        stated = Headers(scope=scope).get("content-length", "")
        if not stated.isdecimal():
            return await PlainTextResponse("An upload must state its length.", 411)(
                scope, receive, send
            )
        try:
            with contextlib.ExitStack() as stack:
                if int(stated) > max_upload_mb() * 2**20 + 2**16:
                    raise WorldletError(f"An upload has at most {max_upload_mb():,g} MB.")
                await run_in_threadpool(stack.enter_context, room_for(int(stated)))
                return await self._app(scope, receive, send)
        except WorldletError as error:
            refusal = str(error)
            async for _ in Request(scope, receive).stream():  # or the sender would miss the answer
                pass
        except OSError as error:
            refusal = f"The upload cannot be stored: {cause(error)}."
        await PlainTextResponse(refusal, 413)(scope, receive, send)
