"""A trial's whole record up to some event, for reports, exports and analyses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from trialalloc.errors import DamagedError
from trialalloc.ledger.audit import MALFORMED
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.as_of import AsOf, last_event_as_of
from trialalloc.live.blinding import Blind, blinded_row, blinded_status
from trialalloc.live.charter import Charter
from trialalloc.live.participant import Participant
from trialalloc.live.results import Status
from trialalloc.live.state import Fold
from trialalloc.live.status import status_of
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import MISSING, PENDING


@dataclass(frozen=True, repr=False)
class History:
    protocol: Protocol  # the last in force
    status: Status
    participants: list[dict[str, Any]]  # the rows of an export
    events: list[Event]

    @classmethod
    def of(cls, events: list[Event], as_of: AsOf = None) -> Self:
        """`as_of` is an event's number or its receipt; or a time, or the end of a day, in UTC."""
        events = events if as_of is None else events[: last_event_as_of(events, as_of)]
        with fitting_together():
            fold, last = Fold.of(events), events[-1]
            charter = Charter.latest_in(events)
            people, protocol = fold.people.values(), charter.protocol
            now = datetime.now(UTC) if as_of is None else last.time
            status = status_of(charter, fold.state, people, now, last.receipt)
            rows = [
                _row(person, events, protocol) | {"restricted": person.key in fold.restricted}
                for person in people
            ]
            return cls(protocol, status, rows, events)

    def pooled(self, blind: Blind) -> Self:
        """Return it with nothing by arm."""
        events = list(map(blind.event, self.events))
        rows = list(map(blinded_row, self.participants))
        return type(self)(self.protocol, blinded_status(self.status), rows, events)


@contextmanager
def fitting_together() -> Iterator[None]:
    try:
        yield
    except MALFORMED:
        raise DamagedError("The events do not fit together. Run: trialalloc verify") from None


def _row(person: Participant, events: list[Event], protocol: Protocol) -> dict[str, Any]:
    flags, is_known = person.flags, person.outcome not in (MISSING, PENDING)
    chances = events[person.allocated_in - 1].data.get("decision", {}).get("probabilities")
    report = events[person.outcome_in - 1] if person.outcome_in else None
    truth = person.true_factors
    outcome = protocol.outcome.shown(person.outcome)
    is_reported = report is not None and person.outcome != PENDING
    return {
        "participant": person.participant,
        "number": person.number,
        "code": person.code,
        "arm": person.arm,
        "allocated_at": person.allocated_at,
        **{f"factor_{name}": person.factors[name] for name in protocol.factors},
        "state": "known" if is_known else person.outcome,
        "outcome": outcome if is_known else None,
        "occurred": person.occurred,
        "recorded_at": report.time.isoformat(timespec="seconds")
        if report and is_reported
        else None,
        "corrected": report is not None and report.kind == kinds.CORRECTED,
        "allocated_elsewhere": kinds.ENTERED in flags,
        "in_error": kinds.IN_ERROR in flags,
        "informs_policy": flags.get(kinds.IN_ERROR, {}).get("informs", True),
        "analysed": person.is_analysed,
        "wrong_stratum": truth != person.factors,
        "other_treatment": kinds.RECEIVED in flags,
        "withdrawn": kinds.WITHDRAWN in flags,
        "unblinded": kinds.UNBLINDED in flags,
        "received": flags.get(kinds.RECEIVED, {"treatment": person.arm})["treatment"],
        **{f"true_{name}": truth[name] for name in protocol.factors},
        **{f"probability_{arm}": chances and chances.get(arm, 0.0) for arm in protocol.arms},
        "allocation_event": person.allocated_in,
        "outcome_event": person.outcome_in if is_reported else None,
    }
