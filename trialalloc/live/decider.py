"""Drives the decision step one participant at a time, for a live trial and for `verify`."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numba
import numpy as np

from trialalloc.arrays import Floats
from trialalloc.compiled import address_of, leaf_kernel
from trialalloc.decision.design import Design
from trialalloc.decision.passing import OBSERVE, by_reference, policy_at
from trialalloc.decision.step import Rules, step, within_batch
from trialalloc.errors import DatabaseError
from trialalloc.ledger.secret import Secret
from trialalloc.live.participant import Participant
from trialalloc.live.retelling import Facts, retell
from trialalloc.live.state import State
from trialalloc.live.store import Memory
from trialalloc.live.tallies import as_arm_row
from trialalloc.policy import ASSIGNED, MISSING, OBSERVED, Advice, Fact, View
from trialalloc.protocol import outcomes

_STORED_AS = "<f8"
_OPEN_SECRET = Secret("", b"")  # for those allocated elsewhere, or under another policy


@leaf_kernel
def _one_step(decide: Any, rules: Rules, view: View, advice: Advice, final: Floats) -> int:
    seen, given = by_reference(view, rules.width), by_reference(advice, rules.width)
    return step(policy_at(decide, rules.width), rules, seen, given, final)


class Decider:
    def __init__(self, design: Design) -> None:
        self.design = design
        self._arms = {arm: k for k, arm in enumerate(design.protocol.arms)}
        self._levels = {
            factor: {level: position for position, level in enumerate(levels)}
            for factor, levels in design.protocol.factors.items()
        }
        self._view, self._advice, self._final = design.workspace()
        self._rows = np.asarray(self._view.arms)
        arguments = (0, design.rules, self._view, self._advice, self._final)
        self._step = design.driver(_one_step, tuple(map(numba.typeof, arguments)))
        kernels: tuple[Any, Any] = design.decide, design.observe
        self._decide, self._observe = kernels
        if design.is_compiled:  # called directly, so that no call need work out its types
            self._decide = address_of(self._decide, design.decide_type.signature)
            self._observe = self._observe.compile(OBSERVE.signature)
        self._open = State().offered(design.protocol)
        self._sign, self._hears = design.protocol.outcome.sign, not design.prepared.ignores_outcomes
        self.has_memory = design.prepared.memory > 0
        self._seen = 0  # the last event that the policy's memory has taken in
        self._retell: Any = None

    @property
    def memory(self) -> Memory:
        return Memory(self._seen, self._view.memory.astype(_STORED_AS).tobytes())

    def restore(self, memory: Memory | None) -> int:
        """Start from stored memory, or from none. Returns the last event that it has seen."""
        if memory is not None and not self._fits(memory):
            raise DatabaseError("The policy's stored memory is damaged. Run: trialalloc verify")
        self._view.memory[:] = 0 if memory is None else np.frombuffer(memory.numbers, _STORED_AS)
        self._seen = 0 if memory is None else memory.sequence
        return self._seen

    def remembers(self, memory: Memory, tolerance: float) -> bool:
        return (
            memory.sequence == self._seen
            and self._fits(memory)
            and np.allclose(
                np.frombuffer(memory.numbers, _STORED_AS),
                self._view.memory,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
            )
        )

    def catch_up(self, changed: Iterable[Participant], until: float = math.inf) -> None:
        """Tell the policy what it has not yet heard about these people, in the ledger's order."""
        facts: dict[int, Fact] = {}
        for person in changed:
            facts |= self.facts_of(person, self._seen)
        try:
            for sequence in sorted(each for each in facts if each <= until):
                self._observe(facts[sequence], self._view.constants, self._view.memory)
                self._seen = sequence
        except (Exception, SystemExit):
            with self.design.blaming_policy():
                raise

    def facts_of(self, person: Participant, after: int = 0) -> dict[int, Fact]:
        """Return what the policy is told of someone, by the event in which it hears it."""
        facts = {}
        if person.allocated_in > after:
            facts[person.allocated_in] = self._fact(ASSIGNED, person)
        if self._hears and person.heard_in is not None and person.heard_in > after:
            kind = MISSING if person.heard == outcomes.MISSING else OBSERVED
            facts[person.heard_in] = self._fact(kind, person)
        return facts

    def hear_again(self, facts: Facts) -> None:
        """Build the policy's memory from the start."""
        self.restore(None)
        arrays = (*facts.arrays, self._view.constants, self._view.memory)
        if self._retell is None:
            self._retell = self.design.driver(retell, (OBSERVE, *map(numba.typeof, arrays)))
        with self.design.blaming_policy():
            self._retell(self.design.observe, *arrays)
        self._seen = facts.last_event

    def decide(
        self,
        state: State,
        factors: Mapping[str, str],
        uniforms: Sequence[float],
        unavailable: Collection[str] = (),
    ) -> tuple[int, dict[str, Any]]:
        """The verdict on the next participant, and the grounds for it as the ledger keeps them."""
        design, advice, rules = self.design, self._advice, self.design.rules
        available = [a for a in self._open if a not in unavailable and a not in state.dropped]
        counts = state.known_about(factors)
        number = 1 + sum([arm["allocated"] for arm in counts.values()])
        if within_batch(rules, number):
            counts = state.batches.get(state.stratum(factors), counts)
        for arm, k in self._arms.items():
            self._rows[k] = (*as_arm_row(counts[arm], self._sign), arm in available)
        blank = self._view
        if self._levels:
            self._fill_margins(state)
        view = View(
            number,
            blank.arms,
            self._positions(factors),
            blank.margins,
            np.array(uniforms, np.float64),
            blank.constants,
            blank.memory if design.is_compiled else blank.memory.copy(),  # which could be written
            blank.scratch,
            explain=True,
        )
        advice.scores.fill(math.nan)
        verdict = self.run_step(view)
        if verdict < 0:
            design.check_verdict(verdict, advice)
        in_burn_in = number <= rules.burn_in
        return verdict, {
            "update_every": rules.update_every,
            "counts": counts,
            "available": available,
            "scores": self._by_arm(advice.scores),
            "policy_probabilities": None if in_burn_in else self._by_arm(advice.probabilities),
            "probabilities": self._by_arm(self._final),
        }

    def run_step(self, view: View) -> int:
        try:
            return int(self._step(self._decide, self.design.rules, view, self._advice, self._final))
        except (Exception, SystemExit):
            with self.design.blaming_policy():
                raise

    def _fill_margins(self, state: State) -> None:
        self._view.margins.fill(0)
        for f, (factor, levels) in enumerate(self._levels.items()):
            for level, margin in state.margins.get(factor, {}).items():
                for arm, allocated in margin.items():
                    self._view.margins[f, levels[level], self._arms[arm]] = allocated

    def _fits(self, memory: Memory) -> bool:
        return isinstance(memory.numbers, bytes) and len(memory.numbers) == self._view.memory.nbytes

    def _fact(self, kind: int, person: Participant) -> Fact:
        value = self.design.protocol.outcome.value(person.heard) if kind == OBSERVED else 0.0
        uniforms = [
            person.uniforms[purpose]
            if purpose in person.uniforms
            else _OPEN_SECRET.uniform(purpose, person.number)
            for purpose in self.design.prepared.uniforms
        ]
        levels = self._positions(person.factors)
        return Fact(kind, person.number, self._arms[person.arm], value, levels, np.array(uniforms))

    def _positions(self, factors: Mapping[str, str]) -> Any:
        if not self._levels:
            return self._view.levels
        return np.array([levels[factors[name]] for name, levels in self._levels.items()], np.int64)

    def _by_arm(self, values: Floats) -> dict[str, float | None]:
        pairs = zip(self._arms, values.tolist(), strict=True)
        return {arm: value if math.isfinite(value) else None for arm, value in pairs}
