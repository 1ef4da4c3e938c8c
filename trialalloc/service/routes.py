"""The routes. Ids travel in bodies, since they can hold any character and proxies log paths."""

import itertools
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import Response

from trialalloc.documents import to_json
from trialalloc.errors import ConflictError
from trialalloc.ledger.events import Event
from trialalloc.live.core import MAX_REASON_LENGTH
from trialalloc.live.explanation import Explanation
from trialalloc.live.results import Allocation, Overdue, RecordedOutcome, Status, Unblinding
from trialalloc.live.verification import Verification
from trialalloc.service import bodies
from trialalloc.service.access import Caller, as_one_of
from trialalloc.text import fold

MAX_PAGE = 1_000

Route = Callable[..., Response]

router = APIRouter()

Recruiter = Annotated[Caller, Depends(as_one_of("recruiter"))]
Assessor = Annotated[Caller, Depends(as_one_of("assessor"))]
Pharmacist = Annotated[Caller, Depends(as_one_of("pharmacist"))]
Statistician = Annotated[Caller, Depends(as_one_of("statistician"))]
Overseer = Annotated[Caller, Depends(as_one_of("monitor", "statistician"))]
Chaser = Annotated[Caller, Depends(as_one_of("assessor", "monitor", "statistician"))]
Unblinded = Annotated[
    str | None,
    Query(max_length=MAX_REASON_LENGTH, description="A statistician's reason to see the arms."),
]


def _route(method: str, name: str, answer: Any) -> Callable[[Route], Route]:
    return router.api_route(
        f"/trials/{{trial:path}}/{name}", methods=[method], response_model=answer
    )


def _json(value: object) -> Response:
    """The same document as the command's --json."""
    return Response(to_json(value), media_type="application/json")


def _at_own_site(caller: Caller, given: dict[str, str | int]) -> dict[str, str | int]:
    stated = {fold(factor): fold(str(level)) for factor, level in given.items()}
    for factor, level in caller.holder.site.items():
        if stated.get(fold(factor), fold(level)) != fold(level):
            raise HTTPException(403, f"This token is for {factor} {level}.")
    return given | {f: level for f, level in caller.holder.site.items() if fold(f) not in stated}


@router.get("/health")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@_route("POST", "allocations", Allocation)
def allocate(body: bodies.Enrolment, caller: Recruiter) -> Response:
    """For a recruiter. Asking again gives the same allocation, so a retry is always safe."""
    levels, extras = (
        _at_own_site(caller, body.factors),
        body.model_dump(include={"unavailable", "reason"}),
    )
    try:
        return _json(caller.trial.allocate(body.participant, levels, **extras, actor=caller.name))
    except ConflictError:
        if not caller.covers(caller.trial.factors_of(body.participant) or caller.holder.site):
            raise ConflictError("That id is in use at another site.") from None
        raise


@_route("POST", "withdrawals", Event)
def withdraw(body: bodies.Withdrawal, caller: Recruiter) -> Response:
    """For a recruiter."""
    caller.own(body.participant)
    return _json(caller.trial.withdraw(**body.model_dump(), actor=caller.name))


@_route("POST", "outcomes", RecordedOutcome)
def record_outcome(body: bodies.Outcome, caller: Assessor) -> Response:
    """For an assessor. A repeat changes nothing."""
    caller.own(body.participant)
    return _json(caller.trial.record_outcome(**body.model_dump(), actor=caller.name))


@_route("POST", "corrections", RecordedOutcome)
def correct_outcome(body: bodies.Correction, caller: Assessor) -> Response:
    """For an assessor."""
    caller.own(body.participant)
    return _json(caller.trial.correct_outcome(**body.model_dump(), actor=caller.name))


@_route("GET", "overdue", dict[str, list[Overdue]])
def overdue(caller: Chaser, days: Annotated[float | None, Query(ge=0)] = None) -> Response:
    """For an assessor, a monitor or a statistician."""
    return _json({"overdue": [p for p in caller.trial.overdue(days) if caller.covers(p.factors)]})


@_route("POST", "dispensing", dict[str, list[dict[str, str]]])
def dispensing(body: bodies.Access, caller: Pharmacist) -> Response:
    """For a pharmacist: each code with its arm. It is logged."""
    view = caller.trial.unblinded(body.reason, actor=caller.name)
    return _json({"codes": view.dispensing_list(caller.holder.site)})


@_route("POST", "unblindings", Unblinding)
def unblind(body: bodies.Reasoned, caller: Pharmacist) -> Response:
    """For a pharmacist: one participant's arm, in an emergency. It is logged."""
    caller.own(body.participant)
    return _json(caller.trial.unblind(**body.model_dump(), actor=caller.name))


@_route("POST", "availability", Event)
def set_available(body: bodies.Availability, caller: Pharmacist) -> Response:
    """For a pharmacist."""
    where = _at_own_site(caller, body.where)
    return _json(
        caller.trial.set_available(
            body.arm, body.available, where, reason=body.reason, actor=caller.name
        )
    )


@_route("GET", "status", Status)
def status(caller: Overseer, unblinded: Unblinded = None) -> Response:
    """For a monitor or a statistician."""
    return _json(caller.viewing(unblinded).status())


@_route("GET", "log", dict[str, list[Event]])
def log(
    caller: Overseer,
    after: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = MAX_PAGE,
    unblinded: Unblinded = None,
) -> Response:
    """For a monitor or a statistician: the events that follow the one numbered `after`."""
    return _json(
        {"events": list(itertools.islice(caller.viewing(unblinded).log(after=after), limit))}
    )


@_route("GET", "participants", dict[str, list[dict[str, Any]]])
def participants(caller: Overseer, unblinded: Unblinded = None) -> Response:
    """For a monitor or a statistician: the rows of an export."""
    return _json({"participants": caller.viewing(unblinded).history(purpose="export").participants})


@_route("POST", "verifications", Verification)
def verify(body: bodies.Receipts, caller: Overseer) -> Response:
    """For a monitor or a statistician."""
    return _json(caller.trial.verify(body.receipts))


@_route("POST", "explanations", Explanation)
def explain(body: bodies.Reasoned, caller: Statistician) -> Response:
    """For a statistician. In a blinded trial it is logged."""
    return _json(caller.viewing(body.reason).explain(body.participant))
