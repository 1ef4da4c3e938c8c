"""One allocation: from the stored state, through the decision step, to a recorded arm."""

from collections.abc import Iterable
from typing import Any

from trialalloc.decision.step import draw
from trialalloc.errors import WaitError
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.decider import Decider
from trialalloc.live.participant import enrolled
from trialalloc.live.store import Store
from trialalloc.policy import STOP, WAIT
from trialalloc.text import quoted


class Allocator:
    def __init__(self, charter: Charter) -> None:
        self.charter, self._design = charter, charter.design()
        self._spare = [Decider(self._design)]  # no lock, which a fork could leave held

    def allocate(
        self, store: Store, secret: Secret, request: dict[str, Any], reason: str | None
    ) -> Event:
        """Record the next decision: an allocation, or the policy's stopping of the trial.

        `request` has the `participant`, their `factors`, and the arms `unavailable` to them.
        """
        try:
            decider = self._spare.pop()
        except IndexError:
            decider = Decider(self._design)
        try:
            return self._allocate(decider, store, secret, request, reason)
        finally:
            self._spare.append(decider)

    def _allocate(
        self,
        decider: Decider,
        store: Store,
        secret: Secret,
        request: dict[str, Any],
        reason: str | None,
    ) -> Event:
        state, factors, number = store.state, request["factors"], store.state.allocated + 1
        refusal = f"{quoted(request['participant'])} was not allocated:"
        barred = state.barred(request)
        if not state.has_choice(self.charter.protocol, barred):
            blind = ", since a blinded trial needs two" * self.charter.protocol.blinded
            raise WaitError(f"{refusal} too few arms are available to them{blind}.")
        if decider.has_memory:
            decider.catch_up(store.changed_since(decider.restore(store.recall())))
        uniforms = policy_uniforms(secret, self._design.prepared.uniforms, number)
        verdict, grounds = decider.decide(state, factors, list(uniforms.values()), barred)
        if verdict == STOP and barred:  # a passing shortage must not end the trial
            verdict, grounds = decider.decide(state, factors, list(uniforms.values()))
            if verdict != STOP:
                raise WaitError(f"{refusal} the policy needs an arm that is not available to them.")
        if verdict == WAIT:
            raise WaitError(
                f"{refusal} the policy is waiting for outcomes ({state.allocated - state.heard} "
                f"pending){', or for an arm to be available' * bool(barred)}. Ask again later."
            )
        kind = kinds.STOPPED if verdict == STOP else kinds.ALLOCATED
        decision = self.charter.provenance | grounds | {"policy_uniforms": uniforms}
        decision["uniform"] = deciding_uniform(secret, kind, number)
        code = secret.code(number, request["participant"])
        data = {"factors": factors} if verdict == STOP else request | {"code": code}
        data |= {"number": number, "arm": arm_of(decision), "decision": decision}
        event = store.record(kind, data, reason)
        if decider.has_memory:
            decider.catch_up([] if verdict == STOP else [enrolled(event)])
            store.remember(decider.memory)
        return event


def policy_uniforms(secret: Secret, purposes: Iterable[str], number: int) -> dict[str, float]:
    return {purpose: secret.uniform(f"policy/{purpose}", number) for purpose in purposes}


def deciding_uniform(secret: Secret, kind: str, number: int) -> float:
    return secret.uniform("selection" if kind == kinds.STOPPED else "allocation", number)


def arm_of(decision: dict[str, Any]) -> str:
    arms, probabilities = zip(*decision["probabilities"].items(), strict=True)
    return str(arms[draw(probabilities, decision["uniform"])])  # type: ignore[arg-type]
