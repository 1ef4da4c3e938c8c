"""Ordering arms by their indices, computed only as closely as the order needs."""

import math

from trialalloc.compiled import helper_kernel, kernel
from trialalloc.index.brackets import index_bracket
from trialalloc.policy.sharing import favour_highest
from trialalloc.policy.view import Advice, View

TIE = 1e-9  # indices closer than this are equal
FINEST = 1e-10
SCORE_TOLERANCE = 1e-6


@kernel
def bracket_order(lower: float, upper: float, other_lower: float, other_upper: float) -> float:
    """1, 0 or -1, as one index is above, tied with or below another. If the brackets cannot tell,
    a tolerance, between 0 and 1, to which the wider one should be narrowed."""
    widest = max(upper - lower, other_upper - other_lower)
    margin = TIE if widest <= FINEST else 2 * TIE
    if lower - other_upper > margin or other_lower - upper > margin:
        return math.copysign(1, lower - other_lower)
    if widest <= FINEST:
        return 0.0
    return widest / 4 if widest > 160 * TIE else FINEST


@kernel
def favour_highest_index(view: View, advice: Advice, discount: float, pulls: float) -> int:
    """Share the probability among the arms with the highest index, and score them all.

    The constants must begin with `pack_priors`, and the scratch must be a bracket cache.
    """
    # Until the order is settled, the two arrays hold each arm's bracket.
    arms, lower, upper = view.arms, advice.scores, advice.probabilities
    target, tolerance = -1, SCORE_TOLERANCE if view.explain else 1.0
    while True:
        leader, best = 0, -math.inf
        for k in range(len(arms)):
            if target < 0 or k == target:
                successes, failures = arms[k].successes, arms[k].failures
                lower[k], upper[k] = index_bracket(
                    view.constants, k, successes, failures, discount, pulls, tolerance, view.scratch
                )
            ahead = arms[k].available & (lower[k] > best)
            leader, best = k if ahead else leader, lower[k] if ahead else best
        target, overlaps = -1, 0
        for k in range(len(arms)):
            overlaps += arms[k].available & (best - upper[k] <= 2 * TIE)
        if overlaps > 1:
            target, tolerance = _in_doubt(view, advice, leader)
        if target < 0:
            break
    highest = upper[leader]
    for k in range(len(arms)):
        leads = k == leader
        if overlaps > 1:
            leads = _alike(view, k, leader) or bracket_order(lower[k], upper[k], best, highest) == 0
        advice.scores[k], advice.probabilities[k] = (lower[k] + upper[k]) / 2, leads
    return favour_highest(view, advice, advice.probabilities)


@helper_kernel
def _in_doubt(view: View, advice: Advice, leader: int) -> tuple[int, float]:
    """An arm whose bracket must be narrowed, or -1; and to what."""
    lower, upper = advice.scores, advice.probabilities
    for k in range(len(view.arms)):
        if view.arms[k].available and not _alike(view, k, leader):
            order = bracket_order(lower[k], upper[k], lower[leader], upper[leader])
            if 0 < order < 1:
                return k if upper[k] - lower[k] > upper[leader] - lower[leader] else leader, order
    return -1, 0.0


@kernel
def _alike(view: View, one: int, other: int) -> bool:
    """Whether two arms have the same prior and outcomes, and so tie without any arithmetic."""
    first, second = view.arms[one], view.arms[other]
    return bool(
        (first.successes == second.successes)
        & (first.failures == second.failures)
        & (view.constants[2 * one] == view.constants[2 * other])
    )
