"""Slow, plain solvers that share no code with the product."""

import functools
import itertools
import math

import numpy as np
from scipy import optimize


def beta_means(alpha=1.0, beta=1.0):
    return lambda successes, failures: (alpha + successes) / (alpha + beta + successes + failures)


def bernoulli_index(means, discount, depth, successes=0, failures=0):
    """By calibration over the whole triangle, for an arm that can be pulled `depth` more times."""
    rows = [
        means(successes + np.arange(level + 1), failures + level - np.arange(level + 1))
        for level in range(depth)
    ]

    def advantage(charge):
        value = np.zeros(depth + 1)
        for mean in reversed(rows):
            pulling = mean - charge + discount * (mean * value[1:] + (1 - mean) * value[:-1])
            value = np.maximum(pulling, 0)
        return pulling[0]

    return optimize.brentq(advantage, 0, 1, xtol=1e-14)


def gittins(means, discount, successes=0, failures=0):
    """Deep enough that the horizon is worth under 1e-12."""
    depth = 1 if discount == 0 else math.ceil(math.log(1e-12 * (1 - discount), discount))
    return bernoulli_index(means, discount, depth, successes, failures)


def best_search(boxes, costs, in_hand=-math.inf, discount=1.0):
    """The value of the best way to open `boxes`, each a list of (prize, probability)."""

    @functools.cache
    def value(closed, best):
        openings = (
            -costs[k] + discount * sum(p * value(closed - {k}, max(best, x)) for x, p in boxes[k])
            for k in closed
        )
        return max(itertools.chain([best], openings))

    return value(frozenset(range(len(boxes))), in_hand)
