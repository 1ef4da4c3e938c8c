"""Giving participants their arms, and recording those that were given elsewhere."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from trialalloc.errors import (
    ConflictError,
    DatabaseError,
    EnrolmentClosedError,
    InvalidInputError,
    PolicyError,
    TrialallocError,
    UncommittedError,
    WaitError,
)
from trialalloc.ledger import chain
from trialalloc.ledger.events import Event
from trialalloc.ledger.joining import Joined
from trialalloc.ledger.secret import number_in
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.core import clean_reason
from trialalloc.live.dates import When, in_words, past_date
from trialalloc.live.draws import code_for
from trialalloc.live.looking import Looking
from trialalloc.live.participant import Participant, allocated_at
from trialalloc.live.patience import Patience, UnfinishedError
from trialalloc.live.results import Allocation, Sealed
from trialalloc.live.state import OPEN
from trialalloc.live.store import Store, clean_id
from trialalloc.text import clean_name, fold, quoted

if TYPE_CHECKING:
    from trialalloc.live.allocator import Allocator, Attempt

Factors = Mapping[str, str | int] | None


class _PolicyFailedError(Exception):
    """Carries a failure out of its transaction, so that it can be withheld."""


class Enrolment(Looking):
    def allocate(
        self,
        participant: str,
        factors: Factors = None,
        *,
        unavailable: str | Iterable[str] = (),
        reason: str | None = None,
        actor: str | None = None,
    ) -> Allocation:
        """Allocate a participant. Asking again returns the same allocation.

        `unavailable` names arms that this person cannot have. It needs a `reason`, and a protocol
        with `exclusions = true`. If it leads to a refusal, that is logged.
        """
        participant = clean_id(participant)
        barred = [unavailable] if isinstance(unavailable, str) else list(unavailable)
        reason = clean_reason(reason or "") if barred or reason is not None else None
        with suppress(PolicyError):  # A retry needs no policy; for others it is raised below.
            self._allocator(self._charter)
        try:
            return self._allocate(participant, factors, barred, reason, actor)
        except _PolicyFailedError as failure:
            error = failure.args[0]
        # Outside the handler, or the withheld error would travel as this one's context.
        if self._charter.protocol.blinded and not self._sees_arms("a policy's failure"):
            raise PolicyError(
                "The policy failed, and nobody was allocated. The details could unblind: someone "
                'who may see them can repeat the request with --unblinded "REASON".'
            )
        raise error

    def enter(
        self,
        participant: str,
        arm: str,
        factors: Factors = None,
        *,
        at: When = None,
        reason: str,
        actor: str | None = None,
    ) -> Allocation:
        """Record an allocation that was made elsewhere, `at` some earlier date."""
        participant, reason = clean_id(participant), clean_reason(reason)
        with self._writing(actor) as store:
            protocol = store.charter.protocol
            details = {
                "participant": participant,
                "factors": protocol.levels_of(factors or {}),
                "arm": protocol.arm_name(arm),
                "at": past_date(at, "The allocation's date"),
            }
            if (earlier := store.find(participant)) is None:
                event = self._enter(store, details, reason)
            else:
                event = _as_corrected(store, earlier)
                # Otherwise whether this is refused would tell the caller the arm.
                may_repeat = event.kind == kinds.ENTERED and not protocol.blinded
                if not may_repeat or any(
                    event.data[k] != details[k] for k in ("factors", "arm", "at")
                ):
                    raise _stands(event)
        return self._allocation(event, repeated=earlier is not None)

    def recover(
        self,
        participant: str,
        code: str,
        factors: Factors = None,
        *,
        at: When = None,
        reason: str,
        actor: str | None = None,
    ) -> Allocation:
        """After a restore, take a lost allocation back from its code, with nobody seeing the arm.

        The id and `factors` must be those that it was made with.
        """
        from trialalloc.live.restoring import take_back

        participant, reason = clean_id(participant), clean_reason(reason)
        purposes = self._purposes(self._charter)
        with self._writing(actor) as store:
            lost = {
                "participant": participant,
                "factors": store.charter.protocol.levels_of(factors or {}),
                "code": clean_name(code, "code"),
                "at": past_date(at, "The allocation's date"),
            }
            if (earlier := store.find(participant)) is None:
                event = take_back(store, self._secret(store), lost, purposes, reason)
            else:
                event = _as_corrected(store, earlier)
                if (fold(event.data["code"]), earlier.factors) != (fold(code), lost["factors"]):
                    raise _stands(event)
        return self._allocation(event, repeated=earlier is not None)

    def correct_entry(
        self,
        participant: str,
        *,
        arm: str | None = None,
        at: When = None,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Correct the `arm`, or the date `at`, of an allocation that was entered from elsewhere.

        A new arm brings a new code. In a blinded trial, correcting the arm needs unblinded access.
        """
        reason, at = clean_reason(reason), past_date(at, "The allocation's date")
        if arm is not None:
            self._require_access("correcting an arm")
            self._sees_arms(f"correct-entry {clean_id(participant)}")
        with self._writing(actor) as store:
            person = store.as_recorded(participant)
            is_proven = arm is not None and store.allocation_of(person).data.get("recovered")
            if kinds.ENTERED not in person.flags or is_proven:
                raise ConflictError(
                    f"{person.participant} was allocated by the policy, and that stands. If they "
                    "had another treatment, see: trialalloc received --help"
                )
            before = {"arm": person.arm, "at": person.flags[kinds.ENTERED]["at"]}
            arm = person.arm if arm is None else store.charter.protocol.arm_name(arm)
            after = {"arm": arm, "at": at or before["at"]}
            if after == before:
                raise ConflictError("Give an arm or a date that differs from the record.")
            code = person.code
            if arm != person.arm:
                named = person._asdict() | after
                code = code_for(self._secret(store), store.state, number_in(code) or 0, named)
            data = after | {"code": code, "previous": before}
            event = self._note(kinds.ENTRY_CORRECTED, data, reason, store, subject=person)
            pack = {"treatment": arm, "pack": person.participant}
            for other in store.given_pack_of(person) if arm != person.arm else ():
                store.record(kinds.RECEIVED, pack, f"By event {event.sequence}", other)
            return event

    def _take_back_all(self, store: Store, source: Any, dates: str | None) -> None:
        from trialalloc.live.restoring import take_back
        from trialalloc.records.entries import read_code_entries

        entries, purposes = (
            read_code_entries(source, store.charter.protocol, dates),
            self._purposes(store.charter),
        )
        secret = self._secret(store)
        in_order = sorted(enumerate(entries.rows), key=lambda row: number_in(row[1][1]) or 0)
        for row, (name, code, factors, day) in in_order:
            name = entries.checked(row, clean_id, name)
            lost = {"participant": name, "factors": factors, "code": code}
            lost["at"] = entries.checked(row, past_date, day, "The allocation's date")
            if (earlier := store.find(name)) is None:
                entries.checked(row, take_back, store, secret, lost, purposes, None)
            elif fold(earlier.code) != fold(code):
                raise _stands(store.allocation_of(earlier))

    def _purposes(self, charter: Charter) -> Sequence[str]:
        return self._allocator(charter).design.prepared.uniforms

    def _allocate(
        self, name: str, factors: Factors, barred: list[str], reason: str | None, actor: str | None
    ) -> Allocation:
        patience, attempts = Patience(), list["Attempt"]()

        def in_one_transaction() -> tuple[Event | TrialallocError, bool]:
            with self._writing(actor) as store:
                protocol = store.charter.protocol
                request = {
                    "participant": name,
                    "factors": protocol.levels_of(factors or {}),
                    "unavailable": sorted(set(map(protocol.arm_name, barred))),
                }
                if earlier := store.find(name):
                    return _repeat(store, earlier, request), True
                return self._decide(store, request, reason, patience, attempts), False

        try:
            answer, repeated = patience.until_done(in_one_transaction)
        finally:
            for attempt in attempts:
                attempt.end()
        if isinstance(answer, TrialallocError):  # Only now is what led to it committed.
            raise answer
        return self._allocation(answer, repeated)

    def _enter(self, store: Store, details: dict[str, Any], reason: str | None) -> Event:
        number = store.state.allocated + 1
        code = code_for(self._secret(store), store.state, number, details)
        return store.record(kinds.ENTERED, details | {"number": number, "code": code}, reason)

    def _decide(
        self,
        store: Store,
        request: dict[str, Any],
        reason: str | None,
        patience: Patience,
        attempts: list["Attempt"],
    ) -> Event | TrialallocError:
        """Return the allocation; or a refusal, if what led to it must stay on the record."""
        if refusal := _why_closed(store):
            raise refusal
        self._look_if_due(store, patience)
        if refusal := _why_closed(store):
            return refusal
        if barrier := _why_barred(store, request):
            return _logged(store, request, reason, barrier)
        if not attempts or attempts[-1].allocator.charter.receipt != store.charter.receipt:
            attempts.append(self._attempt(store.charter, patience))
        secret = self._secret(store)
        try:
            event = attempts[-1].allocate(store, secret, request, reason)
        except WaitError as error:
            if not request["unavailable"]:
                raise
            return _logged(store, request, reason, error)
        except DatabaseError:
            raise
        except TrialallocError as error:
            raise _PolicyFailedError(error) from None
        return event if event.kind == kinds.ALLOCATED else _why_closed(store) or event

    def _attempt(self, charter: Charter, patience: Patience) -> "Attempt":
        from trialalloc.live.allocator import Attempt

        if (allocator := self._kept_allocator(charter)) is None:
            raise UnfinishedError(partial(self._allocator, charter))  # This may have to compile.
        return Attempt(allocator, patience, partial(self._store, None))

    def _allocator(self, charter: Charter) -> "Allocator":
        if (allocator := self._kept_allocator(charter)) is None:
            from trialalloc.live.allocator import Allocator

            allocator = self._kept.allocator = Allocator(charter)
        return allocator

    def _kept_allocator(self, charter: Charter) -> "Allocator | None":
        allocator = self._kept.allocator
        return allocator if allocator and allocator.charter.receipt == charter.receipt else None

    def _allocation(self, event: Event, repeated: bool) -> Allocation:
        data, blinded = event.data, self._charter.protocol.blinded
        arm, code = (None, data["code"]) if blinded else (data["arm"], None)
        allocation = Allocation(
            data["participant"],
            arm,
            code,
            data["number"],
            event.receipt,
            repeated,
            allocated_at(event),
        )
        if not isinstance(self._database, Joined):
            return allocation
        trial, sequence, receipt = self.name, event.sequence, event.receipt

        def committed_arm(connection: sa.Connection) -> str | None:
            is_there = sequence <= chain.last_sequence(connection, trial)
            if is_there and chain.event_at(connection, trial, sequence).receipt == receipt:
                return arm
            raise UncommittedError("The host's transaction was rolled back, so there is no arm.")

        return Sealed(replace(allocation, arm=None), self._database.once_ended(committed_arm))


