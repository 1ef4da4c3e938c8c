"""How much of a trial its reruns' rules would have let happen, given its looks."""

from typing import NamedTuple

from trialalloc.ledger.events import Event
from trialalloc.live.events.allocations import Allocated, Stopped
from trialalloc.live.events.base import is_a
from trialalloc.live.events.fold import Fold
from trialalloc.live.events.looks import Decided, Looked
from trialalloc.live.events.protocols import Amended, Terms
from trialalloc.live.state.protocol_version import ProtocolVersion
from trialalloc.simulation.rerandomisation import is_advisory


class Course(NamedTuple):
    events: list[Event]  # up to any advice at which they would stop
    stopped: bool = False
    selected: str | None = None
    obstacle: str = ""  # to rerunning it
    spoilt: str = ""  # why no test is valid


def course_of(events: list[Event]) -> Course:
    for event in (event for event in events if is_a(event, Amended)):
        if event.data["outcome_driven"]:
            return Course(
                events, spoilt=f"the amendment in event {event.sequence} was driven by outcomes"
            )
    awaited = None  # a look whose advice to drop an arm has not been accepted yet
    has_looks = any(is_a(event, Looked) for event in events)
    replaced, overturned = _voided_looks(events if has_looks else [])
    for event in (event for event in events if event.sequence not in replaced):
        data = event.data
        if is_a(event, Terms):
            protocol = ProtocolVersion.of(event).protocol
            advisory = is_advisory(protocol)
        elif is_a(event, Allocated) and awaited:
            why = f"it went on without following the look in event {awaited}"
            return Course(events, obstacle=why)
        elif is_a(event, Stopped) or (
            is_a(event, Looked) and data["ending"] and (data["arm"] or not advisory)
        ):
            if event.sequence in overturned:
                why = f"a correction voided the look in event {event.sequence}, and none upholds it"
                return Course(events, obstacle=why)
            return Course(events[: event.sequence], True, data["arm"])
        elif is_a(event, Looked):  # It replaces any advice on which nobody has been allocated.
            is_binding = protocol.stopping and protocol.stopping.binds_its_drops(protocol)
            awaited = (
                event.sequence if is_binding and data["drop"] and not data["applied"] else None
            )
        elif is_a(event, Decided) and data["accepted"]:
            if data["ending"]:
                return Course(events[: event.sequence], True)
            awaited = None
    return Course(events)


def _voided_looks(events: list[Event]) -> tuple[set[int], set[int]]:
    """Of the looks whose advice a correction took back: those that were taken again before anyone
    else was allocated, and those whose advice did not stand when they were, or never were."""
    fold = Fold()
    replaced = set[int]()
    overturned = set[int]()
    look = 0
    size = 0
    is_owed = False
    doubted: dict[int, object] = {}  # the advice that each look taken again must repeat
    for event in events:
        advice = fold.state.advice
        is_again = fold.state.look_again
        person, _ = fold.add(event)
        if is_a(event, Looked):
            if is_owed and look not in doubted:
                replaced.add(look)
            doubted = doubted if is_again else {}
            overturned |= {each for each, said in doubted.items() if said != fold.state.advice}
            look = event.sequence
            size = fold.state.allocated
            is_owed = False
        elif person and advice and not fold.state.advice:
            is_owed = True
            if fold.state.allocated > size:
                doubted[look] = advice
    return replaced, overturned.union([look, *doubted] if is_owed else [])
