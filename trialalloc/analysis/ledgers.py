"""From a trial's ledger to the subject of an analysis."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trialalloc.analysis.subject import Subject
from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.history import History
from trialalloc.live.participant import Participant
from trialalloc.live.state import Fold
from trialalloc.simulation.rerandomisation import Stage, as_rerun, is_advisory
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.tape import blank_tape
from trialalloc.simulation.worlds import RERUN, taped


def from_history(history: History, per_protocol: bool) -> Subject:
    protocol, rows, status = history.protocol, history.participants, history.status
    if not rows:
        raise InvalidInputError("The trial has no participants.")
    deviates = [per_protocol and (row["in_error"] or row["other_treatment"]) for row in rows]
    counted = np.array([row["analysed"] for row in rows]) & ~np.array(deviates)
    words: dict[Any, float] = {"success": 1.0, "failure": 0.0, None: math.nan}
    values = np.where(counted, [words.get(row["outcome"], row["outcome"]) for row in rows], np.nan)
    chances = [[row[f"probability_{arm}"] or 0.0 for arm in protocol.arms] for row in rows]
    course, charters = (
        _course_of(history.events),
        [e for e in history.events if e.kind in kinds.CHARTERS],
    )
    tested = sum(event.kind in kinds.ENROLMENTS for event in course.events)
    notes = {
        "Left out, and counted as missing": int((~counted).sum()),
        "Still pending, and counted as missing": status.totals.pending,
        "Allocated elsewhere, and on the same arm in every rerun": status.flags.get(kinds.ENTERED),
        "Amendments of the test": sum(
            "analysis" in event.data["changed"] for event in charters[1:]
        ),
    }
    subject = Subject(
        protocol=protocol,
        arms=np.array([protocol.arms.index(row["arm"]) for row in rows]),
        values=values,
        chances=np.array(chances),
        shut_out=any(map(_shuts_out, history.events)),
        notes=[f"{what}: {count:,}." for what, count in notes.items() if count],
        stages=[],
        obstacle=course.obstacle,
        stopped_at=tested if course.stopped and tested < protocol.size else None,
        selected=-1 if course.selected is None else protocol.arms.index(course.selected),
    )
    try:
        stages = _Staging(history, course.events).stages(protocol.outcome.sign * values)
    except PolicyError as error:
        return replace(subject, obstacle=f"its policy cannot be run. {error}".rstrip("."))
    return subject.run_by(stages)


def _shuts_out(event: Event) -> bool:
    decision = event.data["decision"] if event.kind == kinds.ALLOCATED else None
    if not (decision and decision["policy_probabilities"]):
        return False
    return any(decision["probabilities"][arm] == 0 for arm in decision["available"])


class _Course(NamedTuple):
    """The trial as its reruns' rules would have had it."""

    events: list[Event]  # up to any advice at which they would stop
    stopped: bool = False
    selected: str | None = None
    obstacle: str = ""


def _course_of(events: list[Event]) -> _Course:
    for event in (event for event in events if event.kind == kinds.AMENDED):
        if event.data["outcome_driven"]:
            return _Course(
                events, obstacle=f"the amendment in event {event.sequence} was driven by outcomes"
            )
    awaited = None  # a look whose advice to drop an arm has not been accepted yet
    for event in events:
        data = event.data
        if event.kind in kinds.CHARTERS:
            advisory = is_advisory(Charter.of(event).protocol)
        elif event.kind == kinds.ALLOCATED and awaited:
            return _Course(
                events,
                obstacle=f"it went on without following the look in event {awaited}",
            )
        elif event.kind == kinds.STOPPED or (
            event.kind == kinds.LOOKED and data["ending"] and (data["arm"] or not advisory)
        ):
            return _Course(events[: event.sequence], True, data["arm"])
        elif event.kind == kinds.LOOKED and data["drop"] and not data["applied"]:
            # With two arms against control, a drop is just advice to stop.
            awaited = None if advisory and "best" not in data["chances"] else event.sequence
        elif event.kind == kinds.DECIDED and data["accepted"]:
            if data["ending"]:
                return _Course(events[: event.sequence], True)
            awaited = None
    return _Course(events)


