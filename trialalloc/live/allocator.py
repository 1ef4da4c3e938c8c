"""One allocation: from the stored state, through the decision step, to a recorded arm."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from trialalloc.decision.guardrails import draw
from trialalloc.errors import WaitError
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.decider import Decider
from trialalloc.live.draws import code_for, deciding_uniform, policy_uniforms
from trialalloc.live.participant import Participant, enrolled
from trialalloc.live.patience import Patience, UnfinishedError
from trialalloc.live.state import State
from trialalloc.live.store import Memory, Store
from trialalloc.policy import STOP, WAIT
from trialalloc.text import quoted

MOST_HEARD_IN_LOCK = 500  # participants whose news the policy has not had

Reader = Callable[[], AbstractContextManager[Store]]


class Allocator:
    """Holds a protocol's compiled policy, and lends a workspace to each request."""

    def __init__(self, charter: Charter) -> None:
        self.charter = charter
        self.design = charter.design()
        self._spare = [Decider(self.design)]  # There is no lock, which a fork could leave held.

    def borrow(self) -> Decider:
        try:
            return self._spare.pop()
        except IndexError:
            return Decider(self.design)

    def give_back(self, decider: Decider) -> None:
        self._spare.append(decider)


class Attempt:
    """One request's decision. It keeps what it has worked out from one transaction to the next."""

    def __init__(self, allocator: Allocator, patience: Patience, reader: Reader) -> None:
        self.allocator = allocator
        self._decider = allocator.borrow()
        self._patience = patience
        self._reader = reader
        self._caught_up: tuple[int, Memory] | None = None  # as of an event, and outside the lock

    def end(self) -> None:
        if self._patience.is_idle:
            self.allocator.give_back(self._decider)

    def allocate(
        self, store: Store, secret: Secret, request: dict[str, Any], reason: str | None
    ) -> Event:
        """Record the next decision: an allocation, or the policy's stopping of the trial.

        `request` has the `participant`, their `factors`, and the arms `unavailable` to them.
        """
        state, decider = store.state, self._decider
        number = state.allocated + 1
        uniforms = policy_uniforms(secret, decider.design.prepared.uniforms, number)
        news = self._news(store)
        inputs = (store.charter.receipt, state.grounds_for(request), news)
        work = partial(self._decide, state, request, list(uniforms.values()), *news)
        verdict, grounds = self._patience.result("decision", inputs, work)

        kind = kinds.STOPPED if verdict == STOP else kinds.ALLOCATED
        decision = store.charter.provenance | grounds | {"policy_uniforms": uniforms}
        decision["uniform"] = deciding_uniform(secret, state, kind)
        arm = arm_of(decision)
        data = {"factors": request["factors"]}
        if kind == kinds.ALLOCATED:
            data = request | {"code": code_for(secret, state, number, request | {"arm": arm})}
        data |= {"number": number, "arm": arm, "decision": decision}
        event = store.record(kind, data, reason)
        if decider.has_memory:
            decider.catch_up([] if verdict == STOP else [enrolled(event)])
            store.remember(decider.memory)
        return event

    def _decide(
        self,
        state: State,
        request: dict[str, Any],
        uniforms: list[float],
        memory: Memory | None,
        changed: list[Participant],
    ) -> tuple[int, dict[str, Any]]:
        decider, factors, barred = self._decider, request["factors"], state.barred(request)
        refusal = f"{quoted(request['participant'])} was not allocated:"
        if decider.has_memory:
            decider.restore(memory)
            decider.catch_up(changed)
        verdict, grounds = decider.decide(state, factors, uniforms, barred)
        if verdict == STOP and barred:  # A passing shortage must not end the trial.
            verdict, grounds = decider.decide(state, factors, uniforms)
            if verdict != STOP:
                raise WaitError(f"{refusal} the policy needs an arm that is not available to them.")
        if verdict == WAIT:
            also = ", or for an arm to be available" if barred else ""
            raise WaitError(
                f"{refusal} the policy is waiting for outcomes ({state.allocated - state.heard} "
                f"pending){also}. Ask again later."
            )
        return verdict, grounds

    def _news(self, store: Store) -> tuple[Memory | None, list[Participant]]:
        """Return the policy's memory, and the few participants who have changed since."""
        if not self._decider.has_memory:
            return None, []
        if self._caught_up and self._still_holds(store, self._caught_up[0]):
            since, memory = self._caught_up
            return memory, list(store.changed_since(since))
        stored = store.recall()
        changed = list(store.changed_since(_seen(stored), MOST_HEARD_IN_LOCK + 1))
        if len(changed) > MOST_HEARD_IN_LOCK:
            raise UnfinishedError(self._catch_up)
        return stored, changed

    def _catch_up(self) -> None:
        with self._reader() as store:
            memory = store.recall()
            changed = store.changed_since(_seen(memory))
        if store.charter.receipt != self.allocator.charter.receipt:
            return
        # In a host's READ COMMITTED transaction, some rows may be newer than the head.
        people = list(changed)
        self._decider.restore(memory)
        self._decider.catch_up(people, until=store.head.sequence)
        self._caught_up = store.head.sequence, self._decider.memory

    def _still_holds(self, store: Store, since: int) -> bool:
        if store.head.sequence - since > MOST_HEARD_IN_LOCK:
            return False
        rewriting = {kinds.ENTRY_CORRECTED}
        if not self.allocator.design.prepared.ignores_outcomes:
            rewriting |= {kinds.CORRECTED, kinds.IN_ERROR, kinds.REINSTATED}
        return not any(event.kind in rewriting for event in store.events_after(since))


def _seen(memory: Memory | None) -> int:
    return 0 if memory is None else memory.sequence


def arm_of(decision: dict[str, Any]) -> str:
    arms, probabilities = zip(*decision["probabilities"].items(), strict=True)
    return str(arms[draw(probabilities, decision["uniform"])])
