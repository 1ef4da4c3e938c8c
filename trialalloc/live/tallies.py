"""One arm's running totals, as the ledger's projections keep them."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from trialalloc.protocol import Counts, Measurements
from trialalloc.protocol.outcomes import FAILURE, MISSING, PENDING, SUCCESS

Totals = dict[str, Any]

_COUNTED_AS = {SUCCESS: "successes", FAILURE: "failures", MISSING: "missing", PENDING: "pending"}


def empty(is_normal: bool) -> Totals:
    if not is_normal:
        return dict(vars(Counts()))
    return {"allocated": 0, "observed": 0, "pending": 0, "missing": 0, "sum": "0", "squares": "0"}


def add(totals: Totals, outcome: str, times: int) -> None:
    """Count a participant in, or out."""
    totals["allocated"] += times
    if outcome in _COUNTED_AS:
        totals[_COUNTED_AS[outcome]] += times
        return
    # Exact fractions, so that correcting a wild typing slip leaves no rounding error behind.
    value = Fraction(outcome)
    totals["observed"] += times
    totals["sum"] = str(Fraction(totals["sum"]) + times * value)
    totals["squares"] = str(Fraction(totals["squares"]) + times * value**2)


def pooled(parts: Iterable[Totals]) -> Totals:
    first, *others = parts
    return {
        key: str(sum(map(Fraction, (part[key] for part in others)), Fraction(value)))
        if isinstance(value, str)
        else value + sum(part[key] for part in others)
        for key, value in first.items()
    }


def summary(totals: Totals) -> dict[str, Any]:
    """The fields of a Counts or a Measurements."""
    if "sum" not in totals:
        return dict(totals)
    n, total = totals["observed"], Fraction(totals["sum"])
    mean = float(total / n) if n else None
    sd = math.sqrt((Fraction(totals["squares"]) - total**2 / n) / (n - 1)) if n > 1 else None
    return vars(
        Measurements(totals["allocated"], n, mean, sd, totals["pending"], totals["missing"])
    )


def as_arm_row(arm: dict[str, Any], sign: float) -> tuple[float, ...]:
    """An arm's summary as kernels read it, in the order of ARM's fields."""
    if "mean" in arm:
        successes, failures, observed = 0, 0, arm["observed"]
        total = sign * (arm["mean"] or 0) * observed
        spread = (arm["sd"] or 0) ** 2 * max(observed - 1, 0)
    else:
        successes, failures = arm["successes"], arm["failures"]
        observed, total, spread = successes + failures, successes, 0
    return (
        arm["allocated"],
        successes,
        failures,
        observed,
        arm["pending"],
        arm["missing"],
        total,
        spread,
    )
