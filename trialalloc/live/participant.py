"""One participant, and what each event does to them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.protocol.outcomes import MISSING, PENDING
from trialalloc.text import fold


class Participant(NamedTuple):
    key: str  # the same for every spelling of `participant`
    participant: str
    number: int
    code: str
    arm: str
    factors: dict[str, str]  # as they were given for the allocation
    uniforms: dict[str, float]  # those that the policy was given
    allocated_at: str
    outcome: str
    occurred: str | None
    flags: dict[str, Any]  # by the kind of event that raised each
    # Sequence numbers of events.
    allocated_in: int
    outcome_in: int | None
    heard_in: int | None  # by the policy: a corrected outcome keeps its place in the order
    changed_in: int

    @property
    def heard(self) -> str:
        """The outcome as the policy sees it."""
        return _heard(self.outcome, self.flags)

    @property
    def true_factors(self) -> dict[str, str]:
        return dict(self.flags.get(kinds.RESTRATIFIED, {}).get("factors", self.factors))

    @property
    def is_analysed(self) -> bool:
        return bool(self.flags.get(kinds.IN_ERROR, {}).get("analysed", True))


def allocated_at(event: Event) -> str:
    return str(event.data.get("at") or event.time.isoformat(timespec="seconds"))


def enrolled(event: Event) -> Participant:
    data, elsewhere = event.data, event.kind == kinds.ENTERED
    return Participant(
        key=fold(data["participant"]),
        participant=data["participant"],
        number=data["number"],
        code=data["code"],
        arm=data["arm"],
        factors=data["factors"],
        uniforms=data.get("decision", data).get("policy_uniforms", {}),
        allocated_at=allocated_at(event),
        outcome=PENDING,
        occurred=None,
        flags={kinds.ENTERED: {"at": data["at"]}} if elsewhere else {},
        allocated_in=event.sequence,
        outcome_in=None,
        heard_in=None,
        changed_in=event.sequence,
    )


def changed(person: Participant, event: Event) -> Participant:
    """ValueError if the event cannot follow."""
    data, sequence, outcome_in = event.data, event.sequence, person.outcome_in
    if event.kind == kinds.ENTRY_CORRECTED:
        if kinds.ENTERED not in person.flags:
            raise ValueError("only an entered allocation can be corrected")
        return person._replace(
            arm=data["arm"],
            code=data["code"],
            allocated_at=data["at"] or person.allocated_at,
            flags=person.flags | {kinds.ENTERED: {"at": data["at"]}},
            changed_in=sequence,
        )
    if event.kind in (kinds.REPORTED, kinds.CORRECTED):
        if person.outcome != (data["previous"] if event.kind == kinds.CORRECTED else PENDING):
            raise ValueError(f"the outcome was {person.outcome} before it")
        outcome, occurred, flags, outcome_in = (
            data["outcome"],
            data["occurred"],
            person.flags,
            sequence,
        )
    else:
        outcome, occurred = person.outcome, person.occurred
        flags = person.flags | {event.kind: {k: v for k, v in data.items() if k != "participant"}}
        if event.kind == kinds.REINSTATED:
            flags = {kind: flag for kind, flag in person.flags.items() if kind != data["flag"]}
    heard_in = None if _heard(outcome, flags) == PENDING else person.heard_in or sequence
    settled = person[: Participant._fields.index("outcome")]
    return Participant._make(
        (*settled, outcome, occurred, flags, person.allocated_in, outcome_in, heard_in, sequence)
    )


def as_recorded(events: Iterable[Event]) -> Participant | None:
    """Return someone as their own events give them, with no reliance on any projection."""
    person = None
    for event in events:
        if event.kind in kinds.ENROLMENTS and person is None:
            person = enrolled(event)
        elif event.kind in kinds.PERSONAL and person is not None:
            person = changed(person, event)
        elif event.kind != kinds.REFUSED:
            raise ValueError(f"event {event.sequence} does not follow from their others")
    return person


def _heard(outcome: str, flags: dict[str, Any]) -> str:
    error = flags.get(kinds.IN_ERROR)
    return MISSING if error and not error["informs"] else outcome


def rewrites_history(event: Event, before: Participant | None, after: Participant | None) -> bool:
    """Whether the policy's memory must be built again from the start."""
    if before is None or after is None:
        return event.kind == kinds.AMENDED
    return before.arm != after.arm or before.heard not in (PENDING, after.heard)
