import itertools
import math
import random

import numpy as np
import pytest

import naive
from trialalloc import index
from trialalloc.policy import BRACKET_CACHE_SIZE, fill_brackets, index_bracket, pack_priors


@pytest.mark.parametrize(
    ("discount", "pulls"), [(0.9, math.inf), (0.99, math.inf), (1.0, 21.0), (1.0, 777.0)]
)
@pytest.mark.parametrize("narrowing", [2, 16, 100])  # which chooses the grid
def test_brackets_shared_among_states_hold_each_ones_index(discount, pulls, narrowing):
    luck, prior, cache = random.Random(1), index.Beta(0.5, 2.5), np.zeros(BRACKET_CACHE_SIZE)
    for _ in range(80):
        size = int(25_000 ** luck.random())
        counts = (successes := int(size * luck.betavariate(0.5, 0.5))), size - successes
        state = pack_priors([prior]), 0, *counts, discount, pulls
        lower, upper = index_bracket(*state, 1.0, cache)
        lower, upper = index_bracket(*state, (upper - lower) / narrowing, cache)
        keys = {"discount": discount, "prior": prior, "tolerance": 1e-9}
        truth = (
            index.gittins(*counts, **keys)
            if pulls == math.inf
            else index.whittle(*counts, pulls=int(pulls), **keys)
        )
        assert lower <= truth.upper
        assert truth.lower <= upper


def test_a_filled_cache_answers_each_arm_with_its_own_priors_index():
    priors, cache = [index.Beta(), index.Beta(4, 9), index.Beta()], np.zeros(BRACKET_CACHE_SIZE)
    fill_brackets(priors, 30, 0.9, cache)
    for (arm, prior), counts in itertools.product(enumerate(priors), [(0, 0), (7, 2), (0, 30)]):
        lower, upper = index_bracket(pack_priors(priors), arm, *counts, 0.9, math.inf, 1.0, cache)
        truth = naive.gittins(naive.beta_means(prior.alpha, prior.beta), 0.9, *counts)
        assert truth - 1e-4 <= lower <= truth <= upper <= truth + 1e-4
