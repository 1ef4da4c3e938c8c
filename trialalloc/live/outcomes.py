"""Recording and correcting outcomes."""

from shlex import quote

from trialalloc.errors import ConflictError
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.core import Core, clean_reason
from trialalloc.live.dates import When, in_words, past_date
from trialalloc.live.participant import Participant
from trialalloc.live.results import RecordedOutcome
from trialalloc.live.store import Store
from trialalloc.protocol.outcomes import MISSING, PENDING


class Outcomes(Core):
    def record_outcome(
        self,
        participant: str,
        outcome: str | float,
        *,
        occurred: When = None,
        actor: str | None = None,
    ) -> RecordedOutcome:
        """Record "success", "failure", a number, or "missing". A repeat changes nothing."""
        return self._set_outcome(participant, outcome, occurred, None, actor)

    def correct_outcome(
        self,
        participant: str,
        outcome: str | float,
        *,
        occurred: When = None,
        reason: str,
        actor: str | None = None,
    ) -> RecordedOutcome:
        """Replace an outcome or its date, or withdraw it with "pending". Past decisions stand."""
        return self._set_outcome(participant, outcome, occurred, clean_reason(reason), actor)

    def _set_outcome(
        self, participant: str, given: object, when: When, reason: str | None, actor: str | None
    ) -> RecordedOutcome:
        with self._writing(actor) as store:
            unknowns = (MISSING,) if reason is None else (MISSING, PENDING)
            outcome = store.charter.protocol.outcome.read(given, *unknowns)
            person = store.require(participant)
            occurred = occurrence(person, when)
            repeated = is_unchanged(person, outcome, occurred)
            if repeated:
                event = store.event(person.outcome_in or person.allocated_in)
            else:
                _require_fitting(store, person, outcome, is_correction=reason is not None)
                event = set_outcome(store, person, outcome, occurred, reason)
        shown = store.charter.protocol.outcome.shown(outcome)
        return RecordedOutcome(person.participant, shown, event.receipt, repeated)


def occurrence(person: Participant, when: When) -> str | None:
    # The date of an allocation made elsewhere may be only that of its entry.
    earliest = person.flags.get(kinds.ENTERED, {"at": person.allocated_at})["at"]
    return past_date(when, f"The date of {person.participant}'s outcome", earliest)


def is_unchanged(person: Participant, outcome: str, occurred: str | None) -> bool:
    return outcome == person.outcome and (occurred in (None, person.occurred) or outcome == PENDING)


def set_outcome(
    store: Store, person: Participant, outcome: str, occurred: str | None, reason: str | None
) -> Event:
    data = {
        "outcome": outcome,
        "occurred": None if outcome == PENDING else occurred or person.occurred,
    }
    if person.outcome == PENDING:
        return store.record(kinds.REPORTED, data, subject=person)
    return store.record(kinds.CORRECTED, data | {"previous": person.outcome}, reason, person)


def _require_fitting(store: Store, person: Participant, outcome: str, is_correction: bool) -> None:
    name = person.participant
    if person.outcome == PENDING and is_correction:
        raise ConflictError(
            f"{name} has no outcome to correct.\n"
            f"To record one: trialalloc outcome {quote(name)} {outcome}"
        )
    if person.outcome != PENDING and not is_correction:
        dated = f" on {person.occurred or 'no stated date'}" * (outcome == person.outcome)
        raise ConflictError(
            f'{name} already has the outcome "{person.outcome}"{dated}, recorded '
            f"{in_words(store.event(person.outcome_in or 0).time)}.\n"
            f'To change it: trialalloc correct {quote(name)} {outcome} --reason "..."'
        )
