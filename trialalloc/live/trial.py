"""A running trial."""

import getpass
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from shlex import quote
from typing import TYPE_CHECKING, Self

from trialalloc.errors import (
    ConflictError,
    DatabaseError,
    EnrolmentClosedError,
    InvalidInputError,
    NotFoundError,
    PolicyError,
)
from trialalloc.ledger import chain, schema
from trialalloc.ledger.audit import MALFORMED
from trialalloc.ledger.database import Database, Target
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret
from trialalloc.live.charter import Charter
from trialalloc.live.observers import Observers
from trialalloc.live.results import Allocation, RecordedOutcome, Status
from trialalloc.live.state import CORRECTED, CREATED, DECIDED, LOOKED, REPORTED, State
from trialalloc.live.store import Store
from trialalloc.live.tallies import summary
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.protocol.outcomes import MISSING, PENDING
from trialalloc.text import clean_name, fold, listed, match, quoted, suggestion

# These load numba, which recording an outcome and reading the log do without.
if TYPE_CHECKING:
    from trialalloc.live.allocator import Allocator
    from trialalloc.live.explanation import Explanation
    from trialalloc.live.verification import Verification

MAX_REASON_LENGTH = 2_000


class Trial:
    """Get one from `create` or `open`. Every write is committed before its method returns.

    `actor` is who the log says did it; by default, the login name.
    """

    observed = True  # whether installed observers are told of its events

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self.name = name

    def __repr__(self) -> str:
        return f"<Trial {self.name!r} in {self._database.name}>"

    @classmethod
    def create(
        cls, database: Target, protocol: ProtocolSource, *, actor: str | None = None
    ) -> Self:
        """Start a trial in a SQLite file, at a SQLAlchemy URL, or on a host's Engine."""
        from trialalloc.decision.design import Design
        from trialalloc.decision.looks import looks_of, take_look
        from trialalloc.decision.step import RULES_REVISION
        from trialalloc.live.decider import Decider

        actor, design = _actor(actor), Design(Protocol.of(protocol))
        design.check_fit_for_live_use()
        Decider(design)  # compile now, so that a fault shows before anyone is waiting
        if design.protocol.stopping:
            take_look(looks_of(design.protocol))
        trial = cls(Database(database, create=True), design.protocol.name)
        with trial._database.transaction(write=True) as connection:
            schema.create_if_absent(trial._database, connection)
            if existing := match(trial.name, chain.trial_names(connection)):
                raise ConflictError(
                    f"{trial._database.name} already holds a trial named {quoted(existing)}. "
                    "Give the new one another name, or another database."
                )
            created = {
                "protocol": design.protocol.to_dict(),
                "policy_revision": design.policy.revision,
                "rules_revision": RULES_REVISION,
                "commitment": Secret.create(connection, trial.name).commitment,
                "software": f"trialalloc {version('trialalloc')}",
            }
            event, _ = Store.begin(connection, trial.name).record(CREATED, created, actor)
        trial._observers.tell(trial.name, event)
        return trial

    @classmethod
    def open(cls, database: Target, name: str | None = None) -> Self:
        """Open a trial. `name` is needed only if the database holds several."""
        opened = Database(database)
        with opened.transaction(write=False) as connection:
            schema.require_current(opened, connection)
            names = chain.trial_names(connection)
        if name is None and len(names) != 1:
            raise NotFoundError(
                f"{opened.name} holds {len(names)} trials. Name one with --trial: {listed(names)}."
                if names
                else f"{opened.name} holds no trial."
            )
        if (found := names[0] if name is None else match(name, names)) is None:
            advice = suggestion(str(name), names)
            raise NotFoundError(f"{opened.name} has no trial named {quoted(str(name))}. {advice}")
        return cls(opened, found)

    @property
    def protocol(self) -> Protocol:
        """The protocol on the record, with the policy's defaults written out."""
        return self._charter.protocol

    def allocate(
        self,
        participant: str,
        factors: Mapping[str, str | int] | None = None,
        *,
        actor: str | None = None,
    ) -> Allocation:
        """Allocate a participant. Asking again returns the same allocation."""
        participant, actor = _participant(participant), _actor(actor)
        levels = self.protocol.levels_of(factors or {})
        with suppress(PolicyError):  # a retry needs no policy; for others it is raised below
            _ = self._allocator  # any compiling happens before the lock is taken
        with self._store(write=True) as store:
            if earlier := store.find(participant):
                event = store.allocation_of(earlier)
                if earlier.factors != levels:
                    given = ", ".join(f"{name}={level}" for name, level in earlier.factors.items())
                    raise ConflictError(
                        f"{earlier.participant} was allocated on {_when(event)} with {given}, and "
                        "that allocation stands. If this is another person, check the id."
                    )
            else:
                self._require_enrolling(store.state)
                self._look_if_due(store, actor)
                if store.state.ending is None:
                    with (allocator := self._allocator).lock:
                        event = allocator.allocate(store, participant, levels, actor)
        if not earlier and store.state.ending:  # refuse only now that the stop is committed
            self._require_enrolling(store.state)
        participant, arm, number = (event.data[key] for key in ("participant", "arm", "number"))
        return Allocation(participant, arm, number, event.receipt, repeated=earlier is not None)

    def record_outcome(
        self, participant: str, outcome: str | float, *, actor: str | None = None
    ) -> RecordedOutcome:
        """Record "success", "failure", a number, or "missing". A repeat changes nothing."""
        return self._set_outcome(participant, self.protocol.outcome.read(outcome, MISSING), actor)

    def correct_outcome(
        self, participant: str, outcome: str | float, *, reason: str, actor: str | None = None
    ) -> RecordedOutcome:
        """Replace an outcome, or withdraw it with "pending". Past decisions stand."""
        outcome = self.protocol.outcome.read(outcome, MISSING, PENDING)
        reason = clean_name(reason, "reason", MAX_REASON_LENGTH)
        return self._set_outcome(participant, outcome, actor, reason)

    def look(self, *, actor: str | None = None) -> Event | None:
        """Take the interim look that is due, if one is. The next allocation would, anyway."""
        actor, _ = _actor(actor), self.protocol
        with self._store(write=True) as store:
            return self._look_if_due(store, actor)

    def decide(self, accept: bool, *, reason: str, actor: str | None = None) -> Event:
        """Record a committee's decision on what the latest look advised."""
        reason, actor = clean_name(reason, "reason", MAX_REASON_LENGTH), _actor(actor)
        if not isinstance(accept, bool):
            raise InvalidInputError(f"accept must be True or False, not {accept!r}.")
        protocol = self.protocol
        with self._store(write=True) as store:
            if store.state.is_look_due(protocol):
                raise ConflictError("The outcomes have moved on, so look first: trialalloc look")
            if store.state.advice is None or store.state.ending:
                raise ConflictError("No advice from a look is awaiting a decision.")
            data = {"accepted": accept, **store.state.advice}
            return store.record(DECIDED, data, actor, reason=reason)[0]

    def status(self) -> Status:
        policy, size = self.protocol.policy.name, self.protocol.size
        with self._store(write=False) as store:
            state, receipt = store.state, store.head.receipt
        kind = self.protocol.outcome
        arms = {arm: kind.tally(summary(totals)) for arm, totals in state.counts.items()}
        return Status(
            self.name,
            policy,
            size,
            state.allocated,
            state.selected,
            state.ending,
            state.dropped,
            state.is_look_due(self.protocol),
            state.advice,
            arms,
            receipt,
        )

    def log(self, participant: str | None = None) -> Iterator[Event]:
        """The events so far, oldest first: all of them, or one participant's."""
        with self._store(write=False) as store:
            key = None if participant is None else store.require(_participant(participant)).key
        events = map(
            chain.intact_event, chain.stored_rows(self._database, self.name, store.head.sequence)
        )
        return (e for e in events if key is None or fold(e.data.get("participant", "")) == key)

    def explain(self, participant: str) -> "Explanation":
        """Why this participant got this arm, from what the ledger recorded at the time."""
        from trialalloc.live.explanation import explain

        with self._store(write=False) as store:
            event = store.allocation_of(store.require(_participant(participant)))
        return explain(self._charter, event)

    def verify(self, receipts: Iterable[str] = ()) -> "Verification":
        """Check the whole record, and that it still holds the events with these receipts."""
        from trialalloc.live.verification import verify

        return verify(
            self._database, self.name, [receipts] if isinstance(receipts, str) else receipts or ()
        )

    def _set_outcome(
        self, participant: str, outcome: str, actor: str | None, reason: str | None = None
    ) -> RecordedOutcome:
        participant, actor = _participant(participant), _actor(actor)
        with self._store(write=True) as store:
            subject = store.require(participant)
            name, previous = subject.participant, subject.outcome
            if outcome == previous:
                return RecordedOutcome(
                    name, _shown(outcome), store.event(subject.changed_in).receipt, True
                )
            if reason is None and previous != PENDING:
                raise ConflictError(
                    f'{name} already has the outcome "{previous}", recorded '
                    f"{_when(store.event(subject.changed_in))}.\n"
                    f'To change it: trialalloc correct {quote(name)} {outcome} --reason "..."'
                )
            if reason is not None and previous == PENDING:
                raise ConflictError(
                    f"{name} has no outcome to correct.\n"
                    f"To record one: trialalloc outcome {quote(name)} {outcome}"
                )
            kind, data = REPORTED, {"participant": name, "outcome": outcome}
            if reason is not None:
                kind, data = CORRECTED, data | {"previous": previous}
            event, _ = store.record(kind, data, actor, subject, reason)
        return RecordedOutcome(name, _shown(outcome), event.receipt)

    def _look_if_due(self, store: Store, actor: str) -> Event | None:
        if not store.state.is_look_due(self.protocol):
            return None
        from trialalloc.live.interim import findings

        return store.record(LOOKED, findings(self.protocol, store.state), actor)[0]

    def _require_enrolling(self, state: State) -> None:
        if state.ending is not None:
            why = (
                "the policy" if state.ending == "selection" else f"a look found {state.ending}, and"
            )
            what = "no arm" if state.selected is None else quoted(state.selected)
            raise EnrolmentClosedError(
                f"Enrolment has ended: {why} selected {what} after "
                f"{state.allocated} participants. Outcomes can still be recorded."
            )
        if state.allocated >= self.protocol.size:
            raise EnrolmentClosedError(
                f"The trial is full: all {self.protocol.size} participants have been allocated. "
                "Outcomes can still be recorded."
            )

    @contextmanager
    def _store(self, *, write: bool) -> Iterator[Store]:
        with self._database.transaction(write=write) as connection:
            try:
                yield (store := Store(connection, self.name, lock=write))
            except InvalidInputError:
                raise
            except MALFORMED as error:
                raise DatabaseError(
                    "The trial's tables are not as trialalloc left them. Run: trialalloc verify"
                ) from error
        for event in store.recorded:
            self._observers.tell(self.name, event)

    @cached_property
    def _observers(self) -> Observers:
        return Observers(self.observed)

    @cached_property
    def _charter(self) -> Charter:
        with self._database.transaction(write=False) as connection:
            return Charter.of(chain.event_at(connection, self.name, 1).data)

    @cached_property
    def _allocator(self) -> "Allocator":
        from trialalloc.live.allocator import Allocator

        return Allocator(self._charter)


def _participant(text: str) -> str:
    return clean_name(text, "participant's id")


def _actor(text: str | None) -> str:
    try:
        return clean_name(getpass.getuser() if text is None else text, "actor")
    except (KeyError, OSError):
        raise InvalidInputError("There is no login name here, so give an actor.") from None


def _shown(outcome: str) -> str | float:
    return outcome if outcome.isalpha() else float(outcome)


def _when(event: Event) -> str:
    return f"{event.time:%Y-%m-%d %H:%M} UTC"
