"""The trial as a whole: its recruitment, its audit trail, its reports and its looks."""

from dataclasses import replace

from starlette.responses import HTMLResponse, Response

from trialalloc.live.access import Right
from trialalloc.live.events.base import KINDS, describe
from trialalloc.live.trial import Trial
from trialalloc.live.views.history import History
from trialalloc.live.views.log import Search
from trialalloc.live.views.status import status_in_words
from trialalloc.web.forms import PASSWORD, REASON, YES, Field, Form, yes_or_no
from trialalloc.web.managing import PHASES
from trialalloc.web.pages import page
from trialalloc.web.protections import REPORT_HEADERS
from trialalloc.web.visit import StaffVisit
lazy from trialalloc.reports.monitoring import trial_report

ON_A_PAGE = 50


@page(Right.OVERSEE)
def overview(visit: StaffVisit) -> Response:
    status = visit.trial.status()
    return visit.show(
        "overview",
        status=status,
        notes=status_in_words(replace(status, is_practice=False)),
        sites=visit.trial.sites(),
        stocks={each.site: each for each in visit.trial.stock()} if visit.protocol.packs else {},
        phases={to: title for to, (title, _, after) in PHASES.items() if status.phase in after},
    )


@page(Right.OVERSEE)
def audit(visit: StaffVisit) -> Response:
    sought = {name: visit.typed(name).strip() for name in Search._fields}
    events = visit.trial.search_log(before=visit.number("before"), limit=ON_A_PAGE + 1, **sought)
    rows = [(event, describe(event)) for event in events[:ON_A_PAGE]]
    return visit.show("audit", rows=rows, kinds=sorted(KINDS), has_more=len(events) > ON_A_PAGE)


@page(Right.OVERSEE)
def export(visit: StaffVisit) -> Response:
    return visit.download("participants", visit.trial.history(purpose="export").participants)


@page(Right.OVERSEE)
def pooled_report(visit: StaffVisit) -> Response:
    return _report(visit.trial.history(purpose="report"))


@page(Right.SEE_ARMS)
def reports(visit: StaffVisit) -> Response:
    looks = [(event, describe(event)) for event in visit.trial.search_log(kind="look")]
    return visit.show("reports", status=visit.trial.status(), looks=looks)


@page(Right.SEE_ARMS)
def by_arm(visit: StaffVisit) -> Response:
    def act() -> Response:
        if visit.typed("as") == "table":
            rows = _unblinded(visit).history(purpose="export").participants
            return visit.download("participants-by-arm", rows)
        return _report(_unblinded(visit).history(purpose="report", by_arm=True))

    kinds = {"report": "The committee's report", "table": "The participants' table, as CSV"}
    fields = [Field("as", "What do you need?", "choice", kinds, value="report"), REASON, PASSWORD]
    about = "In a blinded trial, the audit trail will say that you saw the arms."
    return visit.ask(Form("See results by arm", fields, "Show them", about), act)


@page(Right.SEE_ARMS)
def look(visit: StaffVisit) -> Response:
    def act() -> Response:
        event = visit.trial.look(actor=visit.name)
        news = "The look is taken. Its result is in the report by arm." if event else "None is due."
        return visit.go("reports", news)

    about = "The next randomisation would take it anyway, but the last look needs this page."
    return visit.ask(Form("Take the interim look", [], "Take it", about), act)


@page(Right.SEE_ARMS)
def decide(visit: StaffVisit) -> Response:
    def act() -> Response:
        _unblinded(visit).decide(visit.typed("accept") == YES, **visit.signed)
        return visit.go("reports", "The decision is recorded.")

    fields = [yes_or_no("accept", "Does the committee follow the latest look's advice?")]
    about = "The advice is in the report by arm. A decision cannot be undone."
    title = "Record the committee's decision"
    return visit.ask(
        Form(title, [*fields, REASON, PASSWORD], "Record it", about, is_grave=True), act
    )


def _unblinded(visit: StaffVisit) -> Trial:
    visit.confirm_password()
    return visit.whole.unblinded(visit.typed("reason"), actor=visit.name)


def _report(history: History) -> Response:
    return HTMLResponse(trial_report(history), headers=REPORT_HEADERS)
