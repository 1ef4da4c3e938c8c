"""Tuning a design until its type I error holds, and sizing it for a target power."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from trialalloc import checks
from trialalloc.decision.design import Design
from trialalloc.decision.verdict import ADJUSTED, ORDINARY, RERUN, RULE, TOO_PREDICTABLE, in_words
from trialalloc.errors import InvalidInputError
from trialalloc.progress import Progress, unreported
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.protocol.analysis import EXACT_TESTS
from trialalloc.protocol.design import MAX_SIZE
from trialalloc.remedies import Option
from trialalloc.simulation.drift import is_misled_by_drift, with_drift
from trialalloc.simulation.exact import evaluate_exactly, is_exact, require_exact
from trialalloc.simulation.parallel import RunOptions
from trialalloc.simulation.results import Result
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.scenario import TRUTH_KEYS, Scenario
from trialalloc.simulation.simulate import ScenarioSource, scenarios_of, source_for, with_test
from trialalloc.simulation.summarising import Summary, summarise_each, verdict_runs
from trialalloc.simulation.verdicts import method_of
from trialalloc.statistics.moments import Estimate

ALWAYS_HOLD = (RERUN, *EXACT_TESTS)
SMALLEST_ALPHA = 1e-6
HALVINGS = 12
DOUBTS = 3  # Monte Carlo errors above the level, before a default test is tuned


@dataclass(frozen=True)
class Calibration:
    level: float  # the type I error to be held
    protocol: Protocol | None  # as tuned; None if nothing within the limits will do
    size: int | None = None
    alpha: float | None = None  # the nominal level to put under [analysis]
    critical_value: float | None = None  # the same, as a z statistic
    superiority: float | tuple[float, ...] | None = None  # the threshold to put under [stopping]
    inferiority: float | None = None  # lowered with it, where that is needed
    errors: dict[str, Estimate] | None = None  # by null scenario, on fresh seeds or exactly
    holds: bool = False  # No error is above the level, beyond Monte Carlo error.
    power: Estimate | None = None
    seed: int | None = None
    verdict: str = ""  # in words, as tuned
    is_unchanged: bool = False  # The verdict holds its alpha as it is.


def calibrate(
    protocol: ProtocolSource,
    *,
    null: Sequence[float] | None = None,
    power: float | None = None,
    max_size: int = 2_000,
    scenarios: ScenarioSource = (),
    test: str | None = None,
    exact: bool = False,
    runs: int = 20_000,
    verdict_runs: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = unreported,
    **setting: Any,
) -> Calibration:
    """Tune a design until its verdict's type I error is the protocol's alpha, at most.

    Args:
        protocol: A `Protocol`, or the path of its file.
        null: The rates, or means, that every arm has in turn.
        power: With this and a scenario, it also finds the smallest size that has that power.
        max_size: The largest size to try.
        scenarios: `Scenario`s, or the path of their file.
        test: It replaces the protocol's verdict.
        exact: Whether to enumerate a two-arm design, with no Monte Carlo error.
        runs: For each trial of a setting.
        verdict_runs: As for `simulate`.
        seed: It repeats an earlier result. By default it is random.
        workers: Threads. By default there is one for each core.
        progress: A function that is told the share of the work that is done.
        **setting: A scenario's keys. Its delay, drift and so on apply to the nulls too.

    Returns:
        The tuned protocol, with its errors and power on fresh runs.

    Raises:
        InvalidInputError: The design has no verdict, or there are too few runs for its alpha.
    """
    design = Protocol.of(protocol) if test is None else with_test(Protocol.of(protocol), test)
    options = RunOptions.checked(runs, seed, workers, progress, None, True, verdict_runs)
    method = method_of(Design(design))
    if method is None:
        raise InvalidInputError(f"There is no verdict to calibrate. {TOO_PREDICTABLE}")
    if design.analysis.test in ALWAYS_HOLD and power is None:
        raise InvalidInputError(f"The {design.analysis.test} test holds its alpha as it is.")
    key = design.outcome.truth_key
    has_truth = bool(scenarios) or any(setting.get(each) is not None for each in TRUTH_KEYS)
    blank = {} if has_truth else {key: [design.outcome.example_means[1]] * len(design.arms)}
    scenario, *others = scenarios_of(scenarios, setting | blank)
    if others or (power is not None and not has_truth):
        raise InvalidInputError(f"Give one scenario, with the {key} at which the power is wanted.")
    key = scenario.truth_key
    is_null_stated = null is not None
    if null is None:
        usual = [
            v
            for v in design.outcome.null_means or ()
            if 0 < _null_at(design, v)[-1] < 1 and 0 < _null_at(design, v)[0] < 1
        ]
        null = usual or [getattr(scenario, key)[design.control_number]]
    nulls = [
        scenario.without_arm_effects().replace(**{key: _null_at(design, v), "name": None})
        for v in checks.array(null, "null").tolist()
    ]
    level = design.analysis.alpha
    if design.stopping and design.stopping.is_against_control and _has_threshold(design, method):
        level /= design.analysis.sides  # The rule errs on one side only.
    if not exact and options.runs * level < 20:
        raise InvalidInputError(f"This level needs at least {20 / level:,.0f} runs.")
    for each in nulls:
        try:
            source_for(each, design, design)
        except InvalidInputError as error:
            raise InvalidInputError(
                "At the null (", Option("null"), f") with {each.label}: ", *error.parts
            ) from None
    if not is_null_stated and is_misled_by_drift(Design(design), method):
        nulls += filter(None, [with_drift(each, design) for each in nulls])
    alternative = scenario if has_truth else None
    tuner = _Tuner(level, nulls, alternative, options, exact, not is_null_stated)
    if power is None:
        return tuner.checked(tuner.tuned(design))
    target = checks.number(power, "power", 0.01, 0.999)
    limit = checks.count(max_size, "max_size", 2, MAX_SIZE)
    return tuner.checked(tuner.sized(design, target, limit))


@dataclass(frozen=True)
class _Tuner:
    level: float
    nulls: list[Scenario]
    alternative: Scenario | None
    options: RunOptions
    exact: bool
    seeks_worst: bool  # among all common rates, if it is exact

    def errors(self, protocol: Protocol, seed: int = 0) -> dict[str, Estimate]:
        labels = [null.label for null in self.nulls]
        if not self._is_enumerated(protocol):
            found = self._simulated(protocol, self.nulls, seed)
            errors = [each.estimates["verdict.finds_difference"] for each in found]
            return dict(zip(labels, errors, strict=True))
        results = self._enumerated(protocol, self.nulls)
        exactly = {label: each.rejection for label, each in zip(labels, results, strict=True)}
        if self.seeks_worst and (worst := results[0].worst_type_i_error):
            sd = (worst.value * (1 - worst.value)) ** 0.5
            exactly[f"rates {worst.rate:g}, {worst.rate:g}"] = Estimate(worst.value, sd, 0.0)
        return exactly

    def power(self, protocol: Protocol, seed: int = 0) -> Estimate:
        assert self.alternative is not None
        if self._is_enumerated(protocol):
            return self._enumerated(protocol, [self.alternative])[0].rejection
        return self._simulated(protocol, [self.alternative], seed)[0].estimates["verdict.right"]

    def tuned(self, protocol: Protocol) -> Protocol | None:
        """In simulation it aims two standard errors low, so that fresh seeds should agree."""
        method = method_of(Design(protocol))
        if method in ALWAYS_HOLD:
            return protocol
        is_enumerated = self._is_enumerated(protocol)
        error = 0 if is_enumerated else (self.level * (1 - self.level) / self.options.runs) ** 0.5
        if method == RULE or is_enumerated:

            def worst(value: float) -> float:
                errors = self.errors(_with_knob(protocol, method, value))
                return max(each.mean for each in errors.values())

        else:  # The test does not steer the trial, so one set of runs serves every alpha.
            found: Any = self._simulated(with_test(protocol, method), self.nulls, 0)

            def worst(value: float) -> float:
                return max(float(np.mean(each.per_run["p_value"] <= value)) for each in found)

        is_default_test = not _has_threshold(protocol, method) and protocol.analysis.test is None
        if is_default_test and worst(self.level) <= self.level + DOUBTS * error:
            return protocol
        value = _largest(lambda value: worst(value) <= self.level - 2 * error)
        return None if value is None else _with_knob(protocol, method, value)

    def sized(self, protocol: Protocol, target: float, limit: int) -> Protocol | None:
        """By doubling and then halving, to within 2%: power is taken to rise with the size."""
        guardrails = protocol.guardrails
        for_looks = protocol.stopping.least_size if protocol.stopping else 0
        low = max(guardrails.burn_in, guardrails.update_every, for_looks, len(protocol.arms)) - 1
        size = min(max(protocol.size, low + 1), limit)
        best = None
        while size > low:
            tuned = self.tuned(protocol.resized(size)) if _can_be(protocol, size) else None
            if tuned and self.power(tuned).mean >= target:
                best = tuned
            else:
                low = size
            if best and best.size - low <= max(best.size // 50, 1):
                break
            size = (low + best.size) // 2 if best else min(2 * size, limit)
        return best

    def checked(self, protocol: Protocol | None) -> Calibration:
        if protocol is None:
            return Calibration(self.level, None, seed=None if self.exact else self.options.seed)
        errors = self.errors(protocol, seed=1)
        method = method_of(Design(protocol))
        plan = protocol.analysis
        rules = dict(protocol.stopping or {})
        has_threshold = _has_threshold(protocol, method)
        tail = plan.alpha / plan.sides / (len(protocol.arms) - 1)
        is_unchanged = not has_threshold and plan.alpha == self.level
        doubts = DOUBTS if is_unchanged else 2
        return Calibration(
            level=self.level,
            protocol=protocol,
            size=protocol.size,
            alpha=None if has_threshold else plan.alpha,
            critical_value=NormalDist().inv_cdf(1 - tail) if _is_by_z(protocol, method) else None,
            superiority=rules.get("superiority") or rules.get("superiority_by_look"),
            inferiority=rules.get("inferiority"),
            errors=errors,
            holds=method == RERUN
            or all(each.mean <= self.level + doubts * each.se for each in errors.values()),
            power=self.power(protocol, seed=1) if self.alternative else None,
            seed=None if self._is_enumerated(protocol) else self.options.seed,
            verdict=in_words(protocol, method),
            is_unchanged=is_unchanged,
        )

    def _is_enumerated(self, protocol: Protocol) -> bool:
        """A verdict that needs each participant is simulated, even if `exact` was asked for."""
        design = Design(protocol)
        return self.exact and is_exact(design, method_of(design))

    def _enumerated(self, protocol: Protocol, cases: list[Scenario]) -> list[Result]:
        method = method_of(Design(protocol))
        design = Design(protocol if method == RULE else with_test(protocol, method))
        sources = [source_for(case, protocol, protocol) for case in cases]
        require_exact(design, sources, False)
        return evaluate_exactly(design, sources, [""] * len(sources), method, self.options.progress)

    def _simulated(self, protocol: Protocol, cases: list[Scenario], seed: int) -> list[Summary]:
        runner = Runner(Design(protocol))
        method = method_of(runner.design)
        runs = verdict_runs(runner.design, method, self.options)
        options = replace(self.options, seed=self.options.seed + seed, runs=runs)
        sources = (source_for(case, protocol, protocol) for case in cases)
        return [summarise_each(runner, source, options, method) for source in sources]


def _can_be(protocol: Protocol, size: int) -> bool:
    try:
        Design(protocol.resized(size))
    except InvalidInputError:
        return False
    return True


def _has_threshold(protocol: Protocol, method: str | None) -> bool:
    """Whether the verdict is tuned by a rule's own threshold, and not by alpha."""
    return method == RULE and protocol.stopping is not None and not protocol.stopping.has_level


