"""What is measured on each finished run. None of it depends on the truth."""

from typing import Any

import numpy as np

from trialalloc.decision.looks import ENDINGS
from trialalloc.policy import Floats
from trialalloc.protocol import Protocol
from trialalloc.statistics.comparisons import binary_p_value, normal_p_value

LARGE_IMBALANCE = 0.1  # of those enrolled


def measures(protocol: Protocol, runs: Any, strata: Any) -> dict[str, Floats]:
    """From RUN records, and ARM records by [run, stratum, arm]."""
    runs, strata, sign = np.asarray(runs), np.asarray(strata), protocol.outcome.sign
    # Arms first, in memory too, so that adding over them runs along whole rows.
    allocated, observed, total = (
        np.einsum("rsa->ar", strata[name], order="C") for name in ("allocated", "observed", "total")
    )
    means, enrolled = total / np.maximum(observed, 1), allocated.sum(axis=0)
    test = protocol.control_number, protocol.analysis.statistic, protocol.analysis.sides
    if protocol.outcome.is_normal:
        offsets = strata["total"] / np.maximum(strata["observed"], 1) - means.T[:, None]
        spreads = (strata["spread"] + strata["observed"] * offsets**2).sum(axis=1)
        p_value = normal_p_value(observed.T, means.T, spreads, *test)
    else:
        successes = total.astype(np.int64)
        p_value = binary_p_value(successes.T, (observed - successes).T, *test)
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
