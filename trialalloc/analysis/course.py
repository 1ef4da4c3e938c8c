"""How much of a trial its reruns' rules would have let happen, given its looks."""

from typing import NamedTuple

from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.state import Fold
from trialalloc.simulation.rerandomisation import is_advisory


class Course(NamedTuple):
    events: list[Event]  # up to any advice at which they would stop
    stopped: bool = False
    selected: str | None = None
    obstacle: str = ""


def course_of(events: list[Event]) -> Course:
    for event in (event for event in events if event.kind == kinds.AMENDED):
        if event.data["outcome_driven"]:
            return Course(
                events, obstacle=f"the amendment in event {event.sequence} was driven by outcomes"
            )
    awaited = None  # a look whose advice to drop an arm has not been accepted yet
    has_looks = any(event.kind == kinds.LOOKED for event in events)
    replaced, overturned = _voided_looks(events if has_looks else [])
    for event in (event for event in events if event.sequence not in replaced):
        data = event.data
        if event.kind in kinds.CHARTERS:
            advisory = is_advisory(Charter.of(event).protocol)
        elif event.kind == kinds.ALLOCATED and awaited:
            why = f"it went on without following the look in event {awaited}"
            return Course(events, obstacle=why)
        elif event.kind == kinds.STOPPED or (
            event.kind == kinds.LOOKED and data["ending"] and (data["arm"] or not advisory)
        ):
            if event.sequence in overturned:
                why = (
                    f"a correction overturned the look in event {event.sequence}, after it went on"
                )
                return Course(events, obstacle=why)
            return Course(events[: event.sequence], True, data["arm"])
        elif event.kind == kinds.LOOKED and data["drop"] and not data["applied"]:
            # With two arms against control, a drop is just advice to stop.
            awaited = None if advisory and "best" not in data["chances"] else event.sequence
        elif event.kind == kinds.DECIDED and data["accepted"]:
            if data["ending"]:
                return Course(events[: event.sequence], True)
            awaited = None
    return Course(events)


def _voided_looks(events: list[Event]) -> tuple[set[int], set[int]]:
    """Those whose advice a correction took back before anyone else was allocated; and those where
    it came later, and the look that was taken again advised otherwise."""
    fold, replaced, overturned = Fold(), set[int](), set[int]()
    look, size, voided = 0, 0, None
    for event in events:
        advice = fold.state.advice
        person, _ = fold.add(event)
        if event.kind == kinds.LOOKED:
            if voided and any(event.data[key] != voided[key] for key in voided):
                overturned.add(look)
            look, size, voided = event.sequence, fold.state.allocated, None
        elif person and advice and not fold.state.advice:
            if fold.state.allocated == size:
                replaced.add(look)
            else:
                voided = advice
    return replaced, overturned