def _allocation_terms(charter: Charter) -> object:
    """An amendment that leaves these alone changes no decision, unless it cuts a batch short."""
    protocol = charter.protocol
    keys = protocol.model_dump(
        exclude={"analysis": True, "outcome": {"due_days", "lowest", "highest"}}
    )
    is_batched = charter.design().rules.update_every > 1
    return keys, charter.data["policy_revision"], charter.sequence * is_batched


class _Staging:
    """Cuts the trial wherever its policy started again. Time is counted in events."""

    def __init__(self, history: History, events: list[Event]) -> None:
        self._events, self._protocol = events, history.protocol
        size, protocol = len(history.participants), history.protocol
        self._tape = blank_tape(size)._replace(
            levels=np.zeros((size, len(protocol.factors)), np.int64),
            available=np.ones((size, len(protocol.arms)), np.bool_),
        )
        self._fold, self._stages = Fold(), list[Stage]()
        self._charter = Charter.of(events[0])
        self._runner: Runner | None = None  # of the charter in force, once it is needed

    def stages(self, analysed: Any) -> list[Stage]:
        for event in self._events:
            size = self._fold.state.allocated
            person, rewrites = self._fold.add(event)
            if event.kind in kinds.CHARTERS:
                charter = Charter.of(event)
                if size and _allocation_terms(charter) != _allocation_terms(self._charter):
                    self._cut(size)
                self._charter, self._runner = charter, None
            elif rewrites and self._hears_outcomes():
                self._cut(size)
            if person:
                self._note(person, event)
        self._cut(size := self._fold.state.allocated)
        if not self._stages:
            raise PolicyError("It stopped before anyone was allocated")
        last = self._stages[-1]
        values = last.world.tape.rows["value"]
        if last.runner is not self._runner or not np.array_equal(
            values, analysed[:size], equal_nan=True
        ):
            self._tape.rows["value"] = analysed  # one more stage, which only counts them up
            self._cut(size, even_if_empty=True)
        return self._stages

    def _current(self) -> Runner:
        self._runner = self._runner or Runner(as_rerun(self._charter.design()))
        return self._runner

    def _hears_outcomes(self) -> bool:
        design = self._current().design
        return bool(design.protocol.stopping) or not design.prepared.ignores_outcomes

    def _note(self, person: Participant, event: Event) -> None:
        protocol, tape, row = self._protocol, self._tape, person.number - 1
        tape.rows["value"][row] = protocol.outcome.value(person.heard)
        tape.rows["delay"][row] = (person.heard_in or math.inf) - person.allocated_in
        if event.kind in kinds.ENROLMENTS:
            tape.rows["arm"][row] = protocol.arms.index(person.arm)
            tape.rows["fixed"][row] = event.kind == kinds.ENTERED
            tape.arrivals["time"][row] = event.sequence
            tape.levels[row] = [
                each.index(person.factors[f]) for f, each in protocol.factors.items()
            ]
            barred = self._fold.state.short_of(person.factors).union(
                event.data.get("unavailable", ())
            )
            tape.available[row, list(map(protocol.arms.index, barred))] = False

    def _cut(self, size: int, even_if_empty: bool = False) -> None:
        resumed = self._stages[-1].world.size if self._stages else 0
        if size == resumed and not even_if_empty:
            return
        whole, protocol = self._tape, self._current().design.protocol
        rows, times = whole.rows[:size].copy(), whole.arrivals["time"][:size]
        if not self._hears_outcomes() or (rows["delay"][:-1] < np.diff(times)).all():
            rows["delay"] = 0
        available = whole.available[:size, : len(protocol.arms)]
        tape = whole._replace(
            rows=rows,
            order=whole.order[:size],
            arrivals=whole.arrivals[:size],
            levels=self._levels(size),
            available=np.ascontiguousarray(available[: size * (not available.all())]),
            resumed=resumed,
        )
        self._stages.append(
            Stage(self._current(), taped(protocol, RERUN, tape)._replace(size=size))
        )

    def _levels(self, size: int) -> Any:
        """As the protocol in force numbers them, which may not be as the last one does."""
        own, last = self._charter.protocol.factors, self._protocol.factors
        levels = np.zeros((size, len(own)), np.int64)
        for f, (name, choices) in enumerate(own.items()):
            places = np.array(
                [choices.index(each) if each in choices else 0 for each in last[name]]
            )
            levels[:, f] = places[self._tape.levels[:size, list(last).index(name)]]
        return levels
