"""What each participant's measurement would have been on an arm that differs only in its spread."""

from typing import Any, NamedTuple, Self

import numpy as np

from trialalloc.arrays import Floats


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
        on_arm = [is_known & (arms == arm) for arm in range(count)]
        squares = np.array([(residuals**2 * own).sum(axis=0) for own in on_arm])
        outcomes = np.array([own.sum(axis=0) for own in on_arm])
        pooled = squares.sum(axis=0) / outcomes.sum(axis=0).clip(1)
        sds = np.sqrt(np.where(squares > 0, squares / outcomes.clip(1), pooled))
        own_sds = np.take_along_axis(sds, arms.astype(np.intp), axis=0)
        return cls(sds, residuals, residuals / np.where(own_sds > 0, own_sds, 1))

    def shifts(self, people: Any, arms: Any, trials: Any) -> Floats:
        """Return what is added to these people's measurements, were they to have had these arms."""
        moved = self.noise[people, trials] * self.sds[arms, trials]
        return np.asarray(moved - self.residuals[people, trials])
