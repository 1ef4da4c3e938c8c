"""The statistic by which a re-randomisation or exact test orders a trial's possible results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trialalloc.arrays import Floats

TIE, NEAR_ZERO = 1e-9, 1e-12


def extremes(counts: Any, totals: Any, spreads: Any, control: int, statistic: str) -> Floats:
    """[side, run], from [arm, run]: the highest of the arms' statistics against control, and minus
    the lowest. Where there is none, as for an empty arm, it is minus infinity.

    `spreads` is None for a binary outcome.
    """
    n0, n1 = counts[control], np.delete(counts, control, axis=0)
    t0, t1 = totals[control], np.delete(totals, control, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = t1 if statistic == "successes" else gap(t1 / n1, t0 / n0)
        if statistic == "score":
            if spreads is None:
                variance = (t0 + t1) / (n0 + n1) * (1 - (t0 + t1) / (n0 + n1))
            else:
                variance = (spreads[control] + np.delete(spreads, control, axis=0)) / (n0 + n1 - 2)
            values = values / np.sqrt(variance * (1 / n0 + 1 / n1))
    return np.array([np.fmax.reduce(side, axis=0, initial=-np.inf) for side in (values, -values)])


def gap(first: Floats, second: Floats) -> Floats:
    """A difference in means, unless it is only rounding error."""
    is_real = abs(first - second) > 1e-13 * abs(first + second)
    return np.asarray((first - second) * is_real)


def lowered(values: Floats) -> Floats:
    """By enough that a value which differs only by rounding counts as a tie."""
    return np.asarray(values * (1 - TIE * np.sign(values)) - NEAR_ZERO)


def is_at_least(values: Floats, seen: Floats) -> NDArray[np.bool_]:
    return values >= lowered(seen)
