"""Power and type I error are those of the verdict that `analyse` will give."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

from helpers import protocol, quick_trial
from trialalloc import (
    EnrolmentClosedError,
    InvalidInputError,
    Scenario,
    analyse,
    calibrate,
    simulate,
)
from trialalloc.decision.design import Design
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.simulate import source_for
from trialalloc.simulation.verdicts import claims_of, method_of

NORMAL = {"type": "normal", "better": "higher"}
SITES = {"site": ["x", "y"]}
THREE = SITES | {"stage": [1, 2, 3], "sex": ["f", "m"]}
FLOOR = {"min_probability": 0.1}
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def result_of(design, runs=4_000, **scenario):
    return simulate(design, runs=runs, seed=1, baseline=False, **scenario).results[0]


@pytest.mark.slow
def test_strata_that_adapt_separately_do_not_inflate_a_rules_error():
    keys = {"size": 300, "factors": SITES, "stopping": {"every": 50, "superiority": 0.99}}
    sites = {"rates": [0.2, 0.2], "factors": {"site": {"effects": [0, 0.5]}}}
    within = result_of(
        protocol("thompson", guardrails=FLOOR | {"adapt_within": ["site"]}, **keys), **sites
    )
    pooled = result_of(protocol("thompson", guardrails=FLOOR, **keys), **sites)
    assert pooled.type_i_error.mean == pytest.approx(0.07, abs=0.015)
    assert 0.04 < within.type_i_error.mean < pooled.type_i_error.mean + 0.015


@pytest.mark.slow
def test_arrests_power_and_error_are_its_rules_and_drift_is_shown_beside_them():
    guardrails = {"burn_in": 30, "update_every": 30, "max_probability": 0.75}
    design = protocol(
        "thompson", size=150, guardrails=guardrails, stopping={"every": 30, "superiority": 0.986}
    )
    result = result_of(design, runs=10_000, rates=[0.12, 0.37])
    assert result.power.mean == pytest.approx(0.90, abs=0.012)
    assert result.type_i_error.mean == pytest.approx(0.045, abs=0.008)
    assert result.type_i_error_under_drift.mean > result.type_i_error.mean + 0.01


@pytest.mark.parametrize("policy", ["pandora", "least-failures", "gittins"])
def test_a_predictable_design_has_no_power_and_cannot_be_calibrated(policy):
    result = result_of(protocol(policy, size=148), runs=500, rates=[0.2, 0.7])
    assert (result.power.mean, result.type_i_error.mean) == (0, 0)
    assert result.no_verdict
    assert result.rejection.mean > 0.1
    with pytest.raises(InvalidInputError, match="no verdict"):
        calibrate(protocol(policy, size=148))


@pytest.mark.slow
def test_an_adaptive_designs_power_is_by_re_randomisation_from_fewer_runs():
    design = protocol("gittins", size=148, guardrails=FLOOR)
    result = result_of(design, rates=[0.3, 0.5], per_run=True)
    assert result.power.mean == pytest.approx(0.37, abs=0.035)
    assert result.power.se > result.rejection.se
    assert np.isfinite(result.per_run["verdict.right"]).sum() == result.verdict_runs == 2_000
    exact = simulate(design, [0.3, 0.5], exact=True, seed=1, baseline=False).results[0]
    assert (exact.power, exact.rejection.se) == (result.power, 0)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["thompson", "blocks"])
def test_a_test_that_holds_its_level_is_left_alone(policy):
    design = protocol(policy, size=100)
    keys = {"rates": [0.3, 0.6], "runs": 4_000, "verdict_runs": 300}
    found = calibrate(design, null=[0.3], seed=1, **keys)
    assert (found.alpha, found.is_unchanged, found.holds) == (0.025, True, True)
    as_written = simulate(design, seed=7, baseline=False, **keys).results[0].power
    assert found.power.mean == pytest.approx(as_written.mean, abs=4 * as_written.se)


@pytest.mark.slow
def test_a_rule_under_adaptive_allocation_is_calibrated_against_drift():
    design = protocol(
        "thompson", size=60, guardrails=FLOOR, stopping={"every": 20, "superiority": 0.9}
    )
    found = calibrate(design, runs=1_500, seed=1)
    assert sum("drift 0.25" in name for name in found.errors) == 5
    assert found.superiority > 0.99


def test_exact_calibration_holds_at_the_worst_rate():
    found = calibrate(protocol("gittins", size=40), test="ordinary", exact=True)
    worst = result_of(found.protocol, rates=[0.5, 0.5], exact=True).worst_type_i_error
    assert 0.015 < worst.value <= 0.025


@pytest.mark.slow
def test_unequal_arms_with_unequal_variances_hold_the_level():
    design = protocol(
        "blocks", size=90, settings={"ratio": [1, 2]}, outcome=NORMAL, analysis={"alpha": 0.05}
    )
    result = result_of(design, means=[0, 0], sd=[2, 1], verdict_runs=4_000)
    assert result.rejection.mean == pytest.approx(0.094, abs=0.015)
    assert result.type_i_error.mean == pytest.approx(0.05, abs=0.011)


@pytest.mark.slow
def test_re_randomisation_holds_its_level_when_one_arm_of_several_is_noisier():
    """With its outcomes fixed in every rerun, this design errs in 7.5% of trials."""
    rules = {"every": 33, "against": "control", "futility": 0.8, "futility_margin": 0.1}
    keys = {"outcome": NORMAL, "control": "a", "stopping": rules, "analysis": {"sides": 2}}
    design = protocol("equal", "abc", size=100, settings={"ratio": [1, 2, 2]}, **keys)
    result = result_of(design, means=[0, 0, 0], sd=[1, 2, 1], verdict_runs=4_000)
    assert "re-randomisation" in result.verdict
    assert result.type_i_error.mean == pytest.approx(0.05, abs=0.011)


@pytest.mark.slow
def test_re_randomisation_keeps_most_of_welchs_power_when_the_larger_arm_is_noisier():
    design = protocol("blocks", size=60, settings={"ratio": [1, 3]}, outcome=NORMAL)
    result = result_of(design, means=[0, 2.4], sd=[1, 5])
    assert "re-randomisation" in result.verdict
    assert result.power.mean > 0.76  # Welch's test has 0.85.


@pytest.mark.parametrize("factors", [SITES, THREE])
def test_power_allows_for_a_strong_factor(factors):
    design = protocol("minimisation", size=100, outcome=NORMAL, factors=factors)
    result = result_of(design, means=[0, 0.62], sd=1, factors={"site": {"effects": [0, 2]}})
    assert result.power.mean == pytest.approx(0.86, abs=0.02)  # A t test with an sd of 1 has 0.866.
    assert result.type_i_error.mean == pytest.approx(0.025, abs=0.008)
    assert result.rejection.mean < 0.7


def test_bias_is_measured_against_the_times_that_a_run_reached():
    # The first look nearly always stops it, whatever the outcomes.
    rules = {"looks": [20], "equivalence": 0.5, "equivalence_margin": 0.9}
    result = result_of(protocol("blocks", stopping=rules), rates=[0.3, 0.3], drift=0.4)
    assert result.enrolled.mean < 21
    assert result.bias["a"].mean == pytest.approx(0, abs=0.008)


def test_equal_allocation_keeps_the_designs_looks():
    design = protocol("thompson", stopping={"every": 20, "superiority": 0.99})
    _, equal = simulate(design, [0.2, 0.7], runs=200, seed=1).results
    assert equal.enrolled.mean < 60


DESIGNS = {
    "adjusted": ("blocks", {"factors": SITES}),
    "main effects": ("minimisation", {"factors": THREE, "outcome": NORMAL, "arms": "abc"}),
    "futility": (
        "equal",
        {
            "control": "a",
            "stopping": {
                "every": 25,
                "against": "control",
                "futility": 0.5,
                "futility_margin": 0.2,
            },
        },
    ),
    "rule": (
        "thompson",
        {"arms": "abc", "stopping": {"every": 25, "superiority": 0.9, "inferiority": 0.05}},
    ),
    "rule in strata": (
        "ucb",
        {
            "factors": SITES,
            "guardrails": FLOOR | {"adapt_within": ["site"]},
            "stopping": {"every": 25, "superiority": 0.97},
        },
    ),
    "re-randomisation of measurements": ("ucb", {"outcome": NORMAL, "guardrails": FLOOR}),
    "re-randomisation": ("gittins", {"factors": SITES, "guardrails": {"min_probability": 0.25}}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_a_live_trial_of_the_same_participants_gets_the_verdict_that_was_counted(name, monkeypatch):
    policy, sections = DESIGNS[name]
    if "stopping" in sections:
        sections = sections | {"stopping": sections["stopping"] | {"takes_effect": "at-once"}}
    design = Design(protocol(policy, size=66, **sections))
    plan = design.protocol
    means = [0.3, 0.58, 0.4][: len(plan.arms)]
    scenario = (
        Scenario(rates=means, dropout=0.1)
        if plan.outcome.is_coded
        else Scenario(means=means, sd=0.4)
    )
    runner = Runner(design)
    runs = runner.run(source_for(scenario, plan, plan), 1, 0, 8, trace=True)
    claims = claims_of(runner, runs, method_of(design), 1, 0)
    assert 0 < claims.finds_difference.sum() < 8
    people = runs.trace
    for run in range(8):
        # The live trial draws what the simulated one drew.
        arms = iter(people.arms[:, run])
        monkeypatch.setattr(
            "trialalloc.live.commands.ask_policy.arm_of", lambda _, arms=arms: plan.arms[next(arms)]
        )
        trial = quick_trial(policy, size=66, **sections)
        for number in range(runs.enrolled[run]):
            levels = zip(plan.factors.items(), people.levels[:, number, run], strict=True)
            trial.allocate(str(number), {factor: each[level] for (factor, each), level in levels})
            value = people.values[number, run]
            trial.record_outcome(
                str(number), "missing" if np.isnan(value) else plan.outcome.spell(value)
            )
        with pytest.raises(EnrolmentClosedError):
            trial.allocate("one more", {factor: each[0] for factor, each in plan.factors.items()})
        verdict = analyse(trial, runs=3_000 if name.startswith("re-randomisation") else 10).verdict
        assert verdict.better == [arm for k, arm in enumerate(plan.arms) if claims.better[k, run]]
        if verdict.method == "adjusted":
            assert verdict.p_value == pytest.approx(claims.p_values[run])


@pytest.fixture(scope="module")
def sweep():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        patch.setattr("os.environ", dict(os.environ))  # It sets threads for timing.
        yield runpy.run_path(str(BENCHMARKS / "sweep.py"))


@pytest.mark.slow
@pytest.mark.parametrize("number", [*range(0, 360, 15), 69, 99])
def test_a_slice_of_the_sweep(sweep, number):
    found = sweep["examine"](number, count=1_000, estimated=150)
    assert found.is_hopeless or list(found.faults()) == [], found.case


def test_rare_events_on_unequal_arms_do_not_inflate_the_adjusted_test():
    design = protocol("blocks", size=1_000, settings={"ratio": [1, 4]}, outcome={"better": "lower"})
    (result,) = simulate(design, [0.005, 0.005], runs=20_000, seed=1, baseline=False).results
    assert "adjusted" in result.verdict
    assert 0.002 < result.type_i_error.mean < 0.025


@pytest.mark.slow
def test_a_rule_against_control_is_calibrated_to_one_side():
    rules = {"every": 50, "superiority": 0.99, "against": "control"}
    one, two = (
        calibrate(
            protocol("equal", size=100, control="a", stopping=rules, analysis=plan),
            null=[0.4],
            seed=1,
        )
        for plan in ({"sides": 1}, {"sides": 2})
    )
    assert (two.level, two.superiority) == (0.025, one.superiority)


def test_an_arm_that_never_opened_costs_no_power():
    designs = protocol("equal", "abc", dropped=["c"]), protocol("equal")
    three, two = (
        simulate(design, rates, seed=1, baseline=False).results[0].power
        for design, rates in zip(designs, ([0.3, 0.5, 0.3], [0.3, 0.5]), strict=True)
    )
    assert three.mean == pytest.approx(two.mean, abs=4 * two.se)
