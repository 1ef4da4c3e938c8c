"""The application: a gate that every request passes, and refusals as HTTP statuses."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trialalloc import errors
from trialalloc.accounts import Accounts
from trialalloc.ledger.secret import KeyFile
from trialalloc.remedies import Action, Remedy, in_plain_words
from trialalloc.service import list_routes, routes, site_routes  # noqa: F401  Each adds routes.
from trialalloc.service.callers import Trials, authenticate
from trialalloc.service.notifying import sending_notices
from trialalloc.service.routing import router
from trialalloc.web.app import Pages, is_page
from trialalloc.web.refusals import fit_to_show, status_of

MAX_BODY_BYTES = 16_384
MAX_LIST_BYTES = 8 * 2**20

_ROUTES = {
    "correct_outcome": "POST corrections",
    "log": "GET log",
    "record_outcome": "POST outcomes",
    "verify": "POST verifications",
}


def create_app(database: Any, *, key_file: KeyFile = None, needs_keys: bool = True) -> FastAPI:
    """An ASGI application for a path, a URL or an Engine.

    If it `needs_keys`, it is refused, or later reports ill health, while a trial that can enrol
    lacks its key.
    """
    app = FastAPI(
        title="trialalloc",
        version=version("trialalloc"),
        description="Every request but the health check needs a token, which is for one trial and "
        f"one role. A body can have {MAX_BODY_BYTES:,} bytes, or a list's {MAX_LIST_BYTES:,}.",
        docs_url=None,  # its page would load scripts from elsewhere, and could send no token
        redoc_url=None,
        lifespan=sending_notices,
        # A host's tracing would be given invitations' links, and errors that could name an arm.
        telemetry={"tracing": False, "logs": False, "operation_spans": False},
    )
    trials = app.state.trials = Trials(database, key_file, needs_keys)
    app.include_router(router)
    app.add_middleware(_Gate, pages=Pages(Accounts(trials.database), trials.__getitem__))
    for kind in (errors.TrialallocError, RequestValidationError):
        app.add_exception_handler(kind, _refusal)
    return app


def _over_http(remedy: Remedy) -> str:
    if isinstance(remedy, Action) and remedy.name in _ROUTES:
        return _ROUTES[remedy.name]
    return in_plain_words(remedy)


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):  # without the input, which may not be encodable
        problems = (
            f"{'.'.join(map(ascii, each['loc']))}: {each['msg']}." for each in error.errors()
        )
        error = errors.InvalidInputError(" ".join(problems).replace("'", ""))
    assert isinstance(error, errors.TrialallocError)
    status, error = status_of(error), fit_to_show(error)
    detail = error.worded(_over_http).encode(errors="replace").decode()
    body = {"error": type(error).__name__, "detail": detail}
    return JSONResponse(body, status, {"Retry-After": "1"} if status == 503 else None)


class _Gate:
    """Checks the token before anything else is read, and bounds the body. Pages have their own."""

    def __init__(self, app: ASGIApp, pages: ASGIApp) -> None:
        self.app = app
        self.pages = pages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if is_page(path):
            return await self.pages(scope, receive, send)
        request = Request(scope)
        answer = None
        if path != "/health":
            try:
                if (holder := await authenticate(request)) is None:
                    detail = {"detail": "A valid token is needed, as: Authorization: Bearer TOKEN"}
                    answer = JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})
                request.state.holder = holder
            except errors.DatabaseError as error:
                answer = await _refusal(request, error)

        async def uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"cache-control", b"no-store")]
            await send(message)

        most = MAX_LIST_BYTES if path.rpartition("/")[2] in list_routes.LONG else MAX_BODY_BYTES
        return await (answer or self.app)(scope, _bounded(receive, most), uncached)


def _bounded(receive: Receive, most: int) -> Callable[[], Awaitable[Message]]:
    size = 0

    async def bounded() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > most:
            raise HTTPException(413, f"A body can have {most:,} bytes at most.")
        return message

    return bounded