def _with_knob(protocol: Protocol, method: str | None, value: float) -> Protocol:
    """`value` is a nominal level, or one less a rule's threshold."""
    if protocol.stopping and _has_threshold(protocol, method):
        return protocol.replace(stopping=protocol.stopping.with_error(value))
    return protocol.replace(analysis=dict(protocol.analysis) | {"alpha": value})


def _null_at(protocol: Protocol, mean: float) -> list[float]:
    """With a non-inferiority margin, every other arm is worse than control by just that much."""
    other = round(mean - protocol.outcome.sign * (protocol.analysis.margin or 0), 12)
    return [mean if k == protocol.control_number else other for k in range(len(protocol.arms))]


def _is_by_z(protocol: Protocol, method: str | None) -> bool:
    statistic = "score" if method == ADJUSTED else protocol.analysis.statistic
    is_normal_curve = protocol.outcome.test_name(statistic) in ("score", "difference")
    return method in (ADJUSTED, ORDINARY) and is_normal_curve


def _largest(holds: Callable[[float], bool]) -> float | None:
    """The largest value up to a half, to three figures, at which `holds`; by halving its log."""
    low = SMALLEST_ALPHA
    high = 0.5
    if not holds(low):
        return None
    for _ in range(HALVINGS):
        middle = float(f"{(low * high) ** 0.5:.3g}")
        if middle in (low, high):
            break
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
