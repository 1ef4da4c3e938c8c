"""The decision step, over arrays of runs. A live trial is the same step with one run."""

from contextlib import suppress
from typing import Any

import numpy as np

from trialalloc.arrays import Bools, Floats, Integers, read_only
from trialalloc.compiled import Bound
from trialalloc.decision import guardrails
from trialalloc.decision.lifting import Facts, lift_decide, lift_observe, room_for
from trialalloc.errors import PolicyError
from trialalloc.policy import ALLOCATE, STOP, WAIT
from trialalloc.policy.view import ManyAdvice, ManyView, width_of
from trialalloc.text import quoted
lazy from trialalloc.decision.design import Design

# The rows of an array of counts, which is [row, arm, run]. The outcome type's sums follow.
ALLOCATED, OBSERVED, PENDING, MISSING, SUMS = range(5)


class Step:
    """Fill in what is known, call `decide`, and read `final`."""

    def __init__(
        self,
        design: Design,
        runs: int,
        *,
        counts: Floats | None = None,
        final: Floats | None = None,
        people: Any = None,
        counts_places: bool = False,
        observed_row: int = OBSERVED,
        scratch: Floats | None = None,
        explain: bool = False,
    ) -> None:
        """The caller may supply arrays that it keeps elsewhere. `people` has the `levels` and
        `uniforms`; and the `number`, which serves unless the caller `counts_places`. Where every
        outcome is known at once, the `observed_row` can be that of the allocations."""
        protocol = design.protocol
        prepared = design.prepared
        arms = len(protocol.arms)
        self.design = design
        self.width = width_of(arms)
        self.counts = np.zeros((design.count_rows, arms, runs)) if counts is None else counts
        self.available: Bools = np.repeat(np.array(protocol.open_arms)[:, None], runs, axis=1)
        self.deciding: Bools = np.ones(runs, np.bool_)
        self.number: Integers = np.ones(runs, np.int64)
        self.levels: Integers = np.zeros((len(protocol.factors), runs), np.int64)
        self.uniforms: Floats = np.zeros((len(prepared.uniforms), runs))
        if people is not None:
            self.levels = people.levels
            self.uniforms = people.uniforms
            self.number = self.number if counts_places else people.number
        self.margins: Integers = np.zeros((runs, *design.margins_shape(explain)), np.int64)
        self.memory: Floats = np.zeros((runs, prepared.memory))
        self.scratch = design.scratch(runs) if scratch is None else scratch
        scores = np.full((arms, runs), np.nan)
        self.advice = ManyAdvice(np.zeros((arms, runs)), scores, np.zeros(runs, np.int8))
        if final is None:
            final = np.zeros((arms, runs)) if design.rules.has_limits else self.advice.probabilities
        self.final: Floats = final
        self.is_plain = True  # No run's signal is to wait or stop.
        self._asked = np.ones(runs, np.bool_) if design.rules.burn_in else self.deciding
        self._posteriors = np.zeros((2 * prepared.reads_posteriors, arms, runs))
        self.view = self._view(explain, observed_row)
        self._room = room_for(arms, len(self.levels), len(self.uniforms))
        self._ask = self._policy()
        checked = (
            self.width,
            self._asked,
            self.available,
            self.advice.probabilities,
            self.advice.signals,
        )
        if self.final is self.advice.probabilities:
            self._check = Bound(guardrails.count_unusual, *checked)
        else:
            self._check = Bound(
                guardrails.check_and_floor, *checked, design.rules.floor, self.final
            )

    def decide(self) -> None:
        """Fill `advice` from the policy, and `final` with its probabilities after the guardrails,
        for the runs that are `deciding`."""
        rules = self.design.rules
        self.advice.signals.fill(ALLOCATE)
        self.is_plain = True
        if rules.burn_in and not self._share_burn_in():
            return
        if len(self._posteriors):
            self._fill_posteriors()
        # Whatever a policy forgets to write must not be the last participant's.
        self.advice.probabilities.fill(0)
        try:
            returned = self._ask()
        except Exception, SystemExit:
            with self.design.blaming_policy():
                raise
        if returned is not None:
            raise PolicyError(
                f"The policy {quoted(self.design.policy.name)} returned something from "
                "decide_many. To wait or stop, it must write to advice.signals."
            )
        if self._check():
            self._refuse_faults()
        if rules.control_share or rules.fixes_control or rules.ceiling < 1:
            allocating = self._asked & (self.advice.signals == ALLOCATE)
            arrays = allocating, self.available, self.final
            if rules.control_share:
                guardrails.protect_control(rules.control, rules.control_share, rules.floor, *arrays)
            if rules.fixes_control:
                guardrails.fix_control(self.design.protocol.guardrails, rules.control, *arrays)
            if rules.ceiling < 1:
                guardrails.cap(rules.ceiling, *arrays)

    def compile(self) -> None:
        """Compile what a plain Python policy calls, by asking it about an empty trial."""
        if self.design.rules.burn_in:
            self._share_burn_in()
        self._asked[:] = True
        if self.design.policy.decide_many is not None:
            with suppress(Exception):  # Any fault shows when there is something to decide.
                self._ask()

    def observer_of(self, facts: Facts) -> Bound:
        """Return a function that tells the policy whatever is in `facts` at the time."""
        observe = self.design.policy.observe
        assert observe is not None
        arguments = facts, self.design.constants, self.memory, self._room
        with self.design.blaming_policy():
            return Bound(lift_observe(observe), *arguments)

    def tell(self, observer: Bound) -> None:
        try:
            observer()
        except Exception, SystemExit:
            with self.design.blaming_policy():
                raise

    def _fill_posteriors(self) -> None:
        protocol = self.design.protocol
        known = self.view.observed, self.counts[SUMS:], self.available
        found = protocol.outcome.posteriors(protocol.arm_priors, *known)
        self._posteriors[:] = np.where(found.known, found.means_and_sds(), np.nan)

    def _share_burn_in(self) -> bool:
        """Return whether any run is past it."""
        length = self.design.rules.burn_in
        np.greater(self.number, length, out=self._asked)
        if self._asked.all():
            self._asked &= self.deciding
            return True
        burning = self.deciding & ~self._asked
        allocated = self.counts[ALLOCATED]
        guardrails.burn_in(self.width, length, burning, self.available, allocated, self.final)
        self._asked &= self.deciding
        return bool(self._asked.any())

    def _refuse_faults(self) -> None:
        name, (proposed, scores, signals) = quoted(self.design.policy.name), self.advice
        self.is_plain = False
        signals[~self._asked] = ALLOCATE
        if ((signals < ALLOCATE) | (signals > max(WAIT, STOP))).any():
            raise PolicyError(f"The policy {name} did not return ALLOCATE, WAIT or STOP.")
        faulty = guardrails.faulty_runs(self._asked, self.available, proposed, signals)
        if faulty.any():
            raise PolicyError(
                f"The policy {name} gave {proposed[:, faulty.argmax()].tolist()}, "
                "which is not a probability distribution over the available arms. "
                f"Its scores were {scores[:, faulty.argmax()].tolist()}."
            )

    def _policy(self) -> Bound:
        policy = self.design.policy
        arguments = (self.view, self.design.constants, self.advice)
        with self.design.blaming_policy():
            if policy.decide_many is not None:
                return Bound(policy.decide_many, *arguments)
            assert policy.decide is not None
            return Bound(lift_decide(policy.decide), *arguments, self._room)

    def _view(self, explain: bool, observed_row: int) -> ManyView:
        counts = self.counts
        rows = self.design.protocol.outcome.sum_rows
        nothing = np.zeros(counts.shape[1:])
        arrays: dict[str, Any] = {
            name: counts[SUMS + rows[name]] if name in rows else nothing
            for name in ("successes", "failures", "total", "spread")
        }
        arrays |= {
            "number": self.number,
            "deciding": self._asked,
            "allocated": counts[ALLOCATED],
            "observed": counts[observed_row],
            "pending": counts[PENDING],
            "missing": counts[MISSING],
            "available": self.available,
            "sums": counts[SUMS:],
            "posteriors": self._posteriors,
            "levels": self.levels,
            "margins": self.margins,
            "uniforms": self.uniforms,
            "memory": self.memory,
        }
        shown = {name: read_only(array) for name, array in arrays.items()}
        return ManyView(width=self.width, scratch=self.scratch, explain=explain, **shown)
