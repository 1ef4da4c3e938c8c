"""A trial at a glance."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.ledger.events import canonical
from trialalloc.live.access import sees_arms
from trialalloc.live.context import Context, trusting_tables
from trialalloc.live.dates import SECONDS_A_DAY, moment_of
from trialalloc.live.decisions.faults import known_faults
from trialalloc.live.decisions.hold import is_held
from trialalloc.live.events.base import KINDS, place_in_words
from trialalloc.live.events.copies import gap_in_words
from trialalloc.live.events.fold import Fold, fitting_together
from trialalloc.live.events.looks import advice_in_words
from trialalloc.live.results import Overdue, Status
from trialalloc.live.state.participant import (
    COVARIATES,
    PACKS,
    SET_ASIDE,
    WRONG_STRATUM,
    Participant,
)
from trialalloc.live.state.protocol_version import ProtocolVersion
from trialalloc.live.state.totals import OPEN, State
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import PENDING
from trialalloc.remedies import Action, Option, Wording

_QUIET = (SET_ASIDE, COVARIATES, PACKS)  # These flags mark no departure from the protocol.

# A new field is hidden until it is listed here.
_SHOWN_WHEN_BLINDED = (
    "trial",
    "policy",
    "size",
    "phase",
    "amendments",
    "allocated",
    "totals",
    "overdue",
    "flags",
    "factors",
    "look_due",
    "receipt",
    "restricted",
    "refused",
    "faults",
    "is_backup",
    "restores",
    "is_practice",
    "is_held",
)


def current_status(context: Context) -> Status:
    is_whole = sees_arms(context, "status")
    with context.reading() as store:
        state = store.state
        people = store.flagged(WRONG_STRATUM)
        waiting = () if store.protocol.outcome.due_days is None else store.waiting_since()
    if state.restricted is None:  # Release 0.1.0 kept no such total.
        events = context.events()[: store.head.sequence]
        with fitting_together():
            state.restricted = Fold.of(events).state.restricted
    with trusting_tables():
        status = status_of(
            store.version, state, people, waiting, datetime.now(UTC), store.head.receipt
        )
    return status if is_whole else blinded_status(status)


def overdue_now(context: Context, days: float | None) -> list[Overdue]:
    with context.reading() as store:
        days = store.protocol.outcome.due_days if days is None else days
        if not isinstance(days, int | float) or not days >= 0:
            raise InvalidInputError(
                "Give ", Option("days"), ", or due_days under the protocol's [outcome]."
            )
        return _overdue(store.waiting(), days, datetime.now(UTC))


def status_of(
    version: ProtocolVersion,
    state: State,
    people: Iterable[Participant],
    waiting_since: Iterable[str],
    now: datetime,
    receipt: str,
) -> Status:
    """`people` must include those whose levels were wrong."""
    protocol = version.protocol
    kind = protocol.outcome
    overdue = None
    if kind.due_days is not None:
        overdue = sum(_days_since(each, now) > kind.due_days for each in waiting_since)
    return Status(
        trial=protocol.name,
        policy=protocol.policy.name,
        size=protocol.size,
        phase=_phase(protocol, state),
        amendments=state.amendments,
        allocated=state.allocated,
        totals=kind.tally(kind.summary(kind.pooled(list(state.counts.values())))),
        overdue=overdue,
        flags={flag: count for flag, count in state.flags.items() if count and flag not in _QUIET},
        factors=_by_level(protocol, state, people),
        look_due=state.is_look_due(protocol),
        receipt=receipt,
        restricted=state.restricted or 0,
        refused=state.refused,
        faults=known_faults(version, state),
        is_backup=state.copied_at is not None,
        restores=state.restores,
        is_practice=bool(protocol.practice),
        is_held=_is_waiting(version, state) or None,
        arms={arm: kind.tally(kind.summary(totals)) for arm, totals in state.counts.items()},
        selected=state.selected,
        ending=state.ending,
        dropped=list(
            dict.fromkeys([*map(protocol.arm_name, protocol.dropped or ()), *state.dropped])
        ),
        unavailable=state.shortages,
        advice=state.advice,
    )


def blinded_status(status: Status) -> Status:
    # Each place is given once, so as not to say how many arms it lacks.
    places = {
        canonical(each["where"]): {"where": each["where"]} for each in status.unavailable or ()
    }
    shown = {name: getattr(status, name) for name in _SHOWN_WHEN_BLINDED}
    return Status(**shown, unavailable=list(places.values()) or None)


def status_in_words(status: Status, wording: Wording | None = None) -> list[str]:
    """Return a line on each thing that needs attention. With a `wording`, each says what to do."""

    def advising(action: str, lead: str) -> str:
        return f" {lead}: {wording(Action(action))}" if wording else ""

    lines = list(status.faults)
    if status.is_practice:
        lines.append("This is a practice trial. Its participants are not real.")
    if status.is_backup:
        lines.append("This is a backup." + advising("restore", "To put it to use, see"))
    for restore in status.restores:
        event = restore["receipt"].partition("-")[0]
        lines.append(f"Restored from a backup in event {event}. {gap_in_words(restore)}")
    if status.ending:
        selected = status.selected or "no arm"
        lines.append(f"Enrolment has ended, by {status.ending}. Selected: {selected}.")
    if status.dropped:
        lines.append(f"Dropped: {', '.join(status.dropped)}.")
    for shortage in status.unavailable or ():
        arm = shortage.get("arm", "at least one arm")
        lines.append(f"Unavailable {place_in_words(shortage['where'])}: {arm}.")
    if status.is_held:
        lines.append("Allocation is on hold until a decision on the latest look is recorded.")
    if status.advice and not status.ending:
        advice = advice_in_words(status.advice)
        lines.append(f"Awaiting a decision: {advice}." + advising("decide", "To record it"))
    if status.look_due:
        lines.append("A look is due." + advising("look", "To take it"))
    if status.overdue:
        lines.append(f"Overdue outcomes: {status.overdue:,}." + advising("overdue", "To list them"))
    if status.restricted or status.refused:
        lines.append(
            f"Allocated with an arm unavailable: {status.restricted:,}. Refused for want of an "
            f"arm: {status.refused:,}."
        )
    if status.flags:
        flags = (f"{count:,} {KINDS[flag].flag_in_words}" for flag, count in status.flags.items())
        lines.append(f"Flagged: {', '.join(flags)}.")
    return lines


def _phase(protocol: Protocol, state: State) -> str:
    if state.phase != OPEN:
        return state.phase
    if state.ending:
        return "stopped"
    return "full" if state.allocated >= protocol.size or state.has_its_events else "enrolling"


def _is_waiting(version: ProtocolVersion, state: State) -> bool:
    with suppress(PolicyError):  # Without its plugin, nobody can be allocated anyway.
        return _phase(version.protocol, state) == "enrolling" and is_held(state, version.design)
    return False


def _by_level(
    protocol: Protocol, state: State, people: Iterable[Participant]
) -> dict[str, dict[str, int]]:
    counts = {
        factor: {each: sum(state.margins.get(factor, {}).get(each, {}).values()) for each in levels}
        for factor, levels in protocol.factors.items()
    }
    # The margins have the levels that the policy was given.
    for person in (each for each in people if WRONG_STRATUM in each.flags):
        for factor, level in person.true_factors.items():
            counts[factor][person.factors[factor]] -= 1
            counts[factor][level] += 1
    return counts


def _overdue(people: Iterable[Participant], days: float, now: datetime) -> list[Overdue]:
    waits = (
        (person, _days_since(person.allocated_at, now))
        for person in people
        if person.outcome == PENDING
    )
    return [
        Overdue(person.participant, person.present_factors, person.allocated_at, int(wait))
        for person, wait in waits
        if wait > days
    ]


def _days_since(moment: str, now: datetime) -> float:
    return (now - moment_of(moment)).total_seconds() / SECONDS_A_DAY
