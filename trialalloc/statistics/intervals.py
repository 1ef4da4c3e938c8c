"""95% intervals for means and rates, and for their differences."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from trialalloc.arrays import Floats

LEVEL = 0.95


@dataclass(frozen=True)
class Figure:
    value: float | None  # None if there is nothing to estimate it from
    low: float | None = None
    high: float | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


def weighted_mean(values: Floats, weights: Floats, is_normal: bool) -> Figure:
    """With Student's interval, or Wilson's for a rate, at the effective number of values."""
    if not len(values):
        return Figure(None)
    mean, count = (
        float(values[0] + np.average(values - values[0], weights=weights)),
        weights.sum() ** 2 / (weights @ weights),
    )
    centre, z = mean, special.ndtri(tail := (1 + LEVEL) / 2)
    if not is_normal:
        half = z * math.sqrt(max(mean * (1 - mean), 0) * count + z**2 / 4) / (count + z**2)
        centre = (mean * count + z**2 / 2) / (count + z**2)
    elif count < 2 - 1e-9:
        return Figure(mean)
    else:
        variance = np.average((values - mean) ** 2, weights=weights) / (count - 1)
        half = special.stdtrit(count - 1, tail) * math.sqrt(variance)
    return Figure(mean, float(centre - half), float(centre + half))


def difference(first: Figure, second: Figure) -> Figure:
    """Of two independent estimates, by adding the squares of their intervals' reaches."""
    if first.value is None or second.value is None:
        return Figure(None)
    value = first.value - second.value
    if not (first.interval and second.interval):
        return Figure(value)
    below = math.hypot(first.value - first.interval[0], second.interval[1] - second.value)
    above = math.hypot(first.interval[1] - first.value, second.value - second.interval[0])
    return Figure(value, value - below, value + above)
