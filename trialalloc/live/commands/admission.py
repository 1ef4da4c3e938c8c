"""Each reason why someone cannot be allocated now, in words that a recruiter may be given."""

from collections.abc import Mapping

from trialalloc.errors import EnrolmentClosedError, InvalidInputError, TrialallocError, WaitError
from trialalloc.live.events.allocations import Request
from trialalloc.live.state.totals import LOCKED, OPEN
from trialalloc.live.storage.store import Store
from trialalloc.protocol.site_work import Checks
from trialalloc.text import quoted


def require_admissible(store: Store, request: Request, answers: Mapping[str, object]) -> None:
    """None of these refusals is logged, so an id that should never have been typed is not kept."""
    if closed := why_closed(store):
        raise closed
    if shut := store.state.why_shut(request.factors):
        raise _closed(shut)
    if not isinstance(answers, Mapping):
        raise InvalidInputError(
            f'Give answers by name, as in {{"consent": True}}, not {answers!r}.'
        )
    if store.protocol.checks or answers:
        checks = store.protocol.checks or Checks()
        checks.require_id(request.participant)
        checks.require_answers(answers)


def on_hold(request: Request) -> WaitError:
    return WaitError(
        f"{quoted(request.participant)} was not allocated: allocation is on hold until a decision "
        "on the latest interim look is recorded. Tell the trial office."
    )


def out_of_stock(request: Request) -> WaitError:
    return WaitError(
        f"{quoted(request.participant)} was not allocated: there are too few packs in stock here. "
        "Ask the trial office for more, and try again once they have been received."
    )


def why_closed(store: Store) -> EnrolmentClosedError | None:
    state = store.state
    if state.phase == LOCKED:
        return EnrolmentClosedError("The trial is locked.")
    if state.phase != OPEN:
        return _closed(f"The trial is {state.phase}.")
    if state.ending:
        return ended()
    if state.allocated >= (size := store.protocol.size):
        return _closed(f"The trial is full: all {size} participants have been allocated.")
    if state.has_its_events:
        return _closed(f"The trial has had its {store.protocol.last_look} events.")
    return None


def ended() -> EnrolmentClosedError:
    """A recruiter is not told what ended it, which would say how the arms compare."""
    return _closed("Enrolment has ended, under the protocol's rules.")


def _closed(why: str) -> EnrolmentClosedError:
    return EnrolmentClosedError(f"{why} Outcomes can still be recorded.")


def why_barred(store: Store, request: Request) -> TrialallocError | None:
    protocol = store.protocol
    if request.unavailable and not protocol.exclusions:
        return InvalidInputError(
            f"{quoted(request.participant)} was not allocated: this trial does not let a recruiter "
            "rule out an arm. An amendment can add exclusions = true to its protocol."
        )
    if store.state.has_choice(protocol, store.state.barred(request.factors, request.unavailable)):
        return None
    blind = ", since a blinded trial needs two" if protocol.blinded else ""
    return WaitError(
        f"{quoted(request.participant)} was not allocated: too few arms are available to them"
        f"{blind}."
    )
