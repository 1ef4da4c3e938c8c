"""A trial with no database, on the live decision path, that can be questioned at any moment."""

import copy
import random
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from trialalloc.decision.design import Design
from trialalloc.ledger.events import Event
from trialalloc.live.decisions.decider import Decider
from trialalloc.live.events.allocations import Allocated, Decision
from trialalloc.live.events.base import EventData
from trialalloc.live.events.fold import Fold
from trialalloc.live.events.outcomes import OutcomeRecorded
from trialalloc.live.events.protocols import Created
from trialalloc.live.state.participant import Participant
from trialalloc.live.views.explanation import situation_of
from trialalloc.policy import STOP, WAIT, Situation
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import MISSING, PENDING


class Answer(NamedTuple):
    signal: int
    chances: dict[str, float]  # empty if the policy waits

    def matches(self, other: Answer, tolerance: float) -> bool:
        return self.signal == other.signal and all(
            abs(chance - other.chances[arm]) <= tolerance for arm, chance in self.chances.items()
        )

    def renamed(self, names: Mapping[str, str]) -> Answer:
        return Answer(self.signal, {names[arm]: chance for arm, chance in self.chances.items()})


class Rehearsal:
    def __init__(self, design: Design) -> None:
        self.design = design
        self._fold = Fold()
        self._decider = Decider(design)
        self.state = self._fold.state
        self._people = self._fold.people
        self._history: list[EventData] = []
        self._levels: dict[str, str] = {}  # of the participant who is waiting
        self._uniforms: list[float] = []
        revisions = design.policy.revision, design.rules_revision
        self._add(Created(design.protocol.to_dict(), *revisions, "", commitment="", keyed=False))

    def __str__(self) -> str:
        return ", ".join(f"{p.arm} {p.outcome}" for p in self._people.values()) or "no participants"

    @property
    def pending(self) -> list[Participant]:
        return [person for person in self._people.values() if person.outcome == PENDING]

    def play(self, seed: int, untidy: bool) -> Iterator[Rehearsal]:
        """Yield itself before each decision. If `untidy`, outcomes are late or missing."""
        protocol = self.design.protocol
        luck = random.Random(seed)
        while self.state.allocated < protocol.size:
            self._levels = {name: luck.choice(levels) for name, levels in protocol.factors.items()}
            self._uniforms = [luck.random() for _ in self.design.prepared.uniforms]
            yield self
            signal, grounds = self._decider.decide(self.state, self._levels, self._uniforms)
            if signal == STOP or (signal == WAIT and not self.pending):
                return
            if signal != WAIT:
                (arm,) = luck.choices(protocol.arms, list(grounds.probabilities.values()))
                number = self.state.allocated + 1
                drawn = dict(zip(self.design.prepared.uniforms, self._uniforms, strict=True))
                decision = Decision(
                    0, "", "", 0, 0, **vars(grounds), policy_uniforms=drawn, uniform=0.0
                )
                self._add(Allocated(str(number), self._levels, number, "", arm, [], decision))
            while self.pending and (not untidy or luck.random() < 0.45):
                person = luck.choice(self.pending)
                lost = untidy and luck.random() < 0.15
                outcome = MISSING if lost else random_outcome(protocol, luck, person.arm)
                self._add(OutcomeRecorded(person.key, outcome, occurred=None))

    def decide(self, unavailable: Collection[str] = ()) -> Answer:
        signal, grounds = self._decider.decide(
            self.state, self._levels, self._uniforms, unavailable
        )
        return Answer(signal, {} if signal == WAIT else grounds.probabilities)

    @property
    def remembers(self) -> bool:
        return any(self._decider.memory.numbers)

    def situation(self) -> Situation | None:
        """As `explain` would put it to the policy, if someone is allocated now."""
        signal, grounds = self._decider.decide(self.state, self._levels, self._uniforms)
        number = self.state.allocated + 1
        return (
            None if signal in (WAIT, STOP) else situation_of(self.design.protocol, number, grounds)
        )

    def rebuilt(self, names: Mapping[str, str] | None = None) -> Rehearsal:
        """The same moment, reached by a policy with no scratch, perhaps with the arms renamed."""
        twin = Rehearsal(self.design)
        for data in self._history[1:]:
            if isinstance(data, Allocated) and names:
                counts = {names[arm]: each for arm, each in data.decision.counts.items()}
                decision = replace(data.decision, counts=counts)
                data = replace(data, arm=names[data.arm], decision=decision)
            twin._add(data)
        twin._levels = self._levels
        twin._uniforms = self._uniforms
        return twin

    def with_other_levels(self) -> Rehearsal:
        """The same counts by arm, but another participant, and no margins."""
        twin = copy.copy(self)
        factors = self.design.protocol.factors
        twin.state = copy.copy(self.state)
        twin.state.margins = {}
        twin._levels = {
            f: factors[f][factors[f].index(level) - 1] for f, level in self._levels.items()
        }
        return twin

    def _add(self, data: EventData) -> None:
        self._history.append(data)
        event = Event(len(self._history), datetime.now(UTC), "", data.kind, {}, None, "-")
        if (person := self._fold.add(event, data).person) and self._decider.has_memory:
            self._decider.catch_up([person])


def random_outcome(protocol: Protocol, luck: random.Random, arm: str) -> str:
    """Draw from the outcome type's example means, in the order of the arms."""
    outcome = protocol.outcome
    value = np.zeros(1)
    mean = outcome.example_means[protocol.arms.index(arm) % len(outcome.example_means)]
    uniforms = np.array([[luck.random()] for _ in range(outcome.uniforms)])
    sds = np.array([outcome.sd]) if outcome.sd else None
    outcome.draw(outcome.flip(np.array([mean], float)), sds, uniforms, value)
    return outcome.spell(outcome.flip(float(value[0])))