def _why_closed(store: Store) -> EnrolmentClosedError | None:
    """A recruiter is not told what ended it, which would say how the arms compare."""
    state, protocol = store.state, store.charter.protocol
    if state.phase != OPEN:
        why = f"The trial is {state.phase}."
    elif state.ending:
        why = "Enrolment has ended, under the protocol's rules."
    elif state.allocated >= protocol.size:
        why = f"The trial is full: all {protocol.size} participants have been allocated."
    else:
        return None
    if state.phase != kinds.LOCKED:
        why += " Outcomes can still be recorded."
    return EnrolmentClosedError(why)


def _why_barred(store: Store, request: dict[str, Any]) -> TrialallocError | None:
    protocol, refusal = (
        store.charter.protocol,
        f"{quoted(request['participant'])} was not allocated:",
    )
    if request["unavailable"] and not protocol.exclusions:
        return InvalidInputError(
            f"{refusal} this trial does not let a recruiter rule out an arm. An amendment can add "
            "exclusions = true to its protocol."
        )
    if not store.state.has_choice(protocol, store.state.barred(request)):
        blind = ", since a blinded trial needs two" if protocol.blinded else ""
        return WaitError(f"{refusal} too few arms are available to them{blind}.")
    return None


def _logged(
    store: Store, request: dict[str, Any], reason: str | None, refusal: TrialallocError
) -> TrialallocError:
    """Otherwise a recruiter could try each arm in turn, to learn which a site lacks."""
    store.record(kinds.REFUSED, request, reason)
    return refusal


def _as_corrected(store: Store, person: Participant) -> Event:
    """Return the event that allocated someone, with any correction to an entry applied."""
    event = store.allocation_of(person)
    if event.kind != kinds.ENTERED:
        return event
    now = store.as_recorded(person.participant)
    changes = {"arm": now.arm, "code": now.code, "at": now.flags[kinds.ENTERED]["at"]}
    return replace(event, data=event.data | changes)


def _repeat(store: Store, earlier: Participant, request: dict[str, Any]) -> Event:
    event = _as_corrected(store, earlier)
    newly_barred = set(request["unavailable"]) - set(event.data.get("unavailable", ()))
    if request["factors"] not in (earlier.factors, earlier.true_factors) or newly_barred:
        raise _stands(event)
    return event


def _stands(event: Event) -> ConflictError:
    given = ", ".join(map("=".join, event.data["factors"].items()))
    return ConflictError(
        f"{event.data['participant']} was allocated on {in_words(event.time)}"
        f"{' with ' * bool(given)}{given}, and that allocation stands. If this is another person, "
        "check the id."
    )
