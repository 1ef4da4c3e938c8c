import itertools

import numpy as np
import pytest
from scipy import stats

from analysed import ECMO, KEYS, URN, WHY
from helpers import enrol, protocol, quick_trial
from trialalloc import analyse, simulate
from trialalloc.analysis.from_ledger import from_history
from trialalloc.simulation import rerandomisation


@pytest.mark.parametrize(
    ("statistic", "test", "p_value"),
    [
        ("successes", "re-randomisation", 2 / 39),
        ("successes", "re-randomisation-conditional", 66 / 107),
        ("successes", "exact-conditional", 86021 / 312401),
        ("successes", "fisher", 1 / 12),
        ("difference", "re-randomisation", 1 / 26),
    ],
)
def test_the_michigan_ecmo_trial_gives_the_enumerated_values(statistic, test, p_value):
    found = analyse(ECMO, protocol(URN, size=12, analysis={"statistic": statistic}), **KEYS)
    assert found.tests[test].p_value == pytest.approx(p_value, abs=1e-12)
    assert found.estimates["posterior"].better["b"] == pytest.approx(90 / 91, abs=1e-7)
    assert (found.headline, found.tests["fisher"].valid) == ("re-randomisation", False)


def urn_paths(size):
    """Every sequence of arms and outcomes, with the chance of the arms given the outcomes."""
    for arms, goods in itertools.product(itertools.product((0, 1), repeat=size), repeat=2):
        balls, chance = [1, 1], 1.0
        for arm, good in zip(arms, goods, strict=True):
            chance *= balls[arm] / sum(balls)
            balls[arm if good else 1 - arm] += 1
        means = [
            np.mean([g for a, g in zip(arms, goods, strict=True) if a == k] or [np.nan])
            for k in (0, 1)
        ]
        yield arms, goods, chance, means[1] - means[0]


@pytest.mark.parametrize("sides", [1, 2])
def test_every_test_matches_a_count_over_all_paths(sides):
    arms, goods, paths = (0, 1, 1, 0, 1, 1), (0, 1, 1, 1, 0, 1), list(urn_paths(6))

    def p_value(weigh):
        tails = [
            sum(weigh(a, g) * c for a, g, c, d in paths if sign * (d - 0.25) >= -1e-9)
            for sign in (1, -1)
        ]
        return min(sides * min(tails[:sides]) / sum(weigh(a, g) * c for a, g, c, _ in paths), 1)

    design = protocol(URN, size=6, analysis={"statistic": "difference", "sides": sides})
    found = analyse({"arm": ["ab"[arm] for arm in arms], "good": goods}, design, **KEYS).tests
    assert found["re-randomisation"].p_value == pytest.approx(p_value(lambda a, g: g == goods))
    assert found["exact-given-total"].p_value == pytest.approx(p_value(lambda a, g: sum(g) == 4))
    assert found["exact-conditional"].p_value == pytest.approx(
        p_value(lambda a, g: sum(a) == sum(g) == 4)
    )
    if sides == 1:
        tails = (
            p_value(lambda a, g, p=p: p ** sum(g) * (1 - p) ** (6 - sum(g)))
            for p in np.arange(1, 50) / 50
        )
        assert found["exact-unconditional"].p_value == pytest.approx(max(tails), abs=1e-3)


def test_sampled_reruns_agree_with_enumerated_ones():
    trial = quick_trial("thompson", "abc", guardrails={"update_every": 2})
    enrol(trial, "success", None, "failure", "success")
    trial.correct_outcome("P1", "failure", **WHY)
    trial.enter("P5", "c", **WHY)
    enrol(trial, "success", "failure", "success")
    dataset = from_history(trial.history(), False)
    exact = dataset.stages, dataset.sample
    every, some = rerandomisation.enumerated(*exact), rerandomisation.rerun(*exact, 1, 0, 20_000)
    assert every.chances.sum() == pytest.approx(1)
    for threshold in (-1, 0, 1):
        chance = every.chances @ (every.extremes[0] > threshold + 1e-6)
        assert np.mean(some.extremes[0] > threshold + 1e-6) == pytest.approx(chance, abs=0.02)


NULLS = [[rate, rate] for rate in (0.1, 0.3, 0.5, 0.7, 0.9)]
AT_5 = {"alpha": 0.05}
RANDOMISED = [("gittins", 0.1), ("thompson", 0), (URN, 0)]


