"""From a trial's ledger to the subject of an analysis."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from trialalloc.analysis.subject import Subject, floor_of
from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.history import History
from trialalloc.live.participant import Participant
from trialalloc.live.state import Fold
from trialalloc.simulation.rerandomisation import Stage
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
    notes = {
        "were left out, and count as missing": int((~counted).sum()),
        "are still pending, and count as missing": status.totals.pending,
        "were allocated elsewhere, and keep their arms in every rerun": status.flags.get(
            kinds.ENTERED
        ),
    }
    subject = Subject(
        protocol=protocol,
        arms=np.array([protocol.arms.index(row["arm"]) for row in rows]),
        values=values,
        chances=np.array(chances),
        shut_out=any(map(_shuts_out, history.events)),
        adaptive=True,
        floor=0.0,
        stages=[],
        obstacle=_obstacle(history.events),
        notes=[f"{count:,} {what}." for what, count in notes.items() if count],
        stopped=status.ending is not None and status.allocated < protocol.size,
        selected=-1 if status.selected is None else protocol.arms.index(status.selected),
    )
    try:
        stages = _Staging(history, _was_overruled(history.events)).stages(
            protocol.outcome.sign * values
        )
    except PolicyError as error:
        return replace(subject, obstacle=f"its policy cannot be run. {error}".rstrip("."))
    adaptive = not all(stage.runner.design.prepared.ignores_outcomes for stage in stages)
    floor = min(floor_of(stage.runner.design) for stage in stages)
    return replace(
        subject, stages=[] if subject.obstacle else stages, adaptive=adaptive, floor=floor
    )


def _shuts_out(event: Event) -> bool:
    decision = event.data["decision"] if event.kind == kinds.ALLOCATED else None
    if not (decision and decision["policy_probabilities"]):
        return False
    return any(decision["probabilities"][arm] == 0 for arm in decision["available"])


def _obstacle(events: list[Event]) -> str:
    for event in events:
        if event.kind == kinds.AMENDED and event.data["outcome_driven"]:
            return f"the amendment in event {event.sequence} was driven by outcomes"
    is_heeded = any(e.kind == kinds.DECIDED and e.data["accepted"] for e in events)
    return "its looks' advice was followed only in part" * (is_heeded and _was_overruled(events))


def _was_overruled(events: list[Event]) -> bool:
    """Whether anyone was allocated against a look's advice."""
    advised = False
    for event in events:
        if event.kind == kinds.LOOKED:
            advised |= not event.data["applied"] and bool(
                event.data["drop"] or event.data["ending"]
            )
        elif event.kind == kinds.DECIDED:
            advised &= not event.data["accepted"]
        elif event.kind == kinds.ALLOCATED and advised:
            return True
    return False


class _Staging:
    """Cuts the trial wherever its policy started again. Time is counted in events."""

    def __init__(self, history: History, without_looks: bool) -> None:
        self._events, self._protocol, self._without_looks = (
            history.events,
            history.protocol,
            without_looks,
        )
        size, protocol = len(history.participants), history.protocol
        self._tape = blank_tape(size)._replace(
            levels=np.zeros((size, len(protocol.factors)), np.int64),
            available=np.ones((size, len(protocol.arms)), np.bool_),
        )
        self._fold, self._stages = Fold(), list[Stage]()
        self._runner: Runner | None = None  # of the charter in force, once it is needed

    def stages(self, analysed: Any) -> list[Stage]:
        for event in self._events:
            size = self._fold.state.allocated
            person, rewrites = self._fold.add(event)
            if event.kind in kinds.CHARTERS:
                self._cut(size)
                self._charter, self._runner = Charter.of(event), None
            elif rewrites and self._hears_outcomes():
                self._cut(size)
            if person:
                self._note(person, event)
        self._cut(size := self._fold.state.allocated)
        last = self._stages[-1]
        is_current = last.runner is self._runner
        if not (
            is_current and np.array_equal(last.world.tape.rows["value"], analysed, equal_nan=True)
        ):
            self._tape.rows["value"] = analysed  # one more stage, which only counts them up
            self._cut(size, even_if_empty=True)
        return self._stages

    def _current(self) -> Runner:
        if self._runner is None:
            design = self._charter.design()
            if self._without_looks:
                design = type(design)(design.protocol.replace(stopping=None), design.policy)
            self._runner = Runner(design)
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
