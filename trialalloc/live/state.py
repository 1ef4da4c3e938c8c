"""What the events add up to. Live writes, `verify` and every report fold them with this."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Final, Self

from trialalloc.errors import DamagedError
from trialalloc.ledger.events import Event, canonical
from trialalloc.live import kinds
from trialalloc.live.participant import Participant, changed, enrolled, rewrites_history
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import MISSING, PENDING, OutcomeType, Totals
from trialalloc.text import fold

OPEN: Final = "open"
OVER: Final = (kinds.CLOSED, kinds.LOCKED)  # nobody can be allocated again
# For each event: the phases in which it can come, and the one that it begins.
PHASES: dict[str, tuple[tuple[str, ...], str]] = {
    kinds.PAUSED: ((OPEN,), kinds.PAUSED),
    kinds.RESUMED: ((kinds.PAUSED,), OPEN),
    kinds.CLOSED: ((OPEN, kinds.PAUSED), kinds.CLOSED),
    kinds.LOCKED: ((kinds.CLOSED,), kinds.LOCKED),
    kinds.UNLOCKED: ((kinds.LOCKED,), kinds.CLOSED),
}

_DAMAGE = "damaged"

Everyone = Callable[[], Iterable[Participant]]


@dataclass
class State:
    charter: str = ""  # the receipt of the event that holds the protocol in force
    amendments: int = 0
    phase: str = OPEN
    allocated: int = 0
    counts: dict[str, Totals] = field(default_factory=dict)  # by arm
    flags: dict[str, int] = field(default_factory=dict)  # how many participants have each
    margins: dict[str, Any] = field(default_factory=dict)  # [factor][level][arm]
    shortages: list[dict[str, Any]] = field(default_factory=list)  # each an `arm`, and `where`
    # What the policy learns from.
    within: list[str] = field(default_factory=list)  # the factors whose strata adapt separately
    strata: dict[str, dict[str, Totals]] = field(default_factory=dict)  # [stratum][arm]
    batches: dict[str, Any] = field(default_factory=dict)  # [stratum]: what its batch began with
    heard: int = 0  # outcomes, missing ones included
    # Interim looks, and the end of enrolment.
    selected: str | None = None
    ending: str | None = None
    dropped: list[str] = field(default_factory=list)
    looked_at: int = 0  # the most outcomes that a look has seen
    look_again: bool = False  # the latest look's advice has been voided
    advice: dict[str, Any] | None = None  # from the latest look, until someone decides on it
    binds_codes: bool = False  # whether a randomisation code commits to the arm and the factors
    restricted: int | None = 0  # allocations that lacked an arm; None if 0.1.0 kept these totals
    refused: int = 0
    copied_at: int | None = None  # in a backup, the last event that it shares with its original
    restores: list[dict[str, Any]] = field(default_factory=list)

    # This comes from the protocol in force, and is not stored.
    outcome: OutcomeType = field(init=False, repr=False, compare=False)

    def stored(self) -> str:
        return canonical({key: value for key, value in vars(self).items() if key != "outcome"})

    @classmethod
    def load(cls, stored: str) -> Self:
        fields = json.loads(stored)
        if _DAMAGE in fields:
            raise DamagedError(damage_marked_in(stored))
        return cls(**{"restricted": None} | fields)

    def grounds_for(self, request: Mapping[str, Any]) -> object:
        """Return all that the next decision can depend on here, to tell whether it has changed."""
        stratum = self.stratum(request["factors"])
        counts = self.strata.get(stratum), self.batches.get(stratum)
        return self.allocated, counts, self.margins, self.dropped, self.barred(request)

    @property
    def pending(self) -> int:
        return sum(totals["pending"] for totals in self.counts.values())

    def stratum(self, factors: Mapping[str, str]) -> str:
        return canonical([factors[name] for name in self.within]) if self.within else ""

    def known_about(self, factors: Mapping[str, str]) -> dict[str, dict[str, Any]]:
        """By arm, a summary of the participants from whom someone with these levels learns."""
        counts = self.strata.get(self.stratum(factors)) or self._blank()
        return {arm: self.outcome.summary(totals) for arm, totals in counts.items()}

    def known_overall(self) -> dict[str, dict[str, Any]]:
        strata = [self._blank(), *self.strata.values()]
        pooled = {arm: self.outcome.pooled([each[arm] for each in strata]) for arm in self.counts}
        return {arm: self.outcome.summary(totals) for arm, totals in pooled.items()}

    def offered(self, protocol: Protocol) -> list[str]:
        """The arms that neither the protocol nor a look has dropped."""
        arms = zip(protocol.arms, protocol.open_arms, strict=True)
        return [arm for arm, is_open in arms if is_open and arm not in self.dropped]

    def barred(self, request: Mapping[str, Any]) -> set[str]:
        """The arms that are `unavailable` to someone, or in short supply at their `factors`."""
        levels = request["factors"].items()
        short = {each["arm"] for each in self.shortages if each["where"].items() <= levels}
        return short.union(request.get("unavailable", ()))

    def has_choice(self, protocol: Protocol, barred: Iterable[str] = ()) -> bool:
        """A blinded trial needs two arms, or anyone who knew of the shortage would know the arm."""
        return len(set(self.offered(protocol)).difference(barred)) >= 1 + protocol.blinded

    def is_look_due(self, protocol: Protocol) -> bool:
        if not protocol.stopping or self.ending or self.phase == kinds.LOCKED:
            return False
        needed = protocol.stopping.next_look(protocol.size, self.looked_at)
        return self.look_again or bool(self.heard >= needed)

    def allows(self, kind: str) -> bool:
        if kind in PHASES:
            return self.phase in PHASES[kind][0]
        if kind in kinds.DECISIONS:
            return self.phase == OPEN and self.ending is None
        if self.phase == kinds.LOCKED:
            return kind in kinds.AFTER_LOCK
        if kind == kinds.RESTORED:
            return self.copied_at is not None
        if kind == kinds.DECIDED:
            return self.advice is not None and self.ending is None
        return (kind == kinds.CREATED) == (self.charter == "")

    def apply(
        self, event: Event, subject: Participant | None, everyone: Everyone
    ) -> Participant | None:
        """Add `event`, and return its subject as changed. ValueError if it cannot follow."""
        kind, data, person = event.kind, event.data, None
        if not self.allows(kind) or (subject is not None) != (kind in kinds.PERSONAL):
            raise ValueError(f"an event of kind {kind!r} cannot come here")
        if subject is not None:
            person = changed(subject, event)
            self._count(subject, -1)
            self._count(person, 1)
            if person.arm != subject.arm:
                self._count_margins(subject, -1)
                self._count_margins(person, 1)
        elif kind in kinds.ENROLMENTS:
            person = self._enrol(event)
        elif kind in kinds.CHARTERS:
            self._begin(event, everyone)
        elif kind in PHASES:
            self.phase = PHASES[kind][1]
        elif kind == kinds.AVAILABILITY:
            shortage = {"arm": data["arm"], "where": data["where"]}
            self.shortages = [s for s in self.shortages if s != shortage]
            self.shortages += [] if data["available"] else [shortage]
        elif kind == kinds.STOPPED:
            self.selected, self.ending = data["arm"], "selection"
        elif kind in (kinds.LOOKED, kinds.DECIDED):
            self._advise(event)
        elif kind == kinds.REFUSED:
            self.refused += 1
        elif kind == kinds.COPIED:
            self.copied_at = data["kept"]
            self.phase = kinds.PAUSED if self.phase == OPEN else self.phase
        elif kind == kinds.RESTORED:
            self.copied_at = None
            self.restores.append(data | {"receipt": event.receipt})
        elif kind not in kinds.REMARKS:
            raise ValueError(f"{kind!r} is no kind of event")
        if self.advice and rewrites_history(event, subject, person):
            self.advice, self.look_again = None, True
        return person

    def _begin(self, event: Event, everyone: Everyone) -> None:
        protocol = Protocol(**event.data["protocol"])
        within = [*map(protocol.factor_name, protocol.guardrails.adapt_within)]
        if event.kind == kinds.CREATED:
            self.binds_codes = event.data.get("binds_codes", False)
        else:
            self.amendments += 1
        self.charter = event.receipt
        self.outcome = protocol.outcome
        self.batches = {}
        self.flags = {flag: count for flag, count in self.flags.items() if count}
        is_recounted = within != self.within
        if is_recounted:
            self.within = within
            self.counts, self.strata, self.flags, self.heard = {}, {}, {}, 0
        for counts in (self.counts, *self.strata.values()):
            for arm in protocol.arms:
                counts.setdefault(arm, self.outcome.no_totals())
        if is_recounted:
            for person in sorted(everyone(), key=lambda person: person.number):
                self._count(person, 1)

    def _advise(self, event: Event) -> None:
        data = event.data
        if event.kind == kinds.LOOKED:
            self.looked_at = max(self.looked_at, data["outcomes"])
            advice = {key: data[key] for key in ("drop", "ending", "arm")}
            self.advice, self.look_again = advice if any(advice.values()) else None, False
            if not data["applied"]:
                return
        if self.advice and data.get("accepted", True):
            self.dropped += self.advice["drop"]
            self.ending, self.selected = self.advice["ending"], self.advice["arm"]
        self.advice = None

    def _enrol(self, event: Event) -> Participant:
        person = enrolled(event)
        if person.number != self.allocated + 1:
            raise ValueError(
                f"allocation {person.number!r} comes after allocation {self.allocated}"
            )
        self.allocated += 1
        self._count(person, 1)
        decision = event.data.get("decision")
        if decision and decision["update_every"] > 1:
            self.batches[self.stratum(person.factors)] = decision["counts"]
        elif self.batches:  # an allocation made elsewhere ends its batch
            self.batches.pop(self.stratum(person.factors), None)
        self._count_margins(person, 1)
        if decision and self.restricted is not None:
            self.restricted += bool(self.barred(event.data))
        return person

    def _count_margins(self, person: Participant, times: int) -> None:
        for factor, level in person.factors.items():
            margin = self.margins.setdefault(factor, {}).setdefault(level, {})
            margin[person.arm] = margin.get(person.arm, 0) + times

    def _count(self, person: Participant, times: int) -> None:
        if (stratum := self.stratum(person.factors)) not in self.strata:
            self.strata[stratum] = self._blank()
        self._add(self.counts[person.arm], person.outcome, times)
        self._add(self.strata[stratum][person.arm], person.heard, times)
        self.heard += times * (person.heard_in is not None)
        for flag in person.flags:
            self.flags[flag] = self.flags.get(flag, 0) + times

    def _blank(self) -> dict[str, Totals]:
        return {arm: self.outcome.no_totals() for arm in self.counts}

    def _add(self, totals: Totals, outcome: str, times: int) -> None:
        """Count a participant in, or out."""
        totals["allocated"] += times
        if outcome in (MISSING, PENDING):
            totals[outcome] += times
        else:
            self.outcome.count(totals, outcome, times)


def marked_as_damaged(fault: str) -> str:
    """Return what a copy of a damaged trial has in place of its totals, so that it cannot run."""
    return canonical({_DAMAGE: fault})


def damage_marked_in(stored: Any) -> str | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return f"This is a copy of a trial that was already damaged. {json.loads(stored)[_DAMAGE]}"
    return None


class Fold:
    """A trial's state and participants, kept in memory as its events are added."""

    def __init__(self) -> None:
        self.state = State()
        self.people: dict[str, Participant] = {}
        self.restricted: set[str] = set()  # the keys of those who were allocated with an arm barred

    @classmethod
    def of(cls, events: Iterable[Event]) -> Self:
        fold = cls()
        for event in events:
            fold.add(event)
        return fold

    def add(self, event: Event) -> tuple[Participant | None, bool]:
        """Its subject as changed, and whether it rewrites what the policy has heard."""
        names_one = event.kind in kinds.PERSONAL or event.kind in kinds.ENROLMENTS
        subject = self.people.get(fold(event.data["participant"])) if names_one else None
        if person := self.state.apply(event, subject, self.people.values):
            self.people[person.key] = person
            if event.kind == kinds.ALLOCATED and self.state.barred(event.data):
                self.restricted.add(person.key)
        return person, rewrites_history(event, subject, person)
