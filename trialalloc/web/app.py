"""The gate that every page passes: who is asking, from where, and for which trial."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

import anyio
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from trialalloc.accounts import Account, Accounts
from trialalloc.errors import ForbiddenError, InvalidInputError, NotFoundError, TrialallocError
from trialalloc.live.trial import Trial
from trialalloc.web import (  # noqa: F401  Importing each registers its pages.
    managing,
    overseeing,
    participants,
    people,
    randomising,
    signing_in,
    stock,
    unblinding,
)
from trialalloc.web.pages import PUBLIC_PAGES, STAFF_PAGES
from trialalloc.web.protections import PAGE_HEADERS, keep_alive, with_session
from trialalloc.web.visit import StaffVisit, Visit

FOLDER = "/pages/"
MAX_PUBLIC_BYTES = 16_384
MAX_STAFF_BYTES = 8 * 2**20
MAX_FIELDS = 2_000
HASHING_AT_ONCE = 4  # Strangers' guesses have these threads, and no others.

_STATIC = {"style.css": "text/css", "pages.js": "text/javascript"}
_FOREIGN = "That form did not come from this page, so nothing was done. Open the page again."


def is_page(path: str) -> bool:
    return path in ("", "/") or path.startswith(FOLDER)


class Pages:
    """An ASGI application."""

    def __init__(self, accounts: Accounts, trial_named: Callable[[str], Trial]) -> None:
        self._accounts = accounts
        self._trial_named = trial_named
        self._strangers = anyio.CapacityLimiter(HASHING_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            key = await anyio.to_thread.run_sync(lambda: self._accounts.cookie_key)
        except TrialallocError as error:  # The database is out of reach, or needs an upgrade.
            response = self._refusal(Request({**scope, "session": {}}), error)
            return await _protected(response)(scope, receive, send)
        own = dict(scope)  # A host that mounts the pages may keep a session of its own in it.
        return await with_session(self._serve, Request(own), key)(own, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with _closing(Request(scope, receive)) as request:
            try:
                response = await self._answer(request)
            except TrialallocError as error:
                response = self._refusal(request, error)
        await _protected(response)(scope, receive, send)

    def _refusal(self, request: Request, error: TrialallocError) -> Response:
        return Visit(request, self._accounts, FormData()).refuse(error)

    async def _answer(self, request: Request) -> Response:
        _, is_in_folder, name = request.scope["path"].rpartition(FOLDER)
        if not is_in_folder:
            return RedirectResponse(f"{request.scope.get('root_path', '')}{FOLDER}home", 303)
        if name in _STATIC:
            content = (files("trialalloc.web") / "static" / name).read_bytes()
            return Response(content, 200, {"Cache-Control": "max-age=600"}, _STATIC[name])
        if name in PUBLIC_PAGES:
            visit = Visit(request, self._accounts, await _form(request, MAX_PUBLIC_BYTES))
            limiter = self._strangers if visit.is_post else None
            return await anyio.to_thread.run_sync(PUBLIC_PAGES[name], visit, limiter=limiter)
        if name not in STAFF_PAGES:
            raise NotFoundError("There is no such page.")
        visit = Visit(request, self._accounts, FormData())
        account = await anyio.to_thread.run_sync(self._accounts.signed_in, visit.session)
        if account is None:
            return visit.go("sign-in", "Nothing was done. Sign in again." if visit.is_post else "")
        keep_alive(request)
        posted = await _form(request, MAX_STAFF_BYTES)
        return await anyio.to_thread.run_sync(self._staff_page, name, request, posted, account)

    def _staff_page(self, name: str, request: Request, posted: FormData, who: Account) -> Response:
        show, right = STAFF_PAGES[name]
        trial = request.query_params.get("trial", who.roles[0].trial)
        if all(each.trial != trial for each in who.roles):
            raise ForbiddenError("You have no role in that trial.")
        visit = StaffVisit(request, self._accounts, posted, who, self._trial_named(trial), right)
        try:
            if visit.is_post and not visit.is_from_own_form:
                raise ForbiddenError(_FOREIGN)
            if not visit.can(right):
                raise ForbiddenError("Your role does not include this page.")
            return show(visit)
        except TrialallocError as error:
            return visit.refuse(error)


def _protected(response: Response) -> Response:
    for header, value in PAGE_HEADERS.items():
        response.headers.setdefault(header, value)
    return response


async def _form(request: Request, most: int) -> FormData:
    if request.method != "POST":
        return FormData()
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ForbiddenError(_FOREIGN)
    length = request.headers.get("content-length", "")
    if "transfer-encoding" in request.headers or not length.isdecimal() or int(length) > most:
        raise InvalidInputError(f"A form can have {most:,} bytes at most, with any file.")
    try:
        return await request.form(max_files=1, max_fields=MAX_FIELDS, max_part_size=most)
    except HTTPException, MultiPartException, ValueError:
        raise InvalidInputError("That form could not be read, so nothing was done.") from None


@asynccontextmanager
async def _closing(request: Request) -> AsyncIterator[Request]:
    try:
        yield request
    finally:
        await request.close()
