"""Means and spreads of Monte Carlo results, gathered a chunk at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Estimate:
    mean: float
    sd: float  # from one run to the next
    se: float  # the Monte Carlo error of the mean


@dataclass(frozen=True)
class Moments:
    """Of several quantities at once."""

    runs: int
    means: NDArray[np.float64]
    squares: NDArray[np.float64]  # summed squared distances from the means

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> Self:
        """`values` is [quantity, run]."""
        runs = values.shape[1]
        return cls(runs, values.mean(axis=1), values.var(axis=1) * runs)

    def __add__(self, other: "Moments") -> "Moments":
        runs, shift = self.runs + other.runs, other.means - self.means
        between = shift**2 * self.runs * other.runs / runs
        means = self.means + shift * other.runs / runs
        return Moments(runs, means, self.squares + other.squares + between)

    def estimates(self) -> list[Estimate]:
        sds = np.sqrt(self.squares / max(self.runs - 1, 1))
        return [
            Estimate(float(mean), float(sd), float(sd / self.runs**0.5))
            for mean, sd in zip(self.means, sds, strict=True)
        ]
