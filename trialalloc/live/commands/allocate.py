"""Giving a participant their arm: from the stored state, through the policy, to the record."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from trialalloc.errors import (
    DatabaseError,
    PolicyError,
    TrialallocError,
    WaitError,
)
from trialalloc.ledger.events import Event
from trialalloc.live.access import sees_arms
from trialalloc.live.commands.admission import (
    ended,
    on_hold,
    out_of_stock,
    require_admissible,
    why_barred,
    why_closed,
)
from trialalloc.live.commands.answers import allocation_shown, already_allocated, as_corrected
from trialalloc.live.commands.covariates import changed_by, covariates_in, note_covariates
from trialalloc.live.commands.looks import Looking
from trialalloc.live.commands.packs import day_for
from trialalloc.live.context import Context
from trialalloc.live.decisions.hold import is_held
from trialalloc.live.decisions.patience import Patience, UnfinishedError
from trialalloc.live.decisions.supply import has_every_arm
from trialalloc.live.events.allocations import Allocated, Enrolment, Refused, Request
from trialalloc.live.results import Allocation
from trialalloc.live.state.participant import Participant
from trialalloc.live.storage.store import Store
from trialalloc.live.typed_in import Levels, Numbers, clean_id, clean_reason
from trialalloc.remedies import UNBLIND
lazy from trialalloc.live.commands.ask_policy import Asking
lazy from trialalloc.live.decisions.decider import Deciders


class _PolicyFailedError(Exception):
    """Carries a failure out of its transaction, so that it can be withheld."""


class Asked(NamedTuple):
    """A request, as someone gave it."""

    participant: str
    factors: Levels
    covariates: Numbers
    answers: Mapping[str, object]
    unavailable: list[str]
    reason: str | None


def allocate(context: Context, asked: Asked, actor: str | None) -> Allocation:
    asked = asked._replace(participant=clean_id(asked.participant))
    if asked.unavailable or asked.reason is not None:
        asked = asked._replace(reason=clean_reason(asked.reason or ""))
    with suppress(PolicyError):  # A retry needs no policy; for others it is raised below.
        context.deciders(context.version)
    attempts = _Attempts(context, asked, actor)
    try:
        answer = attempts.patience.until_done(attempts.in_one_transaction)
    except _PolicyFailedError as failure:
        answer = failure.args[0]
        has_failed = True
    else:
        has_failed = False
    finally:
        for asking in attempts.askings:
            asking.end()
    # This is outside the handler, or the withheld error would travel as this one's context.
    if has_failed and context.is_blinded and not sees_arms(context, "a policy's failure"):
        raise PolicyError(
            "The policy failed, and nobody was allocated. The details could unblind: someone who "
            "may see them can repeat the request with ",
            UNBLIND,
            ".",
        )
    if isinstance(answer, TrialallocError):  # Only now is what led to it committed.
        raise answer
    return allocation_shown(context, *answer, repeated=attempts.is_repeat)


class _Attempts:
    """One request, which takes several transactions if its policy or its look is slow."""

    def __init__(self, context: Context, asked: Asked, actor: str | None) -> None:
        self.patience = Patience()
        self.askings: list[Asking] = []  # There is one for each protocol that it has met.
        self.is_repeat = False
        self._looking: Looking | None = None
        self._context = context
        self._asked = asked
        self._actor = actor

    def in_one_transaction(self) -> tuple[Event, Enrolment] | TrialallocError:
        """Return the allocation; or a refusal, if what led to it must stay on the record."""
        asked = self._asked
        with self._context.writing(self._actor) as store:
            protocol = store.protocol
            request = Request(
                asked.participant,
                protocol.levels_of(asked.factors),
                sorted({protocol.arm_name(arm) for arm in asked.unavailable}),
            )
            covariates = covariates_in(protocol, asked.covariates)
            if earlier := store.find(request.participant):
                self.is_repeat = True
                if changed_by(covariates, earlier):
                    raise already_allocated(*as_corrected(store, earlier))
                return _repeat(store, earlier, request)
            require_admissible(store, request, asked.answers)
            if store.state.is_look_due(protocol):
                self._looking = self._looking or Looking(self._context, self.patience)
                self._looking.take(store)
                if closed := why_closed(store):
                    return closed
            if is_held(store.state, lambda: self._deciders(store).design):
                return on_hold(request)
            if barrier := why_barred(store, request):
                store.record(Refused(**vars(request)), asked.reason)
                return barrier
            day = day_for(store, request.factors)
            if day and not has_every_arm(store.packs, store.state, request.factors, day):
                store.record(Refused(**vars(request), lacked_packs=True), asked.reason)
                return out_of_stock(request)
            answer = self._ask_policy(store, request, day)
            if not isinstance(answer, TrialallocError):
                note_covariates(store, request.participant, covariates)
            return answer

    def _deciders(self, store: Store) -> Deciders:
        """If the protocol has just been amended, they are loaded outside the lock."""
        deciders = self._context.cache.deciders
        if deciders is None or deciders.receipt != store.version.receipt:
            raise UnfinishedError(partial(self._context.deciders, store.version))
        return deciders

    def _ask_policy(
        self, store: Store, request: Request, day: str | None
    ) -> tuple[Event, Enrolment] | TrialallocError:
        if not self.askings or self.askings[-1].deciders.receipt != store.version.receipt:
            self.askings.append(Asking(self._context, self._deciders(store), self.patience))
        secret = self._context.secret(store)
        try:
            event, data = self.askings[-1].record_decision(
                store, secret, request, self._asked.reason, day
            )
        except WaitError as error:
            if not request.unavailable:
                raise
            store.record(Refused(**vars(request)), self._asked.reason)
            return error
        except DatabaseError:
            raise
        except TrialallocError as error:
            raise _PolicyFailedError(error) from None
        return (event, data) if isinstance(data, Allocated) else ended()


def _repeat(store: Store, earlier: Participant, request: Request) -> tuple[Event, Enrolment]:
    event, data = as_corrected(store, earlier)
    barred_before = data.unavailable if isinstance(data, Allocated) else []
    is_same = request.factors in (earlier.factors, earlier.true_factors, earlier.present_factors)
    if not is_same or not set(request.unavailable) <= set(barred_before):
        raise already_allocated(event, data)
    return event, data
