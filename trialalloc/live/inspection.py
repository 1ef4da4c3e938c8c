"""Reading a trial. Whatever could show an arm first asks whether it may."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from trialalloc.errors import DatabaseError, InvalidInputError
from trialalloc.ledger import chain
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.blinding import blinded_event, blinded_status
from trialalloc.live.charter import Charter
from trialalloc.live.core import Core, clean_reason
from trialalloc.live.corrections import corrections
from trialalloc.live.history import AsOf, History, up_to
from trialalloc.live.results import Correction, Overdue, Status, Unblinding
from trialalloc.live.status import overdue, status_of
from trialalloc.live.store import clean_id
from trialalloc.text import fold

# These load numba, which the rest do without.
if TYPE_CHECKING:
    from trialalloc.live.explanation import Explanation
    from trialalloc.live.verification import Verification


class Inspection(Core):
    def status(self, *, as_of: AsOf = None) -> Status:
        if as_of is not None:
            return self.history(as_of=as_of, purpose="status").status
        sees_arms = self._sees_arms("status")
        with self._store(None) as store:
            protocol, receipt = store.charter.protocol, store.head.receipt
            people = (
                store.everyone() if store.state.flags.get(kinds.RESTRATIFIED) else store.waiting()
            )
            status = status_of(protocol, store.state, people, datetime.now(UTC), receipt)
        return status if sees_arms else blinded_status(status)

    def log(self, participant: str | None = None, *, after: int = 0) -> Iterator[Event]:
        """The events so far, oldest first: all that follow `after`, or one participant's."""
        with self._store(None) as store:
            key = None if participant is None else store.require(participant).key
            protocol = store.charter.protocol
        sees_arms = self._sees_arms("log")
        events = self._events(store.head.sequence + (sees_arms and protocol.blinded), key, after)
        return events if sees_arms else (blinded_event(event, protocol) for event in events)

    def history(
        self, *, as_of: AsOf = None, by_arm: bool | None = None, purpose: str = "history"
    ) -> History:
        """The participants' table, status and events: now, or as of an event, a receipt or a date.

        It is `by_arm` or pooled; by default, the first if that may be seen. `purpose` is what the
        log says that unblinded access was for.
        """
        self._require_committed()
        if by_arm:
            self._require_access(f"this {purpose}")
        # A bad `as_of` is refused before any access is logged.
        earlier = None if as_of is None else History.of(up_to(self._events(), as_of), False)
        sees_arms = by_arm is not False and self._sees_arms(purpose)
        history = earlier or History.of(self._events())
        return history if sees_arms else history.pooled()

    def overdue(self, days: float | None = None) -> list[Overdue]:
        """Those still pending after `days`, or else after the protocol's `due_days`."""
        with self._store(None) as store:
            days = store.charter.protocol.outcome.due_days if days is None else days
            if not isinstance(days, int | float) or not days >= 0:
                raise InvalidInputError("Give --days, or due_days under the protocol's [outcome].")
            return overdue(store.waiting(), days, datetime.now(UTC))

    def factors_of(self, participant: str) -> dict[str, str] | None:
        """Someone's levels, after any `wrong_stratum`; None if they have not been allocated."""
        with self._store(None) as store:
            person = store.find(clean_id(participant))
        return None if person is None else person.true_factors

    def corrections(self) -> list[Correction]:
        """Each corrected outcome, with the allocations that were decided on its earlier value."""
        self._require_committed()
        return corrections(History.of(self._events()).events)

    def explain(self, participant: str) -> "Explanation":
        """Why this participant got this arm, from what the ledger recorded at the time."""
        from trialalloc.live.explanation import explain

        self._require_access("an explanation")
        with self._store(None) as store:
            event = store.allocation_of(store.require(participant))
            if event.kind == kinds.ENTERED:
                raise InvalidInputError(
                    f"{event.data['participant']} was allocated elsewhere, not by the policy."
                )
            charter = Charter.of(store.event(event.data["decision"]["charter"]))
        self._sees_arms(f"explain {event.data['participant']}")
        return explain(charter, event)

    def unblind(self, participant: str, *, reason: str, actor: str | None = None) -> Unblinding:
        """Reveal one participant's arm, in an emergency. The log says who, but not the arm."""
        self._require_own_commit("An unblinding")
        with self._writing(actor) as store:
            person = store.require(participant)
            if not store.charter.protocol.blinded:
                raise InvalidInputError(
                    "The trial is not blinded. See the arm with: trialalloc log"
                )
            event = store.record(kinds.UNBLINDED, {}, clean_reason(reason), person)
            received = person.flags.get(kinds.RECEIVED, {})
            if received.get("pack"):  # whose owner's arm is about to be shown too
                why = f"Their pack was given to the person unblinded in event {event.sequence}"
                store.record(kinds.UNBLINDED, {}, why, store.require(received["pack"]))
        return Unblinding(
            person.participant, person.arm, received.get("treatment"), store.head.receipt
        )

    def dispensing_list(self, where: Mapping[str, str | int] | None = None) -> list[dict[str, Any]]:
        """Each randomisation code, with its arm and factors; or only `where` they are these."""
        self._require_access("the dispensing list")
        self._sees_arms("dispensing list")
        with self._store(None) as store:
            levels = store.charter.protocol.levels_of(where or {}, otherwise={}).items()
            people = sorted(store.everyone(), key=lambda person: person.number)
        return [
            {"code": p.code, "arm": p.arm, **{f"factor_{k}": v for k, v in p.true_factors.items()}}
            for p in people
            if levels <= p.true_factors.items()
        ]

    def verify(self, receipts: Iterable[str] = ()) -> "Verification":
        """Check the whole record, and that it still holds the events with these receipts."""
        from trialalloc.live.verification import verify_stored

        self._require_committed()
        try:  # a damaged trial must still be checked, and says for itself whether it is blinded
            in_detail = self._access is not None and self._sees_arms("verify")
        except DatabaseError:
            in_detail = False
        return verify_stored(self._database, self.name, self._key_file, receipts, in_detail)

    def _events(
        self, last: int | None = None, key: str | None = None, after: int = 0
    ) -> Iterator[Event]:
        """Up to `last`, and only those of the participant with this `key`, if they are given."""
        if last is None:
            with self._store(None) as store:
                last = store.head.sequence
        for event in map(
            chain.intact_event, chain.stored_rows(self._database, self.name, last, after)
        ):
            if key is None or fold(event.data.get("participant", "")) == key:
                yield event
