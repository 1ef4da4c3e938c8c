"""A trial's whole record up to some event, for reports, exports and analyses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self

from trialalloc.errors import DatabaseError, InvalidInputError
from trialalloc.ledger.audit import MALFORMED
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.blinding import blinded_event, blinded_row, blinded_status
from trialalloc.live.dates import moment_of
from trialalloc.live.participant import Participant
from trialalloc.live.results import Status
from trialalloc.live.state import Fold
from trialalloc.live.status import status_of
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import MISSING, PENDING

AsOf = int | str | date | None


@dataclass(frozen=True, repr=False)
class History:
    protocol: Protocol  # the last in force
    status: Status
    participants: list[dict[str, Any]]  # the rows of an export
    events: list[Event]

    @classmethod
    def of(cls, events: Iterable[Event], is_current: bool = True) -> Self:
        fold, events = Fold(), list(events)
        try:
            for event in events:
                fold.add(event)
            terms = next(e for e in reversed(events) if e.kind in kinds.CHARTERS).data
            protocol, now = Protocol(**terms["protocol"]), datetime.now(UTC)
            people, last = fold.people.values(), events[-1]
            status = status_of(
                protocol, fold.state, people, now if is_current else last.time, last.receipt
            )
            return cls(protocol, status, [_row(p, events, protocol) for p in people], events)
        except (*MALFORMED, StopIteration):
            raise DatabaseError("The events do not fit together. Run: trialalloc verify") from None

    def pooled(self) -> Self:
        """With nothing by arm."""
        events = [blinded_event(event, self.protocol) for event in self.events]
        rows = list(map(blinded_row, self.participants))
        return type(self)(self.protocol, blinded_status(self.status), rows, events)


def up_to(events: Iterable[Event], as_of: AsOf) -> Iterator[Event]:
    """`as_of` is an event's number or its receipt; or a time, or the end of a day, in UTC."""
    text = as_of.isoformat() if isinstance(as_of, date) else str(as_of).strip().lower()
    numbered, last = re.fullmatch(r"(\d{1,18})(-[0-9a-f]{64})?", text), None
    try:
        end = None if numbered or as_of is None else moment_of(text.upper())
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"{as_of!r} is not an event's number, a receipt or a date."
        ) from None
    slack = timedelta(days=len(text) <= 10)
    for event in events:
        if (end and event.time - slack > end) or (numbered and event.sequence > int(numbered[1])):
            break
        yield (last := event)
    if last is None or (numbered and text not in (str(last.sequence), last.receipt)):
        raise InvalidInputError(f"The ledger has no event as of {as_of}.")


def _row(person: Participant, events: list[Event], protocol: Protocol) -> dict[str, Any]:
    flags, is_known = person.flags, person.outcome not in (MISSING, PENDING)
    chances = events[person.allocated_in - 1].data.get("decision", {}).get("probabilities")
    report = events[person.outcome_in - 1] if person.outcome_in else None
    truth = person.true_factors
    outcome: Any = (
        float(person.outcome) if is_known and protocol.outcome.is_normal else person.outcome
    )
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
