"""What the events add up to. Live writes and `verify` fold them with the same function."""

import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from trialalloc.ledger.events import Event, canonical
from trialalloc.live import tallies
from trialalloc.live.tallies import Totals
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import PENDING
from trialalloc.text import fold

CREATED: Final = "created"
ALLOCATED: Final = "allocated"
REPORTED: Final = "outcome"
CORRECTED: Final = "corrected"
STOPPED: Final = "stopped"
LOOKED: Final = "look"
DECIDED: Final = "decided"


class Participant(NamedTuple):
    key: str  # the same for every spelling of `participant`
    participant: str
    number: int
    arm: str
    factors: dict[str, str]
    uniforms: list[float]  # those that the policy was given
    outcome: str
    # Sequence numbers of events. A corrected outcome keeps its place in the order of reporting.
    allocated_in: int
    reported_in: int | None
    changed_in: int


@dataclass
class State:
    counts: dict[str, Totals] = field(default_factory=dict)  # by arm
    margins: dict[str, Any] = field(default_factory=dict)  # [factor][level][arm]
    selected: str | None = None  # when the trial stopped
    ending: str | None = None  # why it stopped
    dropped: list[str] = field(default_factory=list)
    looked_at: int = 0  # the most outcomes that a look has seen
    look_again: bool = False  # a correction has voided the latest look's advice
    advice: dict[str, Any] | None = None  # from the latest look, until someone decides on it
    within: list[str] = field(default_factory=list)  # the factors whose strata adapt separately
    strata: dict[str, dict[str, Totals]] = field(default_factory=dict)  # [stratum][arm]
    batches: dict[str, Any] = field(default_factory=dict)  # [stratum]: what its batch began with

    def stratum(self, factors: Mapping[str, str]) -> str:
        return canonical([factors[name] for name in self.within])

    def known_about(self, factors: Mapping[str, str]) -> dict[str, dict[str, Any]]:
        """By arm, a summary of the participants from whom someone with these levels learns."""
        counts = (
            self.strata.get(self.stratum(factors), self._blank()) if self.within else self.counts
        )
        return {arm: tallies.summary(totals) for arm, totals in counts.items()}

    @property
    def allocated(self) -> int:
        return sum(counts["allocated"] for counts in self.counts.values())

    @property
    def reported(self) -> int:
        return self.allocated - sum(counts["pending"] for counts in self.counts.values())

    def is_look_due(self, protocol: Protocol) -> bool:
        schedule = protocol.stopping.schedule(protocol.size) if protocol.stopping else []
        passed = bisect.bisect_right(schedule, self.looked_at)
        reached = passed < len(schedule) and schedule[passed] <= self.reported
        return self.ending is None and (reached or self.look_again)

    def apply(self, event: Event, subject: Participant | None) -> Participant | None:
        """Add `event`, and return its subject as changed. ValueError if it cannot follow."""
        data = event.data
        if event.kind == CREATED and not self.counts:
            protocol = Protocol(**data["protocol"])
            self.counts = {arm: tallies.empty(protocol.outcome.is_normal) for arm in protocol.arms}
            self.within = [*map(protocol.factor_name, protocol.guardrails.adapt_within)]
            return None
        if event.kind == STOPPED and self.ending is None:
            self.selected, self.ending = data["arm"], "selection"
            return None
        if event.kind == LOOKED and self.ending is None:
            self.looked_at = max(self.looked_at, data["outcomes"])
            advice = {key: data[key] for key in ("drop", "ending", "arm")}
            self.advice, self.look_again = advice if any(advice.values()) else None, False
            if data["applied"]:
                self._settle(accepted=True)
            return None
        if event.kind == DECIDED and self.advice is not None and self.ending is None:
            self._settle(data["accepted"])
            return None
        if event.kind == ALLOCATED and subject is None and self.ending is None:
            return self._enrol(event.sequence, data)
        if event.kind in (REPORTED, CORRECTED) and subject is not None:
            if event.kind == CORRECTED and self.advice:
                self.advice, self.look_again = None, True
            return self._set_outcome(event, subject)
        raise ValueError(f"an event of kind {event.kind!r} cannot come here")

    def _settle(self, accepted: bool) -> None:
        if accepted and self.advice:
            self.dropped += self.advice["drop"]
            self.ending, self.selected = self.advice["ending"], self.advice["arm"]
        self.advice = None

    def _enrol(self, sequence: int, data: dict[str, Any]) -> Participant:
        name, number, arm, factors = (data[k] for k in ("participant", "number", "arm", "factors"))
        if number != self.allocated + 1:
            raise ValueError(f"allocation {number!r} comes after allocation {self.allocated}")
        for totals in self._totals(arm, factors):
            totals["allocated"] += 1
            tallies.add(totals, PENDING, 1)
        if data["decision"]["update_every"] > 1:
            self.batches[self.stratum(factors)] = data["decision"]["counts"]
        for factor, level in factors.items():
            margin = self.margins.setdefault(factor, {}).setdefault(level, {})
            margin[arm] = margin.get(arm, 0) + 1
        uniforms = list(data["decision"]["policy_uniforms"].values())
        return Participant(
            fold(name), name, number, arm, factors, uniforms, PENDING, sequence, None, sequence
        )

    def _set_outcome(self, event: Event, subject: Participant) -> Participant:
        outcome = event.data["outcome"]
        if subject.outcome != (event.data["previous"] if event.kind == CORRECTED else PENDING):
            raise ValueError(f"the outcome was {subject.outcome} before it")
        for totals in self._totals(subject.arm, subject.factors):
            tallies.add(totals, subject.outcome, -1)
            tallies.add(totals, outcome, 1)
        reported_in = None if outcome == PENDING else subject.reported_in or event.sequence
        return subject._replace(outcome=outcome, reported_in=reported_in, changed_in=event.sequence)

    def _totals(self, arm: str, factors: Mapping[str, str]) -> Iterator[Totals]:
        yield self.counts[arm]
        if self.within:
            yield self.strata.setdefault(self.stratum(factors), self._blank())[arm]

    def _blank(self) -> dict[str, Totals]:
        return {arm: tallies.empty("sum" in totals) for arm, totals in self.counts.items()}
