import math

import numpy as np
import pytest
from scipy import stats

import naive
from trialalloc import InvalidInputError, index


@pytest.mark.parametrize("cost", [0, 1e-9, 0.02, 0.5])
def test_a_uniform_prize_has_the_closed_form(cost):
    assert index.reservation_value(stats.uniform(), cost) == pytest.approx(1 - math.sqrt(2 * cost))


@pytest.mark.parametrize(
    ("prior", "truth"), [((1, 1), 0.7650000), ((3, 7), 0.3523227), ((6, 4), 0.6519760)]
)
def test_reference_values_for_a_cohort_are_matched(prior, truth):
    prize = index.cohort_prize(10, index.Beta(*prior))
    assert index.reservation_value(prize, 0.02) == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_unbounded_prizes_at_any_scale_solve_their_equations(scale):
    exponential = index.reservation_value(stats.expon(scale=scale), 0.01 * scale)
    assert exponential == pytest.approx(scale * math.log(100))
    assert index.reservation_value(stats.pareto(2, scale=scale), 0.1 * scale) == pytest.approx(
        10 * scale
    )
    z = index.reservation_value(stats.norm(5 * scale, scale), 0.1 * scale, 0.9) / scale
    gain = stats.norm.pdf(z - 5) - (z - 5) * stats.norm.sf(z - 5)
    assert 0.9 * (z + gain) - 0.1 == pytest.approx(z)


@pytest.mark.parametrize("seed", range(30))
def test_the_search_is_worth_as_much_as_the_best_of_all_searches(seed):
    luck = np.random.default_rng(seed)
    prizes = [
        (luck.integers(-4, 9, 3), luck.dirichlet([1] * 3)) for _ in range(luck.integers(1, 5))
    ]
    costs, discount = luck.choice([0, 0.2, 1, 9], len(prizes)), luck.choice([0, 0.8, 1, 1])
    in_hand = [None, -2.0, 3.0][seed % 3]
    boxes = [
        index.Box(index.Prize(*prize), cost) for prize, cost in zip(prizes, costs, strict=True)
    ]
    listed = [list(zip(*prize, strict=True)) for prize in prizes]
    truth = naive.best_search(listed, costs, in_hand or -math.inf, discount)
    assert index.pandora(boxes, discount, in_hand).value == pytest.approx(truth, abs=1e-10)


@pytest.mark.parametrize("prize", [stats.pareto(1.1), stats.t(1.5)])
def test_one_box_with_a_long_tail_is_worth_its_mean_less_its_cost(prize):
    assert index.pandora([(prize, 0.1)]).value == pytest.approx(prize.mean() - 0.1, abs=1e-6)


@pytest.mark.parametrize("discount", [0.9, 1])
def test_distributions_are_worth_what_fine_lists_of_their_values_are(discount):
    continuous = [stats.norm(0.5, 1), stats.uniform(-1, 3), stats.gamma(2, scale=0.4)]
    quantiles = (np.arange(200_000) + 0.5) / 200_000
    listed = [index.Prize(each.ppf(quantiles), [5e-6] * 200_000) for each in continuous]
    counts = np.arange(40)
    continuous += [stats.poisson(0.7), stats.rv_discrete(values=([0.5, 2.5], [0.8, 0.2]))(loc=-1)]
    listed += [
        index.Prize(counts, stats.poisson.pmf(counts, 0.7)),
        index.Prize([-0.5, 1.5], [0.8, 0.2]),
    ]
    found, truth = (index.pandora([(p, 0.1) for p in ps], discount) for ps in (continuous, listed))
    assert found.order == truth.order
    assert found.value == pytest.approx(truth.value, abs=2e-5)


@pytest.mark.parametrize(
    ("prize", "cost", "cause"),
    [
        (stats.cauchy(), 1, "finite mean"),
        (stats.norm(0, -1), 1, "finite mean"),
        (stats.pareto(1.01), 50, "cannot be integrated"),
        (stats.vonmises(1), 0.1, "circular"),
        (stats.poisson(3), 0, "no reservation value"),
        (stats.norm(), 0, "no reservation value"),
        (stats.norm(), -1, "cost must be at least 0"),
        ([1, 2], 1, "must be a Prize"),
    ],
)
def test_a_bad_box_is_refused_with_its_cause(prize, cost, cause):
    with pytest.raises(InvalidInputError, match=cause):
        index.reservation_value(prize, cost)
