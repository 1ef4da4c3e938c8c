"""Putting mistakes on the record. The allocation always stands, and nothing is deleted."""

from collections.abc import Mapping

from trialalloc.errors import ConflictError, InvalidInputError, NotFoundError
from trialalloc.ledger import chain
from trialalloc.ledger.events import ERASED, Event
from trialalloc.live import kinds
from trialalloc.live.core import Core
from trialalloc.live.outcomes import set_outcome
from trialalloc.live.participant import Participant
from trialalloc.live.store import Store
from trialalloc.protocol.outcomes import MISSING, PENDING
from trialalloc.text import fold, match, one_of, quoted

UNDOABLE = (kinds.IN_ERROR, kinds.WITHDRAWN, kinds.RESTRATIFIED, kinds.RECEIVED)


class Mistakes(Core):
    def randomised_in_error(
        self,
        participant: str,
        *,
        informs: bool = True,
        analysed: bool = True,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Flag someone who was not eligible. Unless they still `informs` the policy, it sees their
        outcome as missing; unless they are still `analysed`, `analyse` leaves them out."""
        data = {"informs": informs, "analysed": analysed}
        if not all(isinstance(value, bool) for value in data.values()):
            raise InvalidInputError("informs and analysed must each be True or False.")
        with self._writing(actor) as store:
            person = store.require(participant)
            if person.flags.get(kinds.IN_ERROR) == data:
                raise ConflictError(f"{person.participant} is already flagged in that way.")
            return self._note(kinds.IN_ERROR, data, reason, store, subject=person)

    def withdraw(
        self, participant: str, *, followed: bool = False, reason: str, actor: str | None = None
    ) -> Event:
        """Unless they are still `followed` up, an outcome that is pending becomes missing."""
        with self._writing(actor) as store:
            person = store.require(participant)
            data = {"followed": bool(followed)}
            if person.flags.get(kinds.WITHDRAWN) == data:
                raise ConflictError(f"{person.participant} has already withdrawn.")
            if person.outcome == PENDING and not followed:
                set_outcome(store, person, MISSING, None, None)
            return self._note(
                kinds.WITHDRAWN, data, reason, store, subject=store.require(participant)
            )

    def wrong_stratum(
        self,
        participant: str,
        factors: Mapping[str, str | int],
        *,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Record the true levels of some factors. The policy keeps those that it was given."""
        with self._writing(actor) as store:
            person = store.require(participant)
            levels = store.charter.protocol.levels_of(factors, otherwise=person.true_factors)
            if levels == person.true_factors:
                raise ConflictError(f"Those are already {person.participant}'s levels.")
            return self._note(
                kinds.RESTRATIFIED, {"factors": levels}, reason, store, subject=person
            )

    def received(
        self, participant: str, treatment: str, *, reason: str, actor: str | None = None
    ) -> Event:
        """Record that someone was given another `treatment`: an arm, the code on another
        participant's pack, "none" or "other". The policy still learns from the assigned arm."""
        with self._writing(actor) as store:
            person = store.require(participant)
            data = _treatment(store, person, str(treatment))
            return self._note(kinds.RECEIVED, data, reason, store, subject=person)

    def unflag(
        self, participant: str, flag: str, *, reason: str, actor: str | None = None
    ) -> Event:
        """Take back "in-error", "withdrawn", "wrong-stratum" or "received"."""
        flag = one_of(flag, UNDOABLE, "a flag")
        with self._writing(actor) as store:
            if flag not in (person := store.require(participant)).flags:
                raise ConflictError(f"{person.participant} is not flagged as {flag}.")
            return self._note(kinds.REINSTATED, {"flag": flag}, reason, store, subject=person)

    def redact(self, event: int, *, reason: str, actor: str | None = None) -> Event:
        """Erase the reason that was typed for an event. The ledger still verifies."""
        with self._writing(actor) as store:
            if type(event) is not int or not 1 <= event <= store.head.sequence:
                raise NotFoundError(
                    f"There is no event {event!r}. They are numbered in: trialalloc log"
                )
            if store.event(event).reason is None:
                raise ConflictError(f"Event {event} has no reason to erase.")
            if not chain.erase_text(store.connection, self.name, event):
                raise ConflictError(f"Event {event}'s reason is already {ERASED}.")
            return self._note(kinds.REDACTED, {"event": event}, reason, store)


def _treatment(store: Store, person: Participant, given: str) -> dict[str, str | None]:
    if named := match(given, [*store.charter.protocol.arms, "none", "other"]):
        return {"treatment": named, "pack": None}
    owner = store.with_code(given)
    owner = owner and store.as_recorded(owner.participant)
    if owner is None or fold(owner.code) != fold(given):
        raise InvalidInputError(
            f'{quoted(given)} is not an arm, a randomisation code, "none" or "other".'
        )
    if owner.key == person.key:
        raise InvalidInputError(f"That is {person.participant}'s own code.")
    return {"treatment": owner.arm, "pack": owner.participant}
