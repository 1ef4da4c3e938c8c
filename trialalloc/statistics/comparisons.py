"""The ordinary tests of each arm against a control. They take no account of adaptation."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def any_rejection(
    successes: Counts, failures: Counts, control: int, statistic: str, sides: int, alpha: float
) -> NDArray[np.bool_]:
    """For each row of [run, arm] counts, whether any arm differs from control, by Bonferroni.

    One-sided tests look for an arm better than control. An empty arm is never rejected.
    """
    known = successes + failures
    treated = np.arange(known.shape[1]) != control
    s0, n0, s1, n1 = (
        successes[:, [control]],
        known[:, [control]],
        successes[:, treated],
        known[:, treated],
    )
    level = alpha / sides / treated.sum()
    if statistic == "successes":
        rejected = _fisher_tail(s0, n0, s1, n1) <= level
        if sides == 2:
            rejected |= _fisher_tail(s1, n1, s0, n0) <= level
    else:
        z = _z(s0, n0, s1, n1, pooled=statistic == "score")
        rejected = (np.abs(z) if sides == 2 else z) > NormalDist().inv_cdf(1 - level)
    return np.asarray(rejected.any(axis=1))


def any_t_rejection(
    counts: Counts,
    means: NDArray[np.float64],
    spreads: NDArray[np.float64],
    control: int,
    statistic: str,
    sides: int,
    alpha: float,
) -> NDArray[np.bool_]:
    """As `any_rejection`, for normal outcomes: Student's test for "score", or else Welch's."""
    from scipy.special import stdtr

    treated = np.arange(counts.shape[1]) != control
    n0, n1, s0, s1 = (
        counts[:, [control]],
        counts[:, treated],
        spreads[:, [control]],
        spreads[:, treated],
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        if statistic == "score":
            freedom = n0 + n1 - 2.0
            variance = (s0 + s1) / freedom * (1 / n0 + 1 / n1)
        else:
            v0, v1 = s0 / (n0 - 1) / n0, s1 / (n1 - 1) / n1
            variance, freedom = v0 + v1, (v0 + v1) ** 2 / (v0**2 / (n0 - 1) + v1**2 / (n1 - 1))
        t = (means[:, treated] - means[:, [control]]) / np.sqrt(variance)
    tail = stdtr(freedom, -np.abs(t) if sides == 2 else -t)
    return np.asarray((tail <= alpha / sides / treated.sum()).any(axis=1))


def _z(s0: Counts, n0: Counts, s1: Counts, n1: Counts, pooled: bool) -> NDArray[np.float64]:
    """The score statistic if `pooled`, else Wald's; 0 where it has no standard error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        p0, p1, both = s0 / n0, s1 / n1, (s0 + s1) / (n0 + n1)
        v0, v1 = (both, both) if pooled else (p0, p1)
        z = (p1 - p0) / np.sqrt(v0 * (1 - v0) / n0 + v1 * (1 - v1) / n1)
    return np.where(np.isfinite(z), z, 0.0)


def _fisher_tail(s0: Counts, n0: Counts, s1: Counts, n1: Counts) -> NDArray[np.float64]:
    """The chance of at least `s1` successes on the second arm, given the margins."""
    from scipy.stats import hypergeom  # a second to import, and only this test needs it

    return np.asarray(hypergeom.sf(s1 - 1, np.maximum(n0 + n1, 1), s0 + s1, n1))