@pytest.mark.parametrize("test", ["exact-conditional", "exact-given-total", "exact-unconditional"])
@pytest.mark.parametrize(("policy", "floor"), [("gittins", 0), *RANDOMISED])
def test_an_exact_test_holds_its_level_at_every_rate(policy, floor, test):
    design = protocol(policy, size=40, guardrails={"min_probability": floor}, analysis=AT_5)
    (result,) = simulate(design, (0.2, 0.8), test=test, exact=True, baseline=False).results
    assert 0.005 < result.worst_type_i_error.value <= 0.05 + 1e-12
    (simulated,) = simulate(
        design, (0.2, 0.8), test=test, runs=4_000, seed=1, baseline=False
    ).results
    assert simulated.rejection.mean == pytest.approx(result.rejection.mean, abs=0.03)


@pytest.mark.parametrize(("policy", "floor"), RANDOMISED)
def test_re_randomisation_holds_its_level_even_under_drift_and_delay(policy, floor):
    design = protocol(policy, size=40, guardrails={"min_probability": floor}, analysis=AT_5)
    keys = {"test": "re-randomisation", "runs": 400, "seed": 1, "baseline": False, "workers": 1}
    steady = simulate(design, NULLS, **keys).results
    (drifting,) = simulate(design, (0.1, 0.1), drift=0.8, delay=3, **keys | {"runs": 1_000}).results
    assert 0.02 < np.mean([result.rejection.mean for result in steady]) < 0.065
    assert 0.015 < drifting.rejection.mean < 0.07


def test_with_no_ties_re_randomisation_has_just_its_level():
    design = protocol(
        "ucb",
        size=30,
        guardrails={"min_probability": 0.2},
        outcome={"type": "normal", "better": "lower"},
    )
    keys = {"test": "re-randomisation", "runs": 3_000, "seed": 1, "baseline": False}
    (result,) = simulate(design, means=(0, 0), sd=1, drift=3, delay=2, delay_sd=2, **keys).results
    assert result.rejection.mean == pytest.approx(0.025, abs=0.009)


def test_re_randomisation_holds_its_level_when_looks_can_stop_the_trial():
    stopping = {"every": 10, "superiority": 0.9, "takes_effect": "at-once"}
    keys = {"test": "re-randomisation", "runs": 1_000, "seed": 1, "baseline": False}
    (result,) = simulate(protocol("equal", size=40, stopping=stopping), (0.3, 0.3), **keys).results
    assert result.selected["b"].mean > 0.12
    assert result.rejection.mean < 0.07


@pytest.mark.parametrize(("floor", "headline"), [(0, None), (0.1, "re-randomisation")])
def test_the_headline_follows_from_the_design(floor, headline):
    enrol(
        trial := quick_trial(size=30, guardrails={"min_probability": floor}),
        *["success", "failure", "failure"] * 10,
    )
    found = analyse(trial)
    assert found.headline == headline
    assert ("probability of 0" in found.left_out.get("weighted", "")) == (floor == 0)


def test_a_method_whose_conditions_fail_is_left_out_with_the_reason():
    enrol(trial := quick_trial("thompson", "abc"), *["success", "failure"] * 4)
    assert "more than two arms" in analyse(trial).left_out["exact-conditional"]
    before = trial.status().receipt
    trial.amend(trial.protocol.replace(dropped=["c"]), outcome_driven=True, **WHY)
    found = analyse(trial)
    assert (found.headline, "driven by outcomes" in found.left_out["re-randomisation"]) == (
        None,
        True,
    )
    assert not any(test.valid for test in found.tests.values())
    assert analyse(trial, as_of=before).headline == "re-randomisation"


def test_a_measured_outcome_is_also_rerun_with_each_arms_own_spread():
    had = np.array([0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0])
    values = np.array([0.7, 7.9, 0.2, -0.6, 1.6, -0.1, 0.1, 0.0, 2.5, -1.7, 0.8])
    squares = np.array([values[had == arm].var() * (had == arm).sum() for arm in (0, 1)])
    sds = np.sqrt((squares + squares.sum() / 9) / [8, 3])
    centred, likeliest = (np.average(values, weights=sds[had] ** -power) for power in (1, 2))
    residuals = values - (centred + 2 * likeliest) / 3

    def tail(arms, measured):
        own, other = measured[arms == 1], measured[arms == 0]
        return stats.ttest_ind(own, other, equal_var=False, alternative="greater").pvalue

    every = [np.isin(range(11), own) * 1 for own in itertools.combinations(range(11), 3)]
    seen = tail(had, values) + 1e-12
    fixed = np.mean([tail(arms, values) <= seen for arms in every])
    rescaled = np.mean([tail(arms, residuals * sds[arms] / sds[had]) <= seen for arms in every])
    assert rescaled > 2 * fixed
    design = protocol("equal", size=11, outcome={"type": "normal", "better": "higher"})
    found = analyse({"arm": ["ab"[k] for k in had], "y": values}, design, arm="arm", outcome="y")
    assert found.tests["re-randomisation-conditional"].p_value == pytest.approx(rescaled)
