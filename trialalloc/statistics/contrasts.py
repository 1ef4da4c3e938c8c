"""The statistic by which a re-randomisation or exact test orders a trial's possible results."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from trialalloc.arrays import Floats

TIE, NEAR_ZERO = 1e-9, 1e-12

Variance = Callable[[Sequence[Floats], Sequence[Floats]], Floats]


def extremes(
    observed: Floats, sums: Floats, control: int, statistic: str, variance_of: Variance
) -> Floats:
    """Return, by [side, run], the highest of the arms' statistics against control, and minus the
    lowest. Where there is none, as for an empty arm, it is minus infinity.

    `observed` is [arm, run], and `sums` is [sum, arm, run], with the totals first.
    """
    counts = observed[control], np.delete(observed, control, axis=0)
    pair = sums[:, control], np.delete(sums, control, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = pair[1][0]
        if statistic != "successes":
            values = gap(pair[1][0] / counts[1], pair[0][0] / counts[0])
        if statistic == "score":
            values = values / np.sqrt(variance_of(counts, pair) * (1 / counts[0] + 1 / counts[1]))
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
