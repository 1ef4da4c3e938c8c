"""The Gittins and finite-horizon indices of an arm with successes and failures."""

import math
from dataclasses import dataclass

from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.index.belief import belief_of
from trialalloc.index.priors import UNIFORM, Prior
from trialalloc.index.search import advance, begin, rounding
from trialalloc.index.sweep import Problem, annuity
from trialalloc.index.waiting import Progress, interruptibly, unreported

MAX_PULLS = 1_000_000


@dataclass(frozen=True)
class Index:
    """The true index lies from `lower` to `upper`; `value` is the best estimate."""

    value: float
    lower: float
    upper: float


def gittins(
    successes: int = 0,
    failures: int = 0,
    discount: float = 0.99,
    tolerance: float = 1e-6,
    *,
    prior: Prior = UNIFORM,
    progress: Progress = unreported,
) -> Index:
    """The Gittins index of an arm that has had these outcomes since `prior`.

    It is the success rate of a known treatment that would be exactly as attractive as this arm,
    when each later participant counts `discount` times the one before. The bounds are at most
    `tolerance` apart.
    """
    problem = Problem(belief_of(prior, successes, failures), checks.discount(discount), math.inf)
    return _solve(problem, tolerance, progress)


def whittle(
    successes: int = 0,
    failures: int = 0,
    *,
    pulls: int,
    discount: float = 1.0,
    tolerance: float = 1e-6,
    prior: Prior = UNIFORM,
    progress: Progress = unreported,
) -> Index:
    """As `gittins`, for an arm that can be given at most `pulls` more times, this one included."""
    problem = Problem(
        belief_of(prior, successes, failures),
        checks.discount(discount, or_one=True),
        float(checks.count(pulls, "pulls", 1, MAX_PULLS)),
    )
    return _solve(problem, tolerance, progress)


def _solve(problem: Problem, tolerance: float, progress: Progress) -> Index:
    tolerance = checks.tolerance(tolerance)
    if tolerance < (finest := 4 * rounding(problem.discount, problem.pulls)):
        raise InvalidInputError(
            f"A tolerance of {tolerance:g} cannot be met: over so many pulls, rounding error "
            f"alone needs {1.05 * finest:.1e}."
        )
    likely_depth = min(
        annuity(problem.discount, problem.pulls) * -math.log(tolerance / 2), problem.pulls
    )
    search = begin(problem)
    while search.upper - search.lower > tolerance:
        progress(min(search.depth / likely_depth, 1) * (0.8 if search.settled else 0.4))
        search = interruptibly(search.depth, advance, problem, tolerance, search)
    return Index(search.value, search.lower, search.upper)
