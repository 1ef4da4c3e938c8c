"""Drives the decision step as one run, for a live trial and for `verify`."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trialalloc.arrays import Floats
from trialalloc.decision.design import Design
from trialalloc.decision.guardrails import draw
from trialalloc.decision.step import Step
from trialalloc.errors import DatabaseError
from trialalloc.live.decisions.fact_log import FactLog, Told
from trialalloc.live.events.allocations import Decision, Grounds
from trialalloc.live.state.memory import Memory
from trialalloc.live.state.participant import SET_ASIDE, Participant
from trialalloc.live.state.protocol_version import ProtocolVersion
from trialalloc.live.state.totals import State
from trialalloc.policy import ASSIGNED, OBSERVED
from trialalloc.remedies import VERIFY

_STORED_AS = "<f8"
_AT_ONCE = 4  # facts, which is as many as there usually are between two allocations


class Decider:
    def __init__(self, design: Design, balances_after: int = 0) -> None:
        protocol = design.protocol
        self.design = design
        self.has_memory = design.has_memory
        self.step = Step(design, 1, explain=True)
        self._arms = {arm: k for k, arm in enumerate(protocol.arms)}
        self._levels = {
            factor: {level: position for position, level in enumerate(levels)}
            for factor, levels in protocol.factors.items()
        }
        self._balances_after = balances_after
        self._open = State().kept(protocol)
        self._hears = not design.prepared.ignores_outcomes
        self._memory: Floats = self.step.memory[0]
        self._seen = 0  # the last event that the policy's memory has taken in
        if self.has_memory:
            self._news = self.new_log(_AT_ONCE)
            self._tell_news = self.step.observer_of(self._news.facts)

    def new_log(self, length: int = 0) -> FactLog:
        return FactLog(len(self._levels), len(self.design.prepared.uniforms), length)

    @property
    def memory(self) -> Memory:
        return Memory(self._seen, self._memory.astype(_STORED_AS).tobytes())

    def restore(self, memory: Memory | None) -> int:
        """Start from stored memory, or from none. Return the last event that it has seen."""
        if memory is not None and not self._fits(memory):
            raise DatabaseError("The policy's stored memory is damaged. Run: ", VERIFY)
        self._memory[:] = 0 if memory is None else np.frombuffer(memory.numbers, _STORED_AS)
        self._seen = 0 if memory is None else memory.sequence
        return self._seen

    def remembers(self, memory: Memory, tolerance: float) -> bool:
        return (
            memory.sequence == self._seen
            and self._fits(memory)
            and np.allclose(
                np.frombuffer(memory.numbers, _STORED_AS),
                self._memory,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
            )
        )

    def catch_up(self, changed: Iterable[Participant], until: float = math.inf) -> None:
        """Tell the policy what it has not yet heard about these people, in the ledger's order."""
        facts: dict[int, Told] = {}
        for person in changed:
            facts |= self.facts_of(person, self._seen)
        sequences = sorted(each for each in facts if each <= until)
        for start in range(0, len(sequences), _AT_ONCE):
            self._news.facts.arms.fill(-1)
            for place, sequence in enumerate(sequences[start : start + _AT_ONCE]):
                self._news.put(place, facts[sequence])
                self._seen = sequence
            self.step.tell(self._tell_news)

    def facts_of(self, person: Participant, after: int = 0) -> dict[int, Told]:
        """Return what the policy is told of someone, by the event in which it hears it."""
        facts = {}
        is_set_aside = person.number <= self._balances_after or SET_ASIDE in person.flags
        if person.allocated_in > after and not (is_set_aside and self.design.balances):
            facts[person.allocated_in] = self._fact(ASSIGNED, person)
        if self._hears and person.heard_in is not None and person.heard_in > after:
            facts[person.heard_in] = self._fact(OBSERVED, person)
        return facts

    def hear_again(self, log: FactLog) -> None:
        """Build the policy's memory from the start. The places in `log` are events' numbers."""
        self.restore(None)
        self.step.tell(self.step.observer_of(log.facts))
        self._seen = log.last_place

    def decide(
        self,
        state: State,
        factors: Mapping[str, str],
        uniforms: Sequence[float],
        unavailable: Collection[str] = (),
        time: str | None = None,
    ) -> tuple[int, Grounds]:
        """Return the signal on the next participant, and its grounds as the ledger keeps them."""
        step = self.step
        rules = self.design.rules
        outcome = self.design.protocol.outcome
        available = self._available(state, unavailable)
        counts = (
            state.known_to_balance(factors) if self.design.balances else state.known_about(factors)
        )
        number = 1 + sum([arm["allocated"] for arm in counts.values()])
        if time is not None:
            state.presume_follow_up(counts, factors, time)
        if rules.within_batch(number):
            counts = state.batches.get(state.stratum(factors), counts)
        for arm, k in self._arms.items():
            own = counts[arm]
            observed, *sums = outcome.sums_in(own)
            step.counts[:, k, 0] = own["allocated"], observed, own["pending"], own["missing"], *sums
            step.available[k, 0] = arm in available
        step.number[0] = number
        if self._levels:
            step.levels[:, 0] = self._positions(factors)
            self._fill_margins(state)
        if uniforms:
            step.uniforms[:, 0] = uniforms
        step.advice.scores.fill(math.nan)
        step.decide()
        proposed = None if number <= rules.burn_in else self._by_arm(step.advice.probabilities)
        return int(step.advice.signals[0]), Grounds(
            update_every=rules.update_every,
            counts=counts,
            available=available,
            scores=self._by_arm(step.advice.scores),
            policy_probabilities=proposed,
            probabilities=self._by_arm(step.final),
        )

    def sets_aside(self, state: State, unavailable: Collection[str]) -> bool:
        """Whether someone who lacks these arms would upset the balance among everyone else."""
        if not (unavailable and self.design.balances):
            return False
        begun = [*state.offered(self.design.protocol), *state.dropped]
        return any(arm in begun and arm in self._open for arm in unavailable)

    def draw_aside(
        self, state: State, factors: Mapping[str, str], unavailable: Collection[str]
    ) -> Grounds:
        available = self._available(state, unavailable)
        shares = self.design.shares_among(np.array([[arm in available] for arm in self._arms]))
        return Grounds(
            update_every=self.design.rules.update_every,
            counts=state.known_to_balance(factors),
            available=available,
            scores=dict.fromkeys(self._arms),
            policy_probabilities=None,
            probabilities=self._by_arm(shares),
        )

    def _available(self, state: State, unavailable: Collection[str]) -> list[str]:
        protocol = self.design.protocol
        offered = state.offered(protocol) if protocol.opens else self._open
        return [arm for arm in offered if arm not in unavailable and arm not in state.dropped]

    def _fill_margins(self, state: State) -> None:
        margins = self.step.margins[0]
        margins.fill(0)
        for f, (factor, levels) in enumerate(self._levels.items()):
            for level, margin in state.margins.get(factor, {}).items():
                for arm, allocated in margin.items():
                    margins[f, levels[level], self._arms[arm]] = allocated

    def _fits(self, memory: Memory) -> bool:
        return isinstance(memory.numbers, bytes) and len(memory.numbers) == self._memory.nbytes

    def _fact(self, kind: int, person: Participant) -> Told:
        value = self.design.protocol.outcome.value(person.heard) if kind == OBSERVED else 0.0
        uniforms = list(map(person.uniform, self.design.prepared.uniforms))
        levels = self._positions(person.factors)
        return Told(kind, person.number, self._arms[person.arm], value, levels, uniforms)

    def _positions(self, factors: Mapping[str, str]) -> list[int]:
        return [levels[factors[name]] for name, levels in self._levels.items()]

    def _by_arm(self, values: Floats) -> dict[str, Any]:
        """JSON has no NaN, so a score that was not given is None."""
        pairs = zip(self._arms, values.tolist(), strict=True)
        return {arm: value if math.isfinite(value) else None for arm, (value,) in pairs}


class Deciders:
    """Holds one protocol's compiled policy, and lends a decider to each request."""

    def __init__(self, version: ProtocolVersion) -> None:
        self.receipt = version.receipt
        self.design = version.design()
        self._balances_after = version.balances_after
        self.spare = [
            Decider(self.design, self._balances_after)
        ]  # There is no lock, which a fork could leave held.

    def borrow(self) -> Decider:
        try:
            return self.spare.pop()
        except IndexError:
            return Decider(self.design, self._balances_after)


def arm_of(decision: Decision) -> str:
    """Return the arm that its uniform selects."""
    place = draw(list(decision.probabilities.values()), decision.uniform)
    return list(decision.probabilities)[place]
