"""Invitations, signing in and signing out."""

from starlette.responses import Response

from trialalloc.accounts import passes
from trialalloc.accounts.accounts import SHORTEST_PASSWORD, SignedIn
from trialalloc.errors import InvalidInputError
from trialalloc.live.access import Right
from trialalloc.web.forms import Field, Form
from trialalloc.web.menu import menu_for
from trialalloc.web.pages import page, public_page
from trialalloc.web.protections import needs_tls
from trialalloc.web.visit import PASS, StaffVisit, Visit

DEVICE = "trialalloc_device"  # This cookie outlasts the session.


def invitation_link(url: str, token: str) -> str:
    return f"{url.rstrip('/')}/pages/invitation?token={token}"


@public_page
def sign_in(visit: Visit) -> Response:
    def act() -> Response:
        client, device = visit.request.client, visit.request.cookies.get(DEVICE, "")
        name, password = visit.typed("username"), visit.typed("password")
        return _enter(
            visit, visit.accounts.sign_in(name, password, client.host if client else "", device)
        )

    forgotten = "If you have forgotten it, ask the trial office for a new invitation."
    fields = [Field("username", "Name"), Field("password", "Password", "password", hint=forgotten)]
    return visit.ask(Form("Sign in", fields, "Sign in"), act)


@public_page
def invitation(visit: Visit) -> Response:
    token = visit.request.query_params.get("token", "")
    name = visit.accounts.invited(token)

    def act() -> Response:
        if visit.typed("password") != visit.typed("again"):
            raise InvalidInputError("The two passwords differ. Type them both again.")
        return _enter(visit, visit.accounts.accept(token, visit.typed("password")))

    advice = f"At least {SHORTEST_PASSWORD} characters. Three unrelated words make a good one."
    fields = [
        Field("password", "New password", "new-password", hint=advice),
        Field("again", "The same again", "new-password"),
    ]
    facts = {"You will sign in as": name}
    return visit.ask(Form("Choose your password", fields, "Save and sign in", facts=facts), act)


@page(Right.SEE_PARTICIPANTS)
def home(visit: StaffVisit) -> Response:
    return visit.go(next(iter(menu_for(visit.can, visit.protocol))))


@page(Right.SEE_PARTICIPANTS)
def sign_out(visit: StaffVisit) -> Response:
    def act() -> Response:
        visit.accounts.sign_out(visit.session)
        visit.request.session.clear()
        return visit.go("sign-in", "You have signed out.")

    return visit.ask(Form("Sign out", [], "Sign out"), act)


def _enter(visit: Visit, signed_in: SignedIn) -> Response:
    visit.request.session.clear()
    visit.request.session[PASS] = signed_in.session
    response = visit.go("home")
    lifetime = passes.DEVICE.lifetime
    response.set_cookie(
        DEVICE, signed_in.device, lifetime, secure=needs_tls(visit.request), httponly=True
    )
    return response
