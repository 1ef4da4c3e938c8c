import random

import numpy as np
import pytest
from scipy import special, stats

import naive
from helpers import advice_after, enrol, protocol, quick_trial
from trialalloc import InvalidInputError, index
from trialalloc.policy import BRACKET_CACHE_SIZE, index_bracket, pack_priors

ROBUST = {"mixture": [{"weight": 0.8, "alpha": 12, "beta": 28}, {"weight": 0.2}]}
CASES = [
    (
        index.Mixture([index.Beta(12, 28), index.Beta()], [0.8, 0.2]),
        ROBUST,
        [0.4570869, 0.6039150, 0.3285597],
    ),
    (index.Beta(high=0.6), {"high": 0.6}, [0.3895106, 0.4924274, 0.3676772]),
    (
        index.Discrete([0.2, 0.6], [0.5, 0.5]),
        {"rates": [0.2, 0.6], "weights": [0.5, 0.5]},
        [0.5113405, 0.5917368, 0.4273530],
    ),
]


@pytest.mark.parametrize(("prior", "keys", "truth"), CASES)
def test_reference_indices_are_matched_singly_in_tables_and_in_trials(prior, keys, truth):
    table = index.gittins_table(4, 0.9, 1e-8, prior=prior)
    for (s, f), expected in zip([(0, 0), (3, 1), (1, 3)], truth, strict=True):
        assert index.gittins(s, f, 0.9, 1e-8, prior=prior).value == pytest.approx(
            expected, abs=6e-8
        )
        assert table.values[s, f] == pytest.approx(expected, abs=6e-8)
    trial = quick_trial(settings={"discount": 0.9}, prior={"arms": {"a": keys}})
    assert enrol(trial, None) == ["b"]
    assert trial.explain("P1").scores["a"] == pytest.approx(truth[0], abs=1e-6)
    assert trial.verify().complete


def random_prior(luck):
    """A mixture of truncated Betas and points, and the same as a quadrature rule."""
    nodes, widths = special.roots_legendre(150)
    parts, rates, logs = [], [], []
    weights = np.array([10 ** luck.uniform(-4, 0) for _ in range(luck.randint(1, 3))])
    for weight in (weights := weights / weights.sum()):
        if luck.random() < 0.4:
            points = [luck.choice([luck.random(), 1e-3, 0.999]) for _ in range(2)]
            parts.append(index.Discrete(points, [0.1, 0.9]))
            log = np.log([0.1, 0.9])
        else:
            low = luck.choice([0, luck.uniform(0, 0.8)])
            high = luck.choice([1, luck.uniform(low + 0.01, 1)])
            parts.append(index.Beta(luck.randint(1, 40), luck.randint(1, 40), low, high))
            points = low + (high - low) * (nodes + 1) / 2
            log = np.log(widths) + stats.beta.logpdf(points, parts[-1].alpha, parts[-1].beta)
        rates.extend(points)
        logs.extend(np.log(weight) + special.log_softmax(log))
    return index.Mixture(parts, weights), naive.weighted_means(np.array(rates), np.array(logs))


@pytest.mark.parametrize("seed", range(40))
def test_bounds_hold_the_truth_for_any_prior(seed):
    luck = random.Random(seed)
    prior, means = random_prior(luck)
    successes, failures = (luck.choice([0, 1, 5, 100]) for _ in "sf")
    discount, tolerance = luck.choice([0.3, 0.6, 0.75]), 10 ** luck.uniform(-9.9, -2)
    found = index.gittins(successes, failures, discount, tolerance, prior=prior)
    assert found.lower <= naive.gittins(means, discount, successes, failures) <= found.upper
    assert found.upper - found.lower <= tolerance


@pytest.mark.parametrize(("successes", "failures"), [(0, 0), (40, 60), (10**6, 10**6), (3, 10**6)])
def test_a_beta_written_as_a_mixture_has_the_same_index_far_ahead(successes, failures):
    disguised = index.Mixture([index.Beta(2, 1), index.Beta(1, 2)], [0.5, 0.5])
    plain, mixed = (
        index.gittins(successes, failures, 0.999, 1e-8, prior=prior)
        for prior in (index.Beta(), disguised)
    )
    assert max(plain.lower, mixed.lower) <= min(plain.upper, mixed.upper)


def test_data_far_beyond_a_truncated_prior_pin_the_index_at_its_edge():
    found = index.gittins(10**6, 0, 0.99, 2e-9, prior=index.Beta(high=0.6))
    assert found.value == pytest.approx(0.6 * (10**6 + 1) / (10**6 + 2), abs=1e-9)


def test_bounds_allow_for_the_digits_that_an_awkward_prior_loses():
    narrow = index.gittins(discount=0, prior=index.Beta(1e-6, 1e-6, 0.3, 0.301), tolerance=1e-5)
    mean = np.log(0.7 / 0.699) / np.log(0.301 * 0.7 / (0.3 * 0.699))  # of 1 / (x (1 - x))
    assert narrow.lower <= mean <= narrow.upper
    prior = index.Discrete([0.3, 0.7], [0.5, 0.5])
    fresh, balanced = (index.gittins(n, n, 0.9, 2e-8, prior=prior) for n in (0, 9_999_999))
    assert balanced.lower <= fresh.value <= balanced.upper
    with pytest.raises(InvalidInputError, match="cannot be met"):
        index.gittins(9_999_999, 9_999_999, 0.9, 1e-10, prior=prior)


def test_pandora_screens_with_a_general_prior():
    prior = {"arms": {"a": {"rates": [0.2, 0.9], "weights": [0.5, 0.5]}, "b": {"high": 0.5}}}
    design = protocol("pandora", settings={"cohort": 3, "cost": 0.01}, prior=prior)
    assert [advice_after(design, h)["a"] for h in ("", "a+ a+ a+", "a- a- a-")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"low": 0.6, "high": 0.2}, "high must be at least"),
        ({"rates": [0.2, 1.0], "weights": [0.5, 0.5]}, "below 1"),
        ({"rates": [0.2, 0.3], "weights": [0.5, 0.6]}, "sum to 1, not 1.1"),
        ({"rates": [0.2, 0.3], "weights": [1]}, "Expected 2 weights"),
        ({"rates": [0.2]}, "weights must be a list"),
        ({"alpha": 2, **ROBUST}, "not several"),
        ({"mixture": [{"wieght": 1}]}, 'Did you mean "weight"'),
    ],
)
def test_a_bad_prior_is_refused_with_its_cause(keys, cause):
    with pytest.raises(InvalidInputError, match=cause):
        protocol(prior=keys)


@pytest.mark.parametrize("seed", range(12))
def test_the_bracket_that_needs_no_sweep_holds_any_priors_index(seed):
    prior, means = random_prior(luck := random.Random(seed))
    counts, cache = (luck.randrange(200), luck.randrange(200)), np.zeros(BRACKET_CACHE_SIZE)
    lower, upper = index_bracket(pack_priors([prior]), 0, *counts, 0.7, np.inf, 1.0, cache)
    assert lower - 1e-9 <= naive.gittins(means, 0.7, *counts) <= upper + 1e-9
