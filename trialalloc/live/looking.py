"""Interim looks in a live trial, and decisions on their advice."""

from trialalloc.errors import ConflictError, InvalidInputError
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.core import Core, clean_reason
from trialalloc.live.store import Store


class Looking(Core):
    def look(self, *, actor: str | None = None) -> Event | None:
        """Take the interim look that is due, if one is. The next allocation would, anyway."""
        self._require_own_commit("A look")
        with self._writing(actor) as store:
            event = self._look_if_due(store)
        return event and (event if self._sees_arms("look") else self._shown(event))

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

    def _look_if_due(self, store: Store) -> Event | None:
        if not store.state.is_look_due(store.charter.protocol):
            return None
        from trialalloc.live.interim import findings  # which loads the compiler

        return store.record(kinds.LOOKED, findings(store.charter.protocol, store.state))
