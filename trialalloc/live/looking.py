"""Interim looks in a live trial, and decisions on their advice."""

from functools import partial
from typing import Any

from trialalloc.errors import ConflictError, InvalidInputError
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.blinding import Blind
from trialalloc.live.charter import Charter
from trialalloc.live.core import Core, clean_reason
from trialalloc.live.patience import Patience
from trialalloc.live.state import State
from trialalloc.live.store import Store


class Looking(Core):
    def look(self, *, actor: str | None = None) -> Event | None:
        """Take the interim look that is due, if one is. The next allocation would, anyway."""
        self._require_own_commit("A look")
        patience = Patience()

        def attempt() -> Event | None:
            with self._writing(actor) as store:
                return self._look_if_due(store, patience)

        event = patience.until_done(attempt)
        if event is None or self._sees_arms("look"):
            return event
        return Blind(self._charter.protocol, ()).event(event)

    def decide(self, accept: bool, *, reason: str, actor: str | None = None) -> Event:
        """Record a committee's decision on what the latest look advised."""
        if not isinstance(accept, bool):
            raise InvalidInputError(f"accept must be True or False, not {accept!r}.")
        reason = clean_reason(reason)
        self._require_own_commit("A decision")
        self._require_access("deciding")
        self._sees_arms("decide")
        with self._writing(actor) as store:
            if store.state.is_look_due(store.charter.protocol):
                raise ConflictError("The outcomes have moved on, so look first: trialalloc look")
            if store.state.advice is None or store.state.ending:
                raise ConflictError("No advice from a look is awaiting a decision.")
            return store.record(kinds.DECIDED, {"accepted": accept, **store.state.advice}, reason)

    def _look_if_due(self, store: Store, patience: Patience) -> Event | None:
        if not store.state.is_look_due(store.charter.protocol):
            return None
        state = store.state
        known = state.strata, list(state.dropped)
        work = partial(_findings, store.charter, state)
        return store.record(kinds.LOOKED, patience.result("look", (state.charter, known), work))


def _findings(charter: Charter, state: State) -> dict[str, Any]:
    from trialalloc.live.interim import findings  # This loads the compiler.

    found = findings(charter.protocol, state)
    return found | {"faults": charter.known_faults} if charter.known_faults else found
