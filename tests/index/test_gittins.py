import csv
import math
import random

import pytest

import naive
from trialalloc import InvalidInputError, index

# Weber's table at discount 0.9, in ten-thousandths: alpha 1 to 8 across, beta 1 to 8 down.
WEBER = """
7029 8001 8452 8723 8905 9039 9141 9221
5001 6346 7072 7539 7869 8115 8307 8461
3796 5163 6010 6579 6996 7318 7573 7782
3021 4342 5184 5809 6276 6642 6940 7187
2488 3720 4561 5179 5676 6071 6395 6666
2103 3245 4058 4677 5168 5581 5923 6212
1815 2871 3647 4257 4748 5156 5510 5811
1591 2569 3308 3900 4387 4795 5144 5454
"""


def test_webers_table_is_matched_to_four_decimals():
    published = [[int(cell) for cell in row.split()] for row in WEBER.strip().splitlines()]
    computed = [
        [round(1e4 * index.gittins(s, f, discount=0.9, tolerance=1e-8).value) for s in range(8)]
        for f in range(8)
    ]
    assert computed == published


def test_reference_indices_lie_within_the_bounds(shared):
    rows = list(csv.DictReader((shared / "reference/bernoulli_gittins.csv").read_text().split()))
    assert len(rows) == 146
    for row in rows:
        discount, alpha, beta, truth = map(float, row.values())
        found = index.gittins(discount=discount, prior=index.Beta(alpha, beta))
        assert found.value == pytest.approx(truth, abs=1e-6), row
        assert found.lower - 1e-8 <= truth <= found.upper + 1e-8, row


@pytest.mark.parametrize(
    ("discount", "truth"), [(0.99, 0.86985999), (0.999, 0.95375649), (0.99999, 0.99532386)]
)
def test_an_untried_arm_at_discounts_near_one(discount, truth):
    assert index.gittins(discount=discount).value == pytest.approx(truth, abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_bounds_hold_the_truth_for_extreme_priors_and_lopsided_counts(seed):
    luck = random.Random(seed)
    alpha, beta = (10 ** luck.uniform(-3, 3) for _ in "ab")
    successes, failures = (int(10 ** luck.uniform(-2, 6)) for _ in "sf")
    discount, tolerance = luck.choice([0, 0.01, 0.5, 0.8, 0.93]), 10 ** luck.uniform(-10, -1)
    found = index.gittins(
        successes, failures, discount=discount, prior=index.Beta(alpha, beta), tolerance=tolerance
    )
    truth = naive.gittins(naive.beta_means(alpha, beta), discount, successes, failures)
    assert found.lower <= truth <= found.upper
    assert found.lower <= found.value <= found.upper <= found.lower + tolerance


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"discount": 1}, "discount must be from 0 to 0.99999"),
        ({"discount": math.nan}, "discount must be a finite number"),
        ({"discount": "0.9"}, "discount must be a finite number"),
        ({"successes": -1}, "successes must be from 0"),
        ({"failures": 1.5}, "failures must be a whole number"),
        ({"failures": 10**400}, "failures must be from 0 to 10,000,000"),
        ({"tolerance": 0}, "cannot be met: the finest is 1e-10"),
        ({"prior": (1, 1)}, "must be a Beta"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        index.gittins(**{"discount": 0.9} | arguments)
