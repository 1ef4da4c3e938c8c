"""One participant, and what each event does to them."""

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
        informs = self.flags.get(kinds.IN_ERROR, {}).get("informs", True)
        return self.outcome if informs else MISSING

    @property
    def is_analysed(self) -> bool:
        return bool(self.flags.get(kinds.IN_ERROR, {}).get("analysed", True))


def enrolled(event: Event) -> Participant:
    data, elsewhere = event.data, event.kind == kinds.ENTERED
    return Participant(
        key=fold(data["participant"]),
        participant=data["participant"],
        number=data["number"],
        code=data["code"],
        arm=data["arm"],
        factors=data["factors"],
        uniforms={} if elsewhere else data["decision"]["policy_uniforms"],
        allocated_at=data.get("at") or event.time.isoformat(timespec="seconds"),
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
    data = event.data
    if event.kind in (kinds.REPORTED, kinds.CORRECTED):
        if person.outcome != (data["previous"] if event.kind == kinds.CORRECTED else PENDING):
            raise ValueError(f"the outcome was {person.outcome} before it")
        person = person._replace(
            outcome=data["outcome"], occurred=data["occurred"], outcome_in=event.sequence
        )
    elif event.kind == kinds.REINSTATED:
        kept = {kind: flag for kind, flag in person.flags.items() if kind != data["flag"]}
        person = person._replace(flags=kept)
    else:
        details = {key: value for key, value in data.items() if key != "participant"}
        person = person._replace(flags=person.flags | {event.kind: details})
    heard_in = None if person.heard == PENDING else person.heard_in or event.sequence
    return person._replace(heard_in=heard_in, changed_in=event.sequence)


def rewrites_history(event: Event, before: Participant | None, after: Participant | None) -> bool:
    """Whether the policy's memory must be built again from the start."""
    if before is None or after is None:
        return event.kind == kinds.AMENDED
    return before.heard not in (PENDING, after.heard)
