"""One request for a page: who is asking, what they may reach, and the ways to answer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from io import BytesIO
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import jinja2
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from trialalloc.accounts import Account, Accounts
from trialalloc.errors import ForbiddenError, InvalidInputError, NotFoundError, TrialallocError
from trialalloc.live.access import ROLES, Holder, Right
from trialalloc.live.dates import moment_of
from trialalloc.live.results import Enrolled
from trialalloc.live.trial import Trial
from trialalloc.protocol import Protocol
from trialalloc.records.writing import write_csv
from trialalloc.remedies import in_plain_words
from trialalloc.web.forms import MOST_RADIOS, Form
from trialalloc.web.menu import menu_for
from trialalloc.web.protections import TokenForm
from trialalloc.web.refusals import fit_to_show, status_of

PASS = "pass"  # This and the next are keys of the session.
NEWS = "news"
MOST_NEWS = 300  # characters; a browser would drop a much longer cookie, and so sign them out

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("trialalloc.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(Right=Right, MOST_RADIOS=MOST_RADIOS)


@dataclass
class Visit:
    """This much is known of anyone, even before they sign in."""

    request: Request
    accounts: Accounts
    posted: FormData

    @property
    def is_post(self) -> bool:
        return self.request.method == "POST"

    @property
    def session(self) -> str:
        return str(self.request.session.get(PASS, ""))

    def typed(self, name: str) -> str:
        value = self.posted.get(name, "")
        return value if isinstance(value, str) else ""

    def number(self, name: str) -> int | None:
        text = (self.typed(name) or self.request.query_params.get(name, "")).strip()
        if text and not (text.isascii() and text.isdigit() and len(text) < 10):
            raise InvalidInputError(f"{text[:20]!r} is not a whole number.")
        return int(text) if text else None

    def link(self, page: str, **query: object) -> str:
        """Links are relative, so that the pages work under any prefix."""
        return f"{page}?{urlencode(query)}" if query else page

    def show(self, template: str, http_status: int = 200, /, **values: Any) -> Response:
        news = self.request.session.pop(NEWS, "")
        values = {"visit": self, "staff": None, "news": news, "refusal": ""} | values
        page = _templates.get_template(f"{template}.html").render(values | self._frame())
        return HTMLResponse(page.encode(errors="replace"), http_status)

    def refuse(self, error: TrialallocError, form: Form | None = None) -> Response:
        refusal = fit_to_show(error).worded(in_plain_words)
        return self.show(
            "form" if form else "refused", status_of(error), form=form, refusal=refusal
        )

    def ask(self, form: Form, act: Callable[[], Response]) -> Response:
        """Show the form, or act on it. A refusal shows it again, with what was typed."""
        if not self.is_post:
            return self.show("form", form=form)
        try:
            for each in form.fields:
                if each.is_required and not self.posted.get(each.name):
                    raise InvalidInputError(f"This is needed: {each.label}")
            return act()
        except TrialallocError as error:
            return self.refuse(error, form)

    def go(self, page: str, news: str = "", **query: object) -> Response:
        """After a change, the browser is sent on, so that a reload does not repeat it."""
        if news:
            self.request.session[NEWS] = news[:MOST_NEWS]
        return RedirectResponse(self.link(page, **query), 303)

    def _frame(self) -> dict[str, Any]:
        return {}


@dataclass
class StaffVisit(Visit):
    """Someone who is signed in, at one of their trials."""

    account: Account
    whole: Trial  # It shows the arms of a trial that is not blinded.
    right: Right  # that this page needs

    @property
    def name(self) -> str:
        return self.account.name

    @cached_property
    def trial(self) -> Trial:
        return self.whole.pooled()

    @cached_property
    def protocol(self) -> Protocol:
        return self.trial.protocol

    @property
    def form_token(self) -> str:
        return str(self._token_form.form_token.current_token)

    @property
    def is_from_own_form(self) -> bool:
        return self._token_form.validate()

    @cached_property
    def _token_form(self) -> TokenForm:
        meta = {"csrf_context": self.request, "csrf_secret": self.accounts.cookie_key.encode()}
        return TokenForm(FormData(form_token=self.typed("form_token")), meta=meta)

    @property
    def signed(self) -> dict[str, Any]:
        return {"reason": self.typed("reason"), "actor": self.name}

    def holders(self, right: Right | None = None) -> list[Holder]:
        """Return their roles in this trial that give a right; by default, this page's."""
        own = (each for each in self.account.roles if each.trial == self.whole.name)
        return [each for each in own if (right or self.right) in ROLES.get(each.role, ())]

    def can(self, right: Right, person: Enrolled | None = None) -> bool:
        return any(person is None or each.covers(person.factors) for each in self.holders(right))

    def sites(self) -> list[str]:
        """Return those over the whole of which they have this page's right."""
        factor = self.protocol.site_factor or ""
        return [
            site
            for site in self.protocol.sites
            if any(each.covers({factor: site}) for each in self.holders())
        ]

    def site(self) -> str:
        """Return the one that was posted, provided that it is theirs."""
        if (site := self.protocol.site_name(self.typed("site"))) not in self.sites():
            raise ForbiddenError("That is not your site.")
        return site

    def person(self) -> Enrolled:
        """Links hold a participant's number, since an id in one would end up in logs."""
        number = self.number("n") or 0
        found = self.trial.enrolled(before=number + 1, limit=1)
        return self.own(next((each for each in found if each.number == number), None))

    def own(self, person: Enrolled | None) -> Enrolled:
        """Someone at another site gets the same answer as someone who does not exist."""
        if person is None or not self.can(self.right, person):
            raise NotFoundError("There is no such participant here. Check what you typed.")
        return person

    def confirm_password(self) -> None:
        self.accounts.confirm(self.account, self.session, self.typed("password"))

    def local(self, moment: str | datetime, site: str) -> str:
        if isinstance(moment, str) and len(moment) <= 10:
            return f"{moment_of(moment):%d %b %Y}"
        exact = moment_of(moment) if isinstance(moment, str) else moment
        return f"{exact.astimezone(ZoneInfo(self._zones.get(site, 'UTC'))):%d %b %Y, %H:%M %Z}"

    def facts_of(self, person: Enrolled) -> dict[str, str]:
        facts = {"Participant ID": person.participant}
        facts |= {name.capitalize(): level for name, level in person.factors.items()}
        return facts | {"Randomised": self.local(person.allocated_at, person.site)}

    def link(self, page: str, **query: object) -> str:
        return super().link(page, **({"trial": self.whole.name} | query))

    def download(self, name: str, rows: Iterable[Mapping[str, Any]]) -> Response:
        rows, file = list(rows), BytesIO()
        write_csv(list(rows[0]) if rows else [], (list(row.values()) for row in rows), file)
        name = f"practice-{name}" if self.protocol.practice else name
        disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
        return Response(file.getvalue(), headers=disposition, media_type="text/csv")

    @cached_property
    def _zones(self) -> dict[str, str]:
        return {site.name: site.zone for site in self.trial.sites()}

    def _frame(self) -> dict[str, Any]:
        trials = sorted({each.trial for each in self.account.roles} - {self.whole.name})
        return {"staff": self, "menu": menu_for(self.can, self.protocol), "other_trials": trials}
