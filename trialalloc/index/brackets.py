"""Brackets on several arms' indices, refined on demand and remembered.

A decision needs only the order of the indices, so most brackets never need a sweep. The cache is
a flat array of zeros to begin with. A new entry may evict an old one, which costs only time.
"""

import math

import numpy as np
from numpy.typing import NDArray

from trialalloc.compiled import kernel, unchecked_kernel
from trialalloc.index.belief import posterior
from trialalloc.index.search import begin, solve
from trialalloc.index.sweep import Problem

Floats = NDArray[np.float64]

_PRIOR, _COUNTS, _LOWER, _UPPER = range(4)
_SLOTS = 2**18
BRACKET_CACHE_SIZE = 4 * _SLOTS


@kernel
def index_bracket(
    priors: Floats,
    arm: int,
    successes: int,
    failures: int,
    discount: float,
    pulls: float,
    tolerance: float,
    cache: Floats,
) -> tuple[float, float]:
    """Bounds at most `tolerance` apart on the index of one of the arms in `pack_priors`.

    `pulls` is how many are left: infinity for the Gittins index. A cache serves one discount.
    """
    problem = int(priors[2 * arm]) + ((int(pulls) << 17) if pulls < math.inf else 0)
    prior, counts = float(problem), float((successes << 26) + failures)
    slot = 4 * ((successes * 509 + failures + (problem * 10_368_889 >> 6)) & (_SLOTS - 1))
    if cache[slot + _PRIOR] == prior and cache[slot + _COUNTS] == counts:
        lower, upper = cache[slot + _LOWER], cache[slot + _UPPER]
        if upper - lower <= tolerance:
            return lower, upper
    lower, upper, swept = _solve(priors, arm, successes, failures, discount, pulls, tolerance)
    if swept or cache[slot + _PRIOR] == 0:  # a cheap bracket never evicts a dear one
        cache[slot + _PRIOR], cache[slot + _COUNTS] = prior, counts
        cache[slot + _LOWER], cache[slot + _UPPER] = lower, upper
    return lower, upper


@unchecked_kernel
def _solve(
    priors: Floats,
    arm: int,
    successes: int,
    failures: int,
    discount: float,
    pulls: float,
    tolerance: float,
) -> tuple[float, float, bool]:
    problem = Problem(posterior(priors, arm, successes, failures), discount, pulls)
    search = begin(problem)
    swept = search.upper - search.lower > tolerance
    if swept:
        search = solve(problem, tolerance)
    return search.lower, search.upper, swept
