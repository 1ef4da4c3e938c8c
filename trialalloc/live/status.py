"""A trial at a glance."""

from collections.abc import Iterable
from datetime import datetime

from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.dates import moment_of
from trialalloc.live.participant import Participant
from trialalloc.live.results import Overdue, Status
from trialalloc.live.state import OPEN, State
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import PENDING


def status_of(
    charter: Charter, state: State, people: Iterable[Participant], now: datetime, receipt: str
) -> Status:
    """`people` must include those whose outcomes are pending, or whose levels were wrong."""
    protocol = charter.protocol
    kind, phase, people = protocol.outcome, state.phase, list(people)
    if phase == OPEN:
        is_full = state.allocated >= protocol.size
        phase = "stopped" if state.ending else "full" if is_full else "enrolling"
    return Status(
        trial=protocol.name,
        policy=protocol.policy.name,
        size=protocol.size,
        phase=phase,
        amendments=state.amendments,
        allocated=state.allocated,
        totals=kind.tally(kind.summary(kind.pooled(list(state.counts.values())))),
        overdue=None if kind.due_days is None else len(overdue(people, kind.due_days, now)),
        flags={flag: count for flag, count in state.flags.items() if count},
        factors=_by_level(protocol, state, people),
        look_due=state.is_look_due(protocol),
        receipt=receipt,
        restricted=state.restricted or 0,
        refused=state.refused,
        faults=list(charter.known_faults),
        is_backup=state.copied_at is not None,
        restores=state.restores,
        arms={arm: kind.tally(kind.summary(totals)) for arm, totals in state.counts.items()},
        selected=state.selected,
        ending=state.ending,
        dropped=list(
            dict.fromkeys([*map(protocol.arm_name, protocol.dropped or ()), *state.dropped])
        ),
        unavailable=state.shortages,
        advice=state.advice,
    )


def _by_level(
    protocol: Protocol, state: State, people: Iterable[Participant]
) -> dict[str, dict[str, int]]:
    counts = {
        factor: {each: sum(state.margins.get(factor, {}).get(each, {}).values()) for each in levels}
        for factor, levels in protocol.factors.items()
    }
    # The margins have the levels that the policy was given.
    for person in (each for each in people if kinds.RESTRATIFIED in each.flags):
        for factor, level in person.true_factors.items():
            counts[factor][person.factors[factor]] -= 1
            counts[factor][level] += 1
    return counts


def overdue(people: Iterable[Participant], days: float, now: datetime) -> list[Overdue]:
    waits = (
        (person, (now - moment_of(person.allocated_at)).total_seconds() / 86_400)
        for person in people
        if person.outcome == PENDING
    )
    return [
        Overdue(person.participant, person.true_factors, person.allocated_at, int(wait))
        for person, wait in waits
        if wait > days
    ]
