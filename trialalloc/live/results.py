"""What a trial's methods return."""

from dataclasses import dataclass, field
from typing import Any

from trialalloc.protocol import Tally


@dataclass(frozen=True)
class Allocation:
    """What a recruiter may see: no probabilities, which would help them to guess the next arm."""

    participant: str
    arm: str
    number: int
    receipt: str
    repeated: bool = field(default=False, compare=False)  # it was already on the record


@dataclass(frozen=True)
class RecordedOutcome:
    participant: str
    outcome: str | float
    receipt: str
    repeated: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Status:
    trial: str
    policy: str
    size: int
    allocated: int
    selected: str | None  # when enrolment ended
    ending: str | None  # why: "selection" by the policy, or what a look found
    dropped: list[str]
    look_due: bool
    advice: dict[str, Any] | None  # from a look, awaiting a decision: drop, ending and arm
    arms: dict[str, Tally]
    receipt: str
