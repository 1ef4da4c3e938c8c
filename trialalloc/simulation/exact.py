"""A two-arm design's operating characteristics, with no Monte Carlo error."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.index.waiting import Progress
from trialalloc.policy import Floats, Integers
from trialalloc.protocol import Protocol
from trialalloc.simulation.enumeration import final_weights
from trialalloc.simulation.results import Result, WorstCase
from trialalloc.statistics.comparisons import any_rejection
from trialalloc.statistics.moments import Estimate
from trialalloc.text import quoted

MAX_SIZE = 1_000
NULL_RATES = np.arange(1, 1_000) / 1_000


def require_exact(design: Design) -> None:
    protocol = design.protocol
    obstacles = {
        "it has more than two arms": len(protocol.arms) > 2,
        "its outcome is not binary": protocol.outcome.is_normal,
        "its policy depends on more than the counts": not design.policy.counts_only,
        "it allocates in batches": design.rules.update_every > 1,
        "it adapts within strata": bool(protocol.guardrails.adapt_within),
        f"its size is over {MAX_SIZE:,}": protocol.size > MAX_SIZE,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise InvalidInputError(
                f"{quoted(protocol.name)} cannot be evaluated exactly: {obstacle}. Simulate it."
            )


def evaluate_exactly(design: Design, rates: Sequence[Floats], progress: Progress) -> list[Result]:
    """A result for each pair of true rates, all from one pass."""
    protocol, size = design.protocol, design.protocol.size
    pairs = np.array(rates)
    moments = np.zeros((5, len(pairs)))  # rejection, successes, their square, n1, its square
    rejected_given_total = np.zeros(size + 1)  # under any null, the total successes tell all
    for n1, weights in enumerate(final_weights(design, progress)):
        n2, (s1, s2) = size - n1, np.mgrid[: n1 + 1, : size - n1 + 1]
        weights *= (n1 + 1) * (n2 + 1)
        total, rejected = s1 + s2, weights * _rejects(protocol, n1, s1, s2, weights > 0)
        first, second = _binomial(n1, pairs[:, 0]), _binomial(n2, pairs[:, 1])
        sums = (rejected, weights * total, weights * total**2, weights)
        *figures, chance = (((first @ each) * second).sum(axis=1) for each in sums)
        moments += [*figures, chance * n1, chance * n1**2]
        splits = np.exp(_log_choose(n1)[s1] + _log_choose(n2)[s2] - _log_choose(size)[total])
        rejected_given_total += np.bincount(total.ravel(), (rejected * splits).ravel())
    errors = _binomial(size, pairs[:, protocol.control_number]) @ rejected_given_total
    everywhere = _binomial(size, NULL_RATES) @ rejected_given_total
    worst = WorstCase(float(everywhere.max()), float(NULL_RATES[everywhere.argmax()]))
    return [_result(design, *each, worst) for each in zip(pairs, moments.T, errors, strict=True)]


def _rejects(
    protocol: Protocol, n1: int, s1: Integers, s2: Integers, reached: NDArray[np.bool_]
) -> Floats:
    successes = np.column_stack([s1[reached], s2[reached]])
    failures = np.array([n1, protocol.size - n1]) - successes
    rejected = np.zeros(s1.shape)
    rejected[reached] = any_rejection(
        successes, failures, protocol.control_number, **dict(protocol.analysis)
    )
    return rejected


def _result(
    design: Design, rates: Floats, moments: Floats, error: float, worst: WorstCase
) -> Result:
    protocol, size = design.protocol, design.protocol.size
    rejection, successes, successes_squared, n1, n1_squared = moments.tolist()
    share = _estimate(n1 / size, n1_squared / size**2)
    return Result(
        design=protocol.name,
        policy=design.policy.name,
        size=size,
        truth=dict(zip(protocol.arms, rates.tolist(), strict=True)),
        test=protocol.test_in_words,
        enrolled=_estimate(size, size**2),
        successes=_estimate(successes, successes_squared),
        success_rate=_estimate(successes / size, successes_squared / size**2),
        mean=None,
        rejection=_estimate(rejection, rejection),
        type_i_error=_estimate(error, error),
        share={protocol.arms[0]: share, protocol.arms[1]: Estimate(1 - share.mean, share.sd, 0.0)},
        selected=dict.fromkeys(protocol.arms, _estimate(0, 0)),
        worst_type_i_error=worst,
    )


def _estimate(mean: float, mean_square: float) -> Estimate:
    return Estimate(float(mean), math.sqrt(max(mean_square - mean**2, 0)), 0.0)


def _log_choose(n: int) -> Floats:
    k = np.arange(n + 1)
    return np.asarray(math.lgamma(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))


def _binomial(n: int, rates: Floats) -> Floats:
    """[rate, successes]"""
    k, p = np.arange(n + 1), rates[:, None]
    return np.asarray(np.exp(_log_choose(n) + special.xlogy(k, p) + special.xlog1py(n - k, -p)))
