"""Bringing a policy up to date, asking it about one request, and recording what it decides."""

from functools import partial
from typing import NamedTuple

from trialalloc.errors import WaitError
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret
from trialalloc.live.commands.packs import pack_for
from trialalloc.live.context import Context
from trialalloc.live.dates import now
from trialalloc.live.decisions.decider import Deciders, arm_of
from trialalloc.live.decisions.draws import code_for, deciding_uniform, policy_uniforms
from trialalloc.live.decisions.listed import next_entry, uniform_for
from trialalloc.live.decisions.patience import Patience, UnfinishedError
from trialalloc.live.events.allocations import (
    Allocated,
    Decision,
    Grounds,
    Provenance,
    Request,
    Stopped,
)
from trialalloc.live.events.base import AboutParticipant, kind_of
from trialalloc.live.state.memory import Memory
from trialalloc.live.state.participant import Participant
from trialalloc.live.state.totals import State
from trialalloc.live.storage.store import Store
from trialalloc.policy import ALLOCATE, STOP, WAIT
from trialalloc.text import quoted

MOST_HEARD_IN_LOCK = 500  # participants whose news the policy has not had


class News(NamedTuple):
    memory: Memory | None
    changed: list[Participant]  # since then


class Asking:
    """It keeps what it has worked out from one transaction to the next."""

    def __init__(self, context: Context, deciders: Deciders, patience: Patience) -> None:
        self.deciders = deciders
        self._context = context
        self._decider = deciders.borrow()
        self._patience = patience
        self._time = now() if deciders.design.protocol.followed else None
        self._caught_up: tuple[int, Memory] | None = None  # as of an event, and outside the lock

    def end(self) -> None:
        if self._patience.is_idle:
            self.deciders.spare.append(self._decider)

    def record_decision(
        self, store: Store, secret: Secret, request: Request, reason: str | None, day: str | None
    ) -> tuple[Event, Allocated | Stopped]:
        """With packs, the one that is given must be in date up to that `day`."""
        state = store.state
        decider = self._decider
        number = state.allocated + 1
        uniforms = policy_uniforms(secret, decider.design.prepared.uniforms, number)
        barred = state.barred(request.factors, request.unavailable)
        news = self._news(store) if decider.has_memory else None
        # A slow answer can be used in a later transaction only if none of these has changed.
        stratum = state.stratum(request.factors)
        counts = state.strata.get(stratum), state.batches.get(stratum), state.margins
        inputs = state.charter, number, counts, state.dropped, barred, news
        work = partial(self._decide, state, request, barred, list(uniforms.values()), news)
        signal, grounds = self._patience.result("decision", inputs, work)

        uniform = deciding_uniform(secret, state, stops=signal == STOP)
        follows_list = decider.design.policy.follows_list
        if follows_list:
            uniform = self._listed_uniform(store, secret, request, grounds)
        decision = Decision(
            **vars(Provenance.of(store.version)),
            **vars(grounds),
            policy_uniforms=uniforms,
            uniform=uniform,
            time=self._time,
        )
        arm = arm_of(decision)
        data: Allocated | Stopped
        if signal == STOP:
            data = Stopped(request.factors, number, arm, decision)
        else:
            code = code_for(secret, state, number, request.participant, arm, request.factors)
            data = Allocated(
                **vars(request),
                number=number,
                code=code,
                arm=arm,
                decision=decision,
                set_aside=decider.sets_aside(state, barred) or None,
                answers=(store.protocol.checks and store.protocol.checks.required) or None,
                from_list=follows_list or None,
                **pack_for(store, secret, request.factors, arm, day),
            )
        event = store.record(data, reason)
        if decider.has_memory:
            if isinstance(data, Allocated):
                decider.catch_up([data.newcomer(event)])
            store.remember(decider.memory)
        return event, data

    def _listed_uniform(
        self, store: Store, secret: Secret, request: Request, grounds: Grounds
    ) -> float:
        loads = map(store.event, store.state.lists)
        arm = next_entry(secret, loads, store.state, request.factors)
        if arm is None:
            raise _must_wait(
                request, "has no entry left for them. The trial office must load more."
            )
        if not all(grounds.probabilities.values()):
            raise _must_wait(request, "follows a list, and so needs every arm to be available.")
        return uniform_for(arm, grounds.probabilities)

    def _decide(
        self,
        state: State,
        request: Request,
        barred: set[str],
        uniforms: list[float],
        news: News | None,
    ) -> tuple[int, Grounds]:
        decider = self._decider
        if news:
            decider.restore(news.memory)
            decider.catch_up(news.changed)
        if decider.sets_aside(state, barred):
            return ALLOCATE, decider.draw_aside(state, request.factors, barred)
        signal, grounds = decider.decide(state, request.factors, uniforms, barred, self._time)
        if signal == STOP and barred:  # A passing shortage must not end the trial.
            signal, grounds = decider.decide(state, request.factors, uniforms, (), self._time)
            if signal != STOP:
                raise _must_wait(request, "needs an arm that is not available to them.")
        if signal == WAIT:
            pending = state.allocated - state.heard
            also = ", or for an arm to be available" if barred else ""
            why = f"is waiting for outcomes ({pending} pending){also}. Ask again later."
            raise _must_wait(request, why)
        return signal, grounds

    def _news(self, store: Store) -> News:
        if self._caught_up and self._still_holds(store, self._caught_up[0]):
            since, memory = self._caught_up
            return News(memory, list(store.changed_since(since)))
        stored = store.recall()
        if _last_seen(stored) == store.head.sequence:
            return News(stored, [])
        changed = list(store.changed_since(_last_seen(stored), MOST_HEARD_IN_LOCK + 1))
        if len(changed) > MOST_HEARD_IN_LOCK:
            raise UnfinishedError(self._catch_up)
        return News(stored, changed)

    def _catch_up(self) -> None:
        with self._context.reading() as store:
            memory = store.recall()
            changed = store.changed_since(_last_seen(memory))
        if store.version.receipt != self.deciders.receipt:
            return
        people = list(changed)
        self._decider.restore(memory)
        # In a host's READ COMMITTED transaction, some rows may be newer than the head.
        self._decider.catch_up(people, until=store.head.sequence)
        self._caught_up = store.head.sequence, self._decider.memory

    def _still_holds(self, store: Store, since: int) -> bool:
        if store.head.sequence - since > MOST_HEARD_IN_LOCK:
            return False
        hears_outcomes = not self.deciders.design.prepared.ignores_outcomes
        return not any(
            kind.changes_arm or (kind.changes_heard_outcome and hears_outcomes)
            for kind in map(kind_of, store.events_after(since))
            if issubclass(kind, AboutParticipant)
        )


def _must_wait(request: Request, why: str) -> WaitError:
    return WaitError(f"{quoted(request.participant)} was not allocated: the policy {why}")


def _last_seen(memory: Memory | None) -> int:
    return 0 if memory is None else memory.sequence
