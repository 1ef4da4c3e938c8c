"""Reading a trial. Whatever could show an arm first asks whether it may."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from trialalloc.errors import DatabaseError, InvalidInputError
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.as_of import AsOf
from trialalloc.live.blinding import Blind, blinded_status
from trialalloc.live.charter import Charter
from trialalloc.live.core import Core, clean_reason, trusting_tables
from trialalloc.live.corrections import corrections
from trialalloc.live.history import History
from trialalloc.live.participant import Participant, enrolled
from trialalloc.live.record import events_after
from trialalloc.live.results import Correction, Overdue, Status, Unblinding
from trialalloc.live.status import overdue, status_of
from trialalloc.live.store import Store, clean_id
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
            state, now = store.state, datetime.now(UTC)
            people = store.everyone() if state.flags.get(kinds.RESTRATIFIED) else store.waiting()
        with trusting_tables():
            status = status_of(store.charter, state, people, now, store.head.receipt)
        if state.restricted is None:  # Release 0.1.0 kept no such total.
            status = History.of(self._events()).status
        return status if sees_arms else blinded_status(status)

    def log(self, participant: str | None = None, *, after: int = 0) -> Iterator[Event]:
        """The events so far, oldest first: all that follow `after`, or one participant's.

        It stops with a refusal where the chain is broken.
        """
        with self._store(None) as store:
            key = None if participant is None else store.require(participant).key
        sees_arms = self._sees_arms("log")
        with self._store(None) as store:
            blind = None if sees_arms else store.blind()
        events = events_after(self._database, self.name, after, store.head)
        own = (e for e in events if key is None or fold(e.data.get("participant", "")) == key)
        return own if blind is None else map(blind.event, own)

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
        # A damaged record, or a bad `as_of`, is refused before any access is logged.
        events = self._events()
        history = History.of(events, as_of)
        if by_arm is False or not self._sees_arms(purpose):
            return history.pooled(Blind(history.protocol, _unblinded_in(events)))
        if as_of is None and history.protocol.blinded:  # Its receipt then covers this access.
            with self._store(None) as store:
                head = store.head
            return History.of(
                [*events, *events_after(self._database, self.name, len(events), head)]
            )
        return history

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
            person = _log_unblinding(store, participant, {}, clean_reason(reason))
        received = person.flags.get(kinds.RECEIVED, {}).get("treatment")
        return Unblinding(person.participant, person.arm, received, store.head.receipt)

    def record_unblinding(
        self, participant: str, *, reason: str, actor: str | None = None
    ) -> Event:
        """Record, with no arm shown, an unblinding that was lost in a restore or made elsewhere."""
        with self._writing(actor) as store:
            _log_unblinding(store, participant, {"elsewhere": True}, clean_reason(reason))
            return store.shown(store.recorded[0])

    def dispensing_list(self, where: Mapping[str, str | int] | None = None) -> list[dict[str, Any]]:
        """Each randomisation code, with its arm and factors; or only `where` they are these."""
        self._require_access("the dispensing list")
        history = self.history(purpose="dispensing list")
        levels = history.protocol.levels_of(where or {}, otherwise={})
        return [
            {"code": row["code"], "arm": row["arm"]}
            | {f"factor_{name}": row[f"true_{name}"] for name in history.protocol.factors}
            for row in history.participants
            if all(row[f"true_{name}"] == level for name, level in levels.items())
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


def _log_unblinding(
    store: Store, participant: str, data: dict[str, Any], reason: str
) -> Participant:
    person = store.as_recorded(participant)
    if not store.is_blinded:
        raise InvalidInputError("The trial is not blinded. See the arm with: trialalloc log")
    event = store.record(kinds.UNBLINDED, data, reason, person)
    if owner := person.flags.get(kinds.RECEIVED, {}).get("pack"):  # Their arm is shown too.
        why = f"Their pack was given to the person unblinded in event {event.sequence}"
        store.record(kinds.UNBLINDED, data, why, store.as_recorded(owner))
    return person


def _unblinded_in(events: list[Event]) -> list[Participant]:
    """Look at them all, since a reason is withheld even as of a time before the unblinding."""
    names = {event.data["participant"] for event in events if event.kind == kinds.UNBLINDED}
    enrolments = (event for event in events if event.kind in kinds.ENROLMENTS)
    return [enrolled(event) for event in enrolments if event.data["participant"] in names]
