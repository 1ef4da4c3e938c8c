"""One allocation: from the stored state, through the decision step, to a recorded arm."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from trialalloc.decision.step import draw
from trialalloc.errors import DatabaseError, WaitError
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret
from trialalloc.live.charter import Charter
from trialalloc.live.decider import Decider
from trialalloc.live.state import ALLOCATED, STOPPED
from trialalloc.live.store import Store
from trialalloc.policy import STOP, WAIT
from trialalloc.text import quoted


class Allocator:
    def __init__(self, charter: Charter) -> None:
        self._charter = charter
        self._decider = Decider(charter.design())
        self.lock = threading.Lock()  # for the decider's arrays

    def allocate(
        self, store: Store, participant: str, factors: dict[str, str], actor: str
    ) -> Event:
        """Record the next decision: an allocation, or the policy's stopping of the trial."""
        decider, number = self._decider, store.state.allocated + 1
        secret = Secret.load(store.connection, store.trial)
        if secret.commitment != self._charter.commitment:
            raise DatabaseError("The trial's secret has been replaced. Run: trialalloc verify")
        if decider.has_memory:
            decider.catch_up(store.changed_since(decider.restore(store.recall())))
        uniforms = policy_uniforms(secret, decider.design.prepared.uniforms, number)
        verdict, grounds = decider.decide(store.state, factors, list(uniforms.values()))
        if verdict == WAIT:
            pending = sum(counts["pending"] for counts in store.state.counts.values())
            raise WaitError(
                f"{quoted(participant)} was not allocated: the policy is waiting for outcomes "
                f"({pending} pending). Record them, then ask again."
            )
        kind = STOPPED if verdict == STOP else ALLOCATED
        uniform = deciding_uniform(secret, kind, number)
        decision = {**self._charter.provenance, **grounds}
        decision |= {"policy_uniforms": uniforms, "uniform": uniform}
        data = {"number": number, "factors": factors, "arm": arm_of(decision), "decision": decision}
        if kind == ALLOCATED:
            data = {"participant": participant, **data}
        event, enrolled = store.record(kind, data, actor)
        if decider.has_memory:
            decider.catch_up([enrolled] if enrolled else [])
            store.remember(decider.memory)
        return event


def policy_uniforms(secret: Secret, purposes: Iterable[str], number: int) -> dict[str, float]:
    return {purpose: secret.uniform(f"policy/{purpose}", number) for purpose in purposes}


def deciding_uniform(secret: Secret, kind: str, number: int) -> float:
    return secret.uniform("selection" if kind == STOPPED else "allocation", number)


def arm_of(decision: dict[str, Any]) -> str:
    arms, probabilities = zip(*decision["probabilities"].items(), strict=True)
    return str(arms[draw(np.array(probabilities, np.float64), decision["uniform"])])
