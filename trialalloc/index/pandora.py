"""Weitzman's search among boxes that cost something to open (Econometrica, 1979)."""

import math

import numpy as np
from numpy.typing import NDArray

from trialalloc.index import checks
from trialalloc.index.belief import belief_of, log_evidence, posterior_mean
from trialalloc.index.priors import UNIFORM, Prior

Floats = NDArray[np.float64]


def cohort_prize(cohort: int, prior: Prior = UNIFORM) -> tuple[Floats, Floats]:
    """The posterior mean success rates that treating a cohort could lead to, and their chances."""
    cohort = checks.count(cohort, "cohort", 1, 1_000_000)
    belief = belief_of(prior)
    results = [(successes, cohort - successes) for successes in range(cohort + 1)]
    log_chances = np.array(
        [log_evidence(belief, s, f) - math.lgamma(s + 1) - math.lgamma(f + 1) for s, f in results]
    )
    chances = np.exp(log_chances - log_chances.max())
    return np.array([posterior_mean(belief, s, f) for s, f in results]), chances / chances.sum()


def reservation_value(prize: tuple[Floats, Floats], cost: float) -> float:
    """The prize in hand at which opening the box is just worth its cost."""
    order = np.argsort(prize[0])[::-1]
    values, chances = prize[0][order], prize[1][order]
    mass, gain = np.cumsum(chances), np.cumsum(values * chances)
    return float(np.max((gain - cost)[mass > 0] / mass[mass > 0]))
