"""What a trial's methods return."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from trialalloc.documents import ABSENT_IF_NONE, ALWAYS_SHOWN
from trialalloc.protocol import Tally


@dataclass(frozen=True)
class Allocation:
    """What a recruiter may see: no probabilities, which would help them to guess the next arm."""

    participant: str
    arm: str | None = field(metadata=ABSENT_IF_NONE)  # None if the trial is blinded
    code: str | None = field(metadata=ABSENT_IF_NONE)  # None if it is not
    number: int
    receipt: str
    repeated: bool = field(compare=False, metadata=ALWAYS_SHOWN)  # it was already on the record
    allocated_at: str  # in ISO 8601
    pack: str | None = field(default_factory=lambda: None, metadata=ABSENT_IF_NONE)


class Sealed(Allocation):
    """An allocation in a host's transaction. It does not hold the arm or the pack, but fetches them
    from the record, and so only once the host has committed."""

    def __init__(self, allocation: Allocation, fetch: Callable[[], Allocation]) -> None:
        vars(self).update(vars(allocation), _fetch=fetch)
        del vars(self)["arm"], vars(self)["pack"]

    def __getattr__(self, name: str) -> Any:
        if name not in ("arm", "pack"):
            raise AttributeError(name)
        return vars(self).setdefault(name, getattr(self._fetch(), name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Allocation, tuple(getattr(self, each.name) for each in fields(Allocation))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Allocation) and self.receipt == other.receipt

    __hash__ = Allocation.__hash__

    def __repr__(self) -> str:
        return f"<Allocation {self.number}, of {self.participant!r}>"


@dataclass(frozen=True)
class RecordedOutcome:
    participant: str
    outcome: str | float
    receipt: str
    repeated: bool = field(default=False, compare=False, metadata=ALWAYS_SHOWN)


@dataclass(frozen=True)
class Status:
    trial: str
    policy: str
    size: int
    phase: str  # enrolling, paused, full, stopped, closed or locked
    amendments: int
    allocated: int
    totals: Tally
    overdue: int | None  # None if the protocol does not say when outcomes are due
    flags: dict[str, int]  # participants randomised in error, withdrawn, and so on
    factors: dict[str, dict[str, int]]  # participants, by factor and level
    look_due: bool
    receipt: str
    restricted: int  # allocations that were made with an arm unavailable
    refused: int  # requests that were refused over unavailable arms
    faults: list[str]  # how the revisions in force are known to be wrong for this trial
    is_backup: bool  # and has not been restored
    # Each with its own `receipt`, the last event `kept`, and the receipt that it is `lost_to`.
    restores: list[dict[str, Any]]
    is_practice: bool = False
    # True while allocation waits for a decision on a look; otherwise None.
    is_held: bool | None = field(default=None, metadata=ABSENT_IF_NONE)
    # Each an `arm`, and `where`. A blinded view has only `where`, and none of the later fields.
    unavailable: list[dict[str, Any]] | None = field(default=None, metadata=ABSENT_IF_NONE)
    arms: dict[str, Tally] | None = field(default=None, metadata=ABSENT_IF_NONE)
    dropped: list[str] | None = field(default=None, metadata=ABSENT_IF_NONE)
    # Why enrolment ended: "selection" by the policy, or what a look found. And on which arm.
    ending: str | None = field(default=None, metadata=ABSENT_IF_NONE)
    selected: str | None = field(default=None, metadata=ABSENT_IF_NONE)
    # From a look, until it is decided: drop, ending and arm.
    advice: dict[str, Any] | None = field(default=None, metadata=ABSENT_IF_NONE)


@dataclass(frozen=True)
class Overdue:
    participant: str
    factors: dict[str, str]
    allocated_at: str
    days: int  # since then


@dataclass(frozen=True)
class Correction:
    """A change to an outcome, and the allocations that were decided on its earlier value."""

    participant: str
    event: int
    previous: str
    outcome: str
    seen_by: list[str]


@dataclass(frozen=True)
class Unblinding:
    participant: str
    arm: str
    received: str | None  # if that was something else
    receipt: str


@dataclass(frozen=True)
class Change:
    """One key of a protocol that an amendment alters."""

    key: str
    before: Any  # None if it was absent
    after: Any


@dataclass(frozen=True)
class Amendment:
    changes: list[Change]
    receipt: str | None = None  # None if it has not been accepted


@dataclass(frozen=True)
class Import:
    notes: list[str]  # on what was done to the file's rows
    meanings: dict[str, str]  # each coded outcome, and what it was read as
    counts: dict[str, int]  # of the new rows: by outcome, or by arm
    new: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    conflicting: dict[str, str] = field(default_factory=dict)  # what the record and the file say
    accepted: list[str] = field(default_factory=list)  # the conflicts that become corrections
    unsettled: list[str] = field(default_factory=list)  # the conflicts that stop the import
    unknown: list[str] = field(default_factory=list)
    receipt: str | None = None  # None if nothing was written


@dataclass(frozen=True)
class IssuedToken:
    name: str
    token: str = field(repr=False)  # It cannot be shown again.
    receipt: str
    expires: str


@dataclass(frozen=True)
class Enrolled:
    """One participant, as their site's staff may see them."""

    participant: str
    number: int
    arm: str | None  # None if it is concealed
    code: str
    site: str  # that now looks after them
    factors: dict[str, str]  # their true levels, at that site
    covariates: dict[str, float | None]
    allocated_at: str
    outcome: str
    occurred: str | None
    packs: list[str]
    flags: list[str]
    allocation_event: int


@dataclass(frozen=True)
class Site:
    name: str
    phase: str  # open, paused or closed
    zone: str
    allocated: int  # with this site's level
    cap: int | None


@dataclass(frozen=True)
class Stock:
    """One site's packs, in totals."""

    site: str | None  # None for those that have not left the packer
    available: int  # and in date
    expired: int  # or too near it to be given
    awaited: int
    quarantined: int
    given: int
    written_off: int
    is_low: bool
    by_arm: dict[str, int] | None = field(metadata=ABSENT_IF_NONE)  # of those that are available


@dataclass(frozen=True)
class Moved:
    packs: list[str]
    standing: str
    site: str | None
    receipt: str


@dataclass(frozen=True)
class GivenPack:
    participant: str
    pack: str
    receipt: str
    repeated: bool = field(compare=False, metadata=ALWAYS_SHOWN)
