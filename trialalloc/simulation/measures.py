"""What is measured on each finished run. None of it depends on the truth."""

from typing import Any

import numpy as np

from trialalloc.arrays import Floats
from trialalloc.decision.looks import ENDINGS
from trialalloc.protocol import Protocol
from trialalloc.statistics.comparisons import binary_p_value, normal_p_value

LARGE_IMBALANCE = 0.1  # of those enrolled


def pooled(strata: Any, is_normal: bool) -> tuple[Any, Any, Any, Any]:
    """From ARM records by [run, stratum, arm], these by [arm, run]: the numbers allocated and
    observed, the totals, and a normal outcome's spreads."""
    strata = np.asarray(strata)
    # Arms first, in memory too, so that adding over them runs along whole rows.
    allocated, observed, total = (
        np.einsum("rsa->ar", strata[name], order="C") for name in ("allocated", "observed", "total")
    )
    if not is_normal:
        return allocated, observed, total, None
    means = total / np.maximum(observed, 1)
    offsets = strata["total"] / np.maximum(strata["observed"], 1) - means.T[:, None]
    return (
        allocated,
        observed,
        total,
        (strata["spread"] + strata["observed"] * offsets**2).sum(axis=1).T,
    )


def ordinary_p_value(
    protocol: Protocol, observed: Any, total: Any, spreads: Any, statistic: str
) -> Floats:
    test = protocol.control_number, statistic, protocol.analysis.sides
    if protocol.outcome.is_normal:
        return normal_p_value(observed.T, (total / np.maximum(observed, 1)).T, spreads.T, *test)
    successes = total.astype(np.int64)
    return binary_p_value(successes.T, (observed - successes).T, *test)


def measures(
    protocol: Protocol, runs: Any, strata: Any, p_value: Floats | None = None
) -> dict[str, Floats]:
    """From RUN records, and ARM records by [run, stratum, arm]. The test is the ordinary one,
    unless its `p_value` is given."""
    runs, sign = np.asarray(runs), protocol.outcome.sign
    allocated, observed, total, spreads = pooled(strata, protocol.outcome.is_normal)
    means, enrolled = total / np.maximum(observed, 1), allocated.sum(axis=0)
    if p_value is None:
        p_value = ordinary_p_value(protocol, observed, total, spreads, protocol.analysis.statistic)
    selected = runs["selected"] == np.arange(len(protocol.arms))[:, None]
    ranks = np.where(observed > 0, means, -np.inf)
    leading = np.where(runs["selected"] >= 0, selected, ranks == ranks.max(axis=0))
    by_arm = {
        "share": allocated / np.maximum(enrolled, 1),
        "mean": sign * means,
        "has_mean": observed > 0,
        "selected": selected,
        "picked": leading / leading.sum(axis=0),
        "starved": allocated.max(axis=0) - allocated > LARGE_IMBALANCE * enrolled,
    }
    return {
        "enrolled": enrolled,
        "turned_away": runs["turned_away"],
        "total": sign * total.sum(axis=0),
        "mean": sign * total.sum(axis=0) / np.maximum(observed.sum(axis=0), 1),
        "has_mean": observed.any(axis=0),
        "p_value": p_value,
        "rejected": p_value <= protocol.analysis.alpha,
        "guessed": runs["guessed"] / np.maximum(enrolled, 1),
        **{f"stopped.{name}": runs["ending"] == ending for ending, name in enumerate(ENDINGS)},
        **{
            f"{name}.{arm}": rows[k]
            for name, rows in by_arm.items()
            for k, arm in enumerate(protocol.arms)
        },
    }
