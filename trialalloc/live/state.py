"""What the events add up to. Live writes and `verify` fold them with the same function."""

from dataclasses import asdict, dataclass, field
from typing import Any, Final, NamedTuple

from trialalloc.ledger.events import Event
from trialalloc.protocol import Counts
from trialalloc.protocol.outcomes import COUNTED_AS, PENDING
from trialalloc.text import fold

CREATED: Final = "created"
ALLOCATED: Final = "allocated"
REPORTED: Final = "outcome"
CORRECTED: Final = "corrected"
STOPPED: Final = "stopped"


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
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # [arm][count]
    margins: dict[str, dict[str, dict[str, int]]] = field(
        default_factory=dict
    )  # [factor][level][arm]
    selected: str | None = None  # by a policy that has stopped the trial

    @property
    def allocated(self) -> int:
        return sum(counts["allocated"] for counts in self.counts.values())

    def apply(self, event: Event, subject: Participant | None) -> Participant | None:
        """Add `event`, and return its subject as changed. ValueError if it cannot follow."""
        data = event.data
        if event.kind == CREATED and not self.counts:
            self.counts = {arm: asdict(Counts()) for arm in data["protocol"]["arms"]}
            return None
        if event.kind == STOPPED and self.selected is None:
            self.selected = data["arm"]
            return None
        if event.kind == ALLOCATED and subject is None and self.selected is None:
            return self._enrol(event.sequence, data)
        if event.kind in (REPORTED, CORRECTED) and subject is not None:
            return self._set_outcome(event, subject)
        raise ValueError(f"an event of kind {event.kind!r} cannot come here")

    def _enrol(self, sequence: int, data: dict[str, Any]) -> Participant:
        name, number, arm, factors = (data[k] for k in ("participant", "number", "arm", "factors"))
        if number != self.allocated + 1:
            raise ValueError(f"allocation {number!r} comes after allocation {self.allocated}")
        self.counts[arm]["allocated"] += 1
        self.counts[arm]["pending"] += 1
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
        self.counts[subject.arm][COUNTED_AS[subject.outcome]] -= 1
        self.counts[subject.arm][COUNTED_AS[outcome]] += 1
        reported_in = None if outcome == PENDING else subject.reported_in or event.sequence
        return subject._replace(outcome=outcome, reported_in=reported_in, changed_in=event.sequence)
