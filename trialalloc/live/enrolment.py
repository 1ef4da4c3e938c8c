"""Giving participants their arms, and recording those that were given elsewhere."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from trialalloc.errors import (
    ConflictError,
    DatabaseError,
    EnrolmentClosedError,
    PolicyError,
    TrialallocError,
    UncommittedError,
    WaitError,
)
from trialalloc.ledger import chain
from trialalloc.ledger.events import Event
from trialalloc.ledger.joining import Joined
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.core import clean_reason
from trialalloc.live.dates import When, in_words, past_date
from trialalloc.live.looking import Looking
from trialalloc.live.participant import Participant
from trialalloc.live.results import Allocation, Sealed
from trialalloc.live.state import OPEN
from trialalloc.live.store import Store, clean_id
from trialalloc.text import quoted

if TYPE_CHECKING:
    from trialalloc.live.allocator import Allocator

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

        `unavailable` names arms that this person cannot have, and needs a `reason`.
        """
        participant = clean_id(participant)
        barred = [unavailable] if isinstance(unavailable, str) else list(unavailable)
        reason = clean_reason(reason or "") if barred or reason is not None else None
        with suppress(PolicyError):  # a retry needs no policy; for others it is raised below
            self._allocator(self._charter)  # any compiling happens before the lock is taken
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
                event = store.allocation_of(earlier)
                # Otherwise whether this is refused would tell the caller the arm.
                may_repeat = event.kind == kinds.ENTERED and not protocol.blinded
                if not may_repeat or any(
                    event.data[k] != details[k] for k in ("factors", "arm", "at")
                ):
                    raise _stands(event)
        return self._allocation(event, repeated=earlier is not None)

    def _allocate(
        self, name: str, factors: Factors, barred: list[str], reason: str | None, actor: str | None
    ) -> Allocation:
        with self._writing(actor) as store:
            protocol = store.charter.protocol
            request = {
                "participant": name,
                "factors": protocol.levels_of(factors or {}),
                "unavailable": sorted(set(map(protocol.arm_name, barred))),
            }
            if earlier := store.find(name):
                event: Event | None = _repeat(store, earlier, request)
            else:
                event = self._decide(store, request, reason)
        if event is None or event.kind == kinds.STOPPED:  # only now is the stop committed
            raise self._why_closed(store) or AssertionError
        return self._allocation(event, repeated=earlier is not None)

    def _enter(self, store: Store, details: dict[str, Any], reason: str | None) -> Event:
        number = store.state.allocated + 1
        code = self._secret(store).code(number, details["participant"])
        return store.record(kinds.ENTERED, details | {"number": number, "code": code}, reason)

    def _decide(self, store: Store, request: dict[str, Any], reason: str | None) -> Event | None:
        if refusal := self._why_closed(store):
            raise refusal
        self._look_if_due(store)
        if store.state.ending:
            return None
        allocator, secret = self._allocator(store.charter), self._secret(store)
        try:
            return allocator.allocate(store, secret, request, reason)
        except (WaitError, DatabaseError):
            raise
        except TrialallocError as error:
            raise _PolicyFailedError(error) from None

    def _allocator(self, charter: Charter) -> "Allocator":
        allocator = self._kept.allocator
        if allocator is None or allocator.charter.receipt != charter.receipt:
            from trialalloc.live.allocator import Allocator

            allocator = self._kept.allocator = Allocator(charter)
        return allocator

    def _allocation(self, event: Event, repeated: bool) -> Allocation:
        data, blinded = event.data, self._charter.protocol.blinded
        arm, code = (None, data["code"]) if blinded else (data["arm"], None)
        allocation = Allocation(
            data["participant"], arm, code, data["number"], event.receipt, repeated
        )
        if not isinstance(self._database, Joined):
            return allocation
        trial, sequence, receipt = self.name, event.sequence, event.receipt

        def committed_arm(connection: sa.Connection) -> str | None:
            if sequence <= chain.last_sequence(connection, trial):
                stored = chain.event_at(connection, trial, sequence)
                if stored.receipt == receipt:
                    return None if blinded else str(stored.data["arm"])
            raise UncommittedError("The host's transaction was rolled back, so there is no arm.")

        return Sealed(replace(allocation, arm=None), self._database.once_ended(committed_arm))

    def _why_closed(self, store: Store) -> EnrolmentClosedError | None:
        state, protocol = store.state, store.charter.protocol
        if state.phase != OPEN:
            why = f"The trial is {state.phase}."
        elif state.ending and (protocol.blinded or self._is_joined):
            why = "Enrolment has ended, under the protocol's rules."
        elif state.ending:
            who = (
                "the policy" if state.ending == "selection" else f"a look found {state.ending}, and"
            )
            what = "no arm" if state.selected is None else quoted(state.selected)
            why = (
                f"Enrolment has ended: {who} selected {what} after {state.allocated} participants."
            )
        elif state.allocated >= protocol.size:
            why = f"The trial is full: all {protocol.size} participants have been allocated."
        else:
            return None
        return EnrolmentClosedError(
            why + " Outcomes can still be recorded." * (state.phase != kinds.LOCKED)
        )


def _repeat(store: Store, earlier: Participant, request: dict[str, Any]) -> Event:
    event = store.allocation_of(earlier)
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
