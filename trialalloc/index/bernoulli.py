"""The Gittins and finite-horizon indices of an arm with successes and failures."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from trialalloc.index import checks
from trialalloc.index.belief import belief_of
from trialalloc.index.priors import UNIFORM, Prior
from trialalloc.index.search import advance, begin
from trialalloc.index.sweep import Problem

Progress = Callable[[float], None]  # told the share of the work done, from 0 to 1


@dataclass(frozen=True)
class Index:
    """The true index lies from `lower` to `upper`; `value` is the best estimate."""

    value: float
    lower: float
    upper: float


def gittins(
    successes: int = 0,
    failures: int = 0,
    *,
    discount: float,
    prior: Prior = UNIFORM,
    tolerance: float = 1e-6,
    progress: Progress | None = None,
) -> Index:
    """The Gittins index of an arm that has had these outcomes since `prior`.

    It is the success rate of a known treatment that would be exactly as attractive as this arm,
    when each later participant counts `discount` times the one before (Gittins, 1979).
    The bounds are at most `tolerance` apart.
    """
    belief = belief_of(
        prior, checks.count(successes, "successes"), checks.count(failures, "failures")
    )
    return _solve(Problem(belief, checks.discount(discount), math.inf), tolerance, progress)


def _solve(problem: Problem, tolerance: float, progress: Progress | None) -> Index:
    # Returning to Python after each sweep is what lets Ctrl-C through.
    tolerance = checks.tolerance(tolerance)
    search = begin(problem)
    while search.upper - search.lower > tolerance:
        search = advance(problem, tolerance, search)
    return Index(search.value, search.lower, search.upper)
