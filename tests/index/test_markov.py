import itertools
import math

import numpy as np
import pytest

import naive
from trialalloc import InvalidInputError, index


def random_chain(luck, states):
    """Often sparse, with absorbing states and tied rewards."""
    transitions = luck.random((states, states)) * (luck.random((states, states)) < 0.6)
    transitions += np.diag(transitions.sum(axis=1) == 0)
    return transitions / transitions.sum(axis=1, keepdims=True), luck.integers(-3, 4, states) / 2


@pytest.mark.parametrize("seed", range(20))
def test_indices_and_stopping_sets_match_a_search_of_every_set(seed):
    luck = np.random.default_rng(seed)
    chain, discount = random_chain(luck, luck.integers(1, 8)), luck.choice([0, 0.5, 0.95, 0.99999])
    indices = index.markov_gittins(*chain, discount)
    for state, found in enumerate(indices):
        assert found == pytest.approx(naive.markov_index(*chain, discount, state), abs=1e-9)
        going = set(range(len(indices))) - {state, *index.stopping_set(indices, state)}
        assert naive.stopped_ratio(*chain, discount, [state, *going]) == pytest.approx(
            found, abs=1e-9
        )


def test_a_bernoulli_arm_written_as_a_chain_of_several_blocks_has_its_indices():
    states = [(s, level - s) for level in range(31) for s in range(level + 1)]
    transitions, rewards = np.zeros((len(states), len(states))), np.zeros(len(states))
    for k, (s, f) in enumerate(states):
        if s + f == 30:
            transitions[k, k] = 1
        else:
            rewards[k] = mean = (s + 1) / (s + f + 2)
            transitions[k, [states.index((s + 1, f)), states.index((s, f + 1))]] = mean, 1 - mean
    indices = index.markov_gittins(transitions, rewards, 0.9)
    for (s, f), found in zip(states[:465], indices, strict=False):
        truth = index.whittle(s, f, pulls=30 - s - f, discount=0.9, tolerance=1e-10)
        assert found == pytest.approx(truth.value, abs=1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_the_index_policy_is_worth_as_much_as_the_full_dynamic_programme(seed):
    luck = np.random.default_rng(seed)
    chains = [random_chain(luck, luck.integers(1, 5)) for _ in range(luck.integers(1, 4))]
    discount = luck.choice([0.3, 0.9])
    for starts, truth in np.ndenumerate(naive.best_play(chains, discount)):
        family = [index.Chain(*chain, start) for chain, start in zip(chains, starts, strict=True)]
        assert index.index_policy_value(family, discount) == pytest.approx(truth, abs=1e-10)


def test_the_prevailing_charge_is_the_lowest_index_so_far():
    assert index.prevailing_charges([10, 12, 9, 5], [0, 1, 2, 0, 3]).tolist() == [10, 10, 9, 9, 5]


@pytest.mark.parametrize("seed", range(8))
def test_the_schedule_is_the_best_of_every_order(seed):
    luck = np.random.default_rng(seed)
    rewards, times, discount = luck.random(6), luck.integers(1, 9, 6), luck.choice([0.5, 0.97])
    orders = map(list, itertools.permutations(range(6)))
    value, order = max((rewards[o] @ discount ** np.cumsum(times[o]), o) for o in orders)
    found = index.schedule_jobs(rewards, times, discount)
    assert (found.order, found.value) == (order, pytest.approx(value))


def test_a_jobs_index_is_that_of_its_chain():
    steps, rewards = np.eye(4)[[1, 2, 3, 3]], [0, 0, 0.9 * 5, 0]  # paid as the third step ends
    expected = index.markov_gittins(steps, rewards, 0.9)[0]
    assert index.schedule_jobs([5], [3], 0.9).indices == [pytest.approx(expected)]
    assert index.schedule_jobs([5, 4], [3, 2], 1).order == [1, 0]
    assert index.schedule_jobs([1, 100], [8000, 8000], 0.9).order == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[1, 0], [0.5, 0.4]], [1, 2], 0.9), "from state 1 must sum to 1, not 0.9"),
        (([[1.5, -0.5], [0, 1]], [1, 2], 0.9), "from state 0 cannot be negative"),
        (([[1, 0], [math.nan, 1]], [1, 2], 0.9), "NaN"),
        (([[1, 0], [1]], [1, 2], 0.9), "rows of one length"),
        (([[1]], [1, 2], 0.9), "must be 2 by 2, not 1 by 1"),
        (([[1]], [1], 1), "discount must be from 0 to 0.99999"),
        (([[1]], [0] * 10_001, 0.9), "at most 10,000 states"),
    ],
)
def test_a_bad_chain_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        index.markov_gittins(*arguments)
