"""What each participant's measurement would have been on an arm that differs only in its spread."""

from typing import Any, NamedTuple, Self

import numpy as np

from trialalloc.arrays import Floats

# The shared mean has to be estimated. With weights of 1 / sd the noise is centred, but the reruns'
# statistic has a variance v that is under 1, and the test errs too often. With 1 / sd² the reruns
# keep a share 1 - v of the observed effect, and the test loses power. In large samples it is right
# 1 / (1 + sqrt(v)) of the way from the first to the second. This is far enough for any v over 1/4.
LEANING = 2 / 3
ROUNDING = 1e-12  # of a sum of squares


class Spreads(NamedTuple):
    """A measurement is the mean that all the arms share, plus noise times its arm's sd."""

    sds: Floats  # [arm, trial]
    residuals: Floats  # [participant, trial], as they were; 0 if they are not compared
    noise: Floats  # the same, over the sd of the arm that they had

    @classmethod
    def of(cls, residuals: Floats, arms: Any, count: int) -> Self:
        """The `residuals` are from a fit that ignores the arms, of which there are `count`."""
        is_known = ~np.isnan(residuals) & (arms >= 0)
        residuals = np.where(is_known, residuals, 0.0)
        sds = _sds(residuals, np.where(is_known, arms, -1), count)
        own_sds = np.take_along_axis(sds, arms.astype(np.intp), axis=0)
        centred, likeliest = (_mean(residuals, is_known / own_sds**power) for power in (1, 2))
        residuals = (residuals - centred - LEANING * (likeliest - centred)) * is_known
        return cls(sds, residuals, residuals / own_sds)

    def shifts(self, people: Any, arms: Any, trials: Any) -> Floats:
        """Return what is added to these people's measurements, were they to have had these arms."""
        moved = self.noise[people, trials] * self.sds[arms, trials]
        return np.asarray(moved - self.residuals[people, trials])


def _mean(residuals: Floats, weights: Floats) -> Floats:
    totals = weights.sum(axis=0)
    return np.asarray((weights * residuals).sum(axis=0) / np.where(totals > 0, totals, 1))


def _sds(residuals: Floats, arms: Any, count: int) -> Floats:
    """Each is about the arm's own mean, so that a true effect does not pass for spread. Each has
    the pooled variance as one more outcome, which is all that a nearly empty arm has to go by."""
    on_arm = [arms == arm for arm in range(count)]
    outcomes = np.array([own.sum(axis=0) for own in on_arm])
    totals = np.array([(residuals * own).sum(axis=0) for own in on_arm])
    squares = np.array([(residuals**2 * own).sum(axis=0) for own in on_arm])
    spreads = (squares - totals**2 / outcomes.clip(1)).clip(0)
    freedoms = (outcomes - 1).clip(0)
    pooled = spreads.sum(axis=0) / freedoms.sum(axis=0).clip(1)
    has_spread = spreads.sum(axis=0) > ROUNDING * squares.sum(axis=0)
    return np.sqrt(np.where(has_spread, (spreads + pooled) / (freedoms + 1), 1))
