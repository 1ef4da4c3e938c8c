import random

import numpy as np
import pytest

import naive
from helpers import advice_after, protocol
from trialalloc import InvalidInputError, index


def worth_of_stopping_set(means, discount, k, depth=260):
    reward = time = np.zeros(depth + 1)
    for level in range(depth - 1, -1, -1):
        s = np.arange(level + 1)
        mean, going = means(s, level - s), (s == level) | (s >= (level - s + 1) * k - 1e-9)
        reward = going * (mean + discount * (mean * reward[1:] + (1 - mean) * reward[:-1]))
        time = going * (1 + discount * (mean * time[1:] + (1 - mean) * time[:-1]))
    return reward[0] / time[0]


@pytest.mark.parametrize(
    ("discount", "truth"), [(0.9, 0.7597469), (0.99, 0.9090909), (0.999, 0.9693466)]
)
def test_the_upper_bound_solves_equation_4(discount, truth):
    assert index.kelly_bounds(discount=discount).upper == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_the_lower_bound_is_the_best_of_the_stopping_sets(seed):
    luck = random.Random(seed)
    alpha, beta = 10 ** luck.uniform(-0.3, 1.2), 10 ** luck.uniform(-0.3, 1.2)
    discount, ks = luck.choice([0.5, 0.9]), [*range(1, 25), *(1 / m for m in range(2, 25))]
    worths = {k: worth_of_stopping_set(naive.beta_means(alpha, beta), discount, k) for k in ks}
    bounds = index.kelly_bounds(discount=discount, prior=index.Beta(alpha, beta))
    assert bounds.lower == pytest.approx(max(worths.values()), abs=1e-9)
    assert worths[bounds.k] == pytest.approx(bounds.lower, abs=1e-9)


@pytest.mark.parametrize(
    "prior", [index.Beta(), index.Beta(2, 3, 0.1, 0.7), index.Discrete([0.2, 0.9], [0.5, 0.5])]
)
@pytest.mark.parametrize("discount", [0, 0.9, 0.999])
def test_the_bounds_hold_the_index(prior, discount):
    for counts in [(0, 0), (9, 1), (2, 30), (10**6, 0)]:
        bounds = index.kelly_bounds(*counts, discount, prior=prior)
        found = index.gittins(*counts, discount, 1e-8, prior=prior)
        assert bounds.lower <= found.upper
        assert found.lower <= bounds.upper


@pytest.mark.parametrize(
    ("successes", "above", "below"), [(2, 0.9, 0.99), (4, 0.99, 0.999), (14, 0.999, 0.9999)]
)
def test_the_policies_part_and_agree_at_the_ends_of_the_bracket(successes, above, below):
    found = index.least_failures_discount([(0, 0), (successes, 1), (0, 3)])
    assert above < found.lower < found.upper < below
    assert 1 - found.lower < 1.001 * (1 - found.upper)
    for discount, chosen in ((found.lower, "b"), (found.upper, "a")):
        design = protocol(settings={"discount": discount})
        assert advice_after(design, "b+ " * successes + "b-")[chosen] == 1


def test_agreement_may_be_everywhere_or_out_of_reach():
    assert vars(index.least_failures_discount([(3, 1), (2, 4), (3, 1)])) == {"lower": 0, "upper": 0}
    assert index.least_failures_discount([(0, 0), (60, 1)]).upper is None


def test_agreement_needs_a_prior_under_which_it_must_come():
    with pytest.raises(InvalidInputError, match="never agree"):
        index.least_failures_discount([(0, 0), (2, 1)], prior=index.Beta(high=0.6))
