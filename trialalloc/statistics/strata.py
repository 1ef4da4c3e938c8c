"""Each arm against a reference arm, within strata.

A stratum's difference in means has the weight n1 n0 / (n1 + n0). That is Mantel and Haenszel's
weight for rates, and gives the estimate of an analysis of covariance for measurements. A stratum
that lacks either arm has no weight, so arms are compared only where both were given.
"""

from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Floats

_quietly = np.errstate(divide="ignore", invalid="ignore")  # NaN stands for "cannot be estimated".


class Cells(NamedTuple):
    """Each array is [stratum, arm, run], and is of the outcomes that are known."""

    counts: Floats
    totals: Floats
    spreads: Floats  # sums of squared distances from the cell's own mean


class Contrast(NamedTuple):
    """Each array is [other arm, run]: the reference arm has no row."""

    difference: Floats
    variance: Floats
    freedom: Floats | float = np.inf  # of Student's t

    @property
    @_quietly
    def statistic(self) -> Floats:
        return np.asarray(self.difference / np.sqrt(self.variance))

    @property
    @_quietly
    def deviate(self) -> Floats:
        """The normal deviate with the statistic's tail, by Wallace's (1959) approximation."""
        t, freedom = self.statistic, self.freedom
        if np.isinf(freedom).all():
            return t
        size = np.sqrt(freedom * np.log1p(t**2 / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
        return np.where(np.isinf(freedom), t, np.copysign(size, t))


class Pairs:
    @_quietly
    def __init__(self, cells: Cells, reference: int) -> None:
        self.own = Cells(*(np.delete(each, reference, axis=1) for each in cells))
        self.other = Cells(*(each[:, reference, None] for each in cells))
        both = self.own.counts + self.other.counts
        self.sizes = np.where(both > 0, both, 1)
        self.weights = self.own.counts * self.other.counts / self.sizes
        self.is_shared = self.weights > 0
        self.weight: Floats = self.weights.sum(axis=0)
        self.gaps = gap(_means(self.own), _means(self.other))
        self.difference: Floats = (self.weights * self.gaps).sum(axis=0) / self.weight

    @property
    def fewest(self) -> Floats:
        """The outcomes that are compared, on whichever arm has fewer."""
        return np.minimum(self._shared(self.own.counts), self._shared(self.other.counts))

    @property
    def most(self) -> Floats:
        return np.maximum(self._shared(self.own.counts), self._shared(self.other.counts))

    @property
    @_quietly
    def reference_share(self) -> Floats:
        """The part of the difference's variance that is due to the reference arm."""
        parts = self.weights**2 / np.where(self.other.counts > 0, self.other.counts, 1)
        return np.asarray(parts.sum(axis=0) / self.weight)

    @_quietly
    def under_null(self) -> Contrast:
        """Take the variance from each stratum's outcomes together, as if the arms were alike.

        For rates this is Cochran, Mantel and Haenszel's test; or, in one stratum, the score test.
        """
        spreads = self.own.spreads + self.other.spreads + self.weights * self.gaps**2
        is_stratified = self.is_shared.sum(axis=0) > 1
        variances = spreads / np.maximum(self.sizes - is_stratified, 1)
        return Contrast(self.difference, (self.weights * variances).sum(axis=0) / self.weight**2)

    @_quietly
    def by_arm(self) -> Contrast:
        """Give each arm its own variance. In one stratum, this is Welch's test."""
        sides = [self._residuals(self.own), self._residuals(self.other)]
        parts = [spread / freedom * share / self.weight for spread, freedom, share in sides]
        own = welch(self.difference, parts, [freedom for _, freedom, _ in sides])
        # An arm with a single outcome has no variance of its own.
        common = self.in_common()
        is_known = np.isfinite(own.variance)
        return Contrast(*(np.where(is_known, *both) for both in zip(own, common, strict=True)))

    @_quietly
    def in_common(self) -> Contrast:
        """Take one variance for both arms. In one stratum, this is Student's test."""
        spreads, freedoms, _ = zip(*map(self._residuals, (self.own, self.other)), strict=True)
        freedom = freedoms[0] + freedoms[1]
        return Contrast(self.difference, (spreads[0] + spreads[1]) / freedom / self.weight, freedom)

    @_quietly
    def of_rates(self) -> Contrast:
        """Take Sato's (1989) variance, which holds for large strata and for many small ones."""
        n1, s1, _ = self.own
        n0, s0, _ = self.other
        linear = (n1**2 * s0 - n0**2 * s1 + n1 * n0 * (n0 - n1) / 2) / self.sizes**2
        constant = (s1 * (n0 - s0) + s0 * (n1 - s1)) / (2 * self.sizes)
        variance = (self.difference * linear.sum(axis=0) + constant.sum(axis=0)) / self.weight**2
        return Contrast(self.difference, variance)

    @_quietly
    def log_odds_ratio(self) -> Contrast:
        """Return Mantel and Haenszel's, with the variance of Robins, Breslow and Greenland."""
        n1, s1, _ = self.own
        n0, s0, _ = self.other
        above = s1 * (n0 - s0) / self.sizes
        below = s0 * (n1 - s1) / self.sizes
        agreeing = (s1 + n0 - s0) / self.sizes
        shares = above / above.sum(axis=0) + below / below.sum(axis=0)
        scales = agreeing / above.sum(axis=0) + (1 - agreeing) / below.sum(axis=0)
        ratio = above.sum(axis=0) / below.sum(axis=0)
        return Contrast(np.log(ratio), (shares * scales).sum(axis=0) / 2)

    @_quietly
    def log_risk_ratio(self) -> Contrast:
        """Return Mantel and Haenszel's, with the variance of Greenland and Robins."""
        n1, s1, _ = self.own
        n0, s0, _ = self.other
        above = (s1 * n0 / self.sizes).sum(axis=0)
        below = (s0 * n1 / self.sizes).sum(axis=0)
        spread = ((n1 * n0 * (s1 + s0) - s1 * s0 * self.sizes) / self.sizes**2).sum(axis=0)
        return Contrast(np.log(above / below), spread / (above * below))

    @_quietly
    def variance_at_margin(self, margin: float, adjusted: Contrast) -> Floats:
        """Return the variance of a difference in rates, were the arm worse by just the margin. It
        shrinks by as much as adjustment has shrunk the variance at the observed rates."""
        rates = [
            (self.weights * _means(side)).sum(axis=0) / self.weight
            for side in (self.own, self.other)
        ]
        share = self.reference_share

        def variance_at(own: Floats, other: Floats) -> Floats:
            return (own * (1 - own) * (1 - share) + other * (1 - other) * share) / self.weight

        at_margin = rates_at_margin(rates[0], rates[1], (1 - share) / share, margin)
        return np.asarray(
            variance_at(*at_margin) * np.fmin(adjusted.variance / variance_at(*rates), 1)
        )

    def _shared(self, values: Floats) -> Floats:
        return np.asarray((values * self.is_shared).sum(axis=0))

    def _residuals(self, side: Cells) -> tuple[Floats, Floats, Floats]:
        """Return one arm's sum of squares, its degrees of freedom, and its share of the variance.

        The strata's departures from the common difference count too, since small strata have
        little else. Each is shared between the arms as their means are uncertain.
        """
        shares = self.weights / np.maximum(side.counts, 1)
        is_stratified = self.is_shared.sum(axis=0) > 1
        misfits = self.weights * (self.gaps - self.difference) ** 2 * is_stratified
        spread = self._shared(side.spreads + shares * misfits)
        freedom = self._shared(side.counts - 1 + shares * (1 - self.weights / self.weight))
        return spread, freedom, (self.weights * shares).sum(axis=0) / self.weight


@_quietly
def welch(difference: Floats, parts: list[Floats], freedoms: list[Floats]) -> Contrast:
    """Add up two arms' `parts` of a variance, with Satterthwaite's degrees of freedom."""
    variance = parts[0] + parts[1]
    freedom = variance**2 / (parts[0] ** 2 / freedoms[0] + parts[1] ** 2 / freedoms[1])
    return Contrast(difference, variance, np.where(variance > 0, freedom, sum(freedoms)))


@_quietly
def rates_at_margin(own: Any, other: Any, ratio: Any, margin: float) -> tuple[Any, Any]:
    """Return the likeliest rates at which the first is lower by the margin (Farrington and Manning,
    1990). `ratio` is the second arm's size over the first's."""
    a = 1 + ratio
    b = -(a + own + ratio * other - margin * (ratio + 2)) / a
    c = (margin**2 - margin * (2 * own + a) + own + ratio * other) / a
    d = own * margin * (1 - margin) / a
    v = b**3 / 27 - b * c / 6 + d / 2
    u = np.copysign(np.sqrt(b**2 / 9 - c / 3), v)
    first = 2 * u * np.cos((np.pi + np.arccos(np.clip(v / u**3, -1, 1))) / 3) - b / 3
    return first, first + margin


def gap(first: Floats, second: Floats) -> Floats:
    """Return a difference in means, unless it is only rounding error."""
    is_real = abs(first - second) > 1e-13 * abs(first + second)
    return np.asarray((first - second) * is_real)


def _means(cells: Cells) -> Floats:
    return np.asarray(cells.totals / np.where(cells.counts > 0, cells.counts, 1))
