import math
import random

import pytest

import naive
from trialalloc import InvalidInputError, index

FINITE_HORIZON = {
    2: [0.555556, 0.700000, 0.375000, 0.450000],
    40: [0.810669, 0.869788, 0.619921, 0.591958],
    80: [0.855822, 0.900191, 0.680292, 0.633473],
}
# n * sqrt(1 - discount) * v(n), from Gittins, Glazebrook and Weber (2011), by way of RARtrials.
NORMAL = {
    0.9: [0.23609, 0.29485, 0.36879, 0.41526, 0.48013, 0.49266],
    0.99: [0.15758, 0.20830, 0.28736, 0.35285, 0.49898, 0.54864],
}


@pytest.mark.parametrize("pulls", FINITE_HORIZON)
def test_reference_finite_horizon_indices_are_matched(pulls):
    states = [(0, 0), (1, 0), (0, 1), (2, 3)]
    found = [index.whittle(s, f, pulls=pulls).value for s, f in states]
    assert found == pytest.approx(FINITE_HORIZON[pulls], abs=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_finite_horizon_bounds_hold_the_truth(seed):
    luck = random.Random(seed)
    alpha, beta = (10 ** luck.uniform(-2, 3) for _ in "ab")
    pulls, discount = luck.choice([1, 2, 17, 400]), luck.choice([0, 0.9, 0.99999, 1, 1])
    tolerance = 10 ** luck.uniform(-10, -2)
    prior = index.Beta(alpha, beta)
    found = index.whittle(pulls=pulls, discount=discount, tolerance=tolerance, prior=prior)
    truth = naive.bernoulli_index(naive.beta_means(alpha, beta), discount, pulls)
    assert found.lower <= truth <= found.upper <= found.lower + tolerance


@pytest.mark.parametrize("discount", NORMAL)
def test_published_normal_indices_are_matched(discount):
    found = [
        n * math.sqrt(1 - discount) * index.normal_gittins(0, n, discount, 5e-4 / n).value
        for n in (1, 2, 5, 10, 50, 100)
    ]
    assert found == pytest.approx(NORMAL[discount], rel=5e-4)


@pytest.mark.parametrize("observations", [0.3, 1, 12])
@pytest.mark.parametrize("discount", [0.2, 0.75])
def test_normal_bounds_hold_the_truth(observations, discount):
    truth = 10 + 3 * naive.normal_bonus(observations, discount)
    for tolerance in (0.1, 1e-4):
        found = index.normal_gittins(10, observations, discount, tolerance, sd=3)
        assert found.lower - 1e-6 <= truth <= found.upper + 1e-6
        assert found.upper - found.lower <= tolerance


@pytest.mark.parametrize("observations", [1, 10**6])
def test_normal_bounds_nest_at_the_highest_discount(observations):
    loose, tight = (
        index.normal_gittins(0, observations, 0.99999, t / observations**0.5) for t in (1e-2, 2e-3)
    )
    assert 0 < loose.lower <= tight.value <= loose.upper


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: index.whittle(pulls=0), "pulls must be from 1"),
        (lambda: index.whittle(pulls=10**6, tolerance=1e-10), "rounding error"),
        (lambda: index.normal_gittins(tolerance=1e-9), "cannot be met"),
        (lambda: index.normal_gittins(sd=0), "sd must be"),
        (lambda: index.normal_gittins(math.nan), "mean must be a finite number"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(InvalidInputError, match=cause):
        call()
