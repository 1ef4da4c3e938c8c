"""Posterior summaries under the protocol's priors, from each arm's mass on one fine grid."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from trialalloc.analysis.estimates import Estimates
from trialalloc.analysis.subject import Subject
from trialalloc.arrays import Floats
from trialalloc.index.belief import belief_of
from trialalloc.index.incomplete_beta import log_mass_and_mean
from trialalloc.index.priors import Prior
from trialalloc.statistics.intervals import LEVEL, Figure

CELLS = 2**15
REACH = 8  # standard deviations, of a normal posterior


@dataclass(frozen=True)
class Posterior(Estimates):
    best: dict[str, float]  # the probability that each arm is
    better: dict[str, float]  # than control


def posterior_of(subject: Subject) -> Posterior | str:
    """Or why there is none."""
    protocol, control = subject.protocol, subject.protocol.control_number
    found = _normal(subject) if protocol.outcome.is_normal else _binary(subject)
    if found is None:
        return "Too few outcomes are known to estimate every arm's mean, and the sd."
    edges, masses, means = found
    sign, width, below = (
        protocol.outcome.sign,
        edges[1] - edges[0],
        masses.cumsum(axis=1) - masses / 2,
    )
    gaps = width * (np.arange(2 * CELLS) - CELLS + 0.5)
    mirrored = fft.rfft(masses[control, ::-1], 2 * CELLS)
    arms, differences, best, better = {}, {}, {}, {}
    for k, arm in enumerate(protocol.arms):
        arms[arm] = _figure(edges, masses[k], means[k], sign)
        best[arm] = float(masses[k] @ np.delete(below, k, axis=0).prod(axis=0))
        if k != control:
            spread = fft.irfft(fft.rfft(masses[k], 2 * CELLS) * mirrored)[:-1].clip(0)
            differences[arm] = _figure(gaps, spread, means[k] - means[control], sign)
            better[arm] = float(masses[k] @ below[control])
    best = {arm: chance / sum(best.values()) for arm, chance in best.items()}
    assumes = "They assume the protocol's priors, and no drift. The design does not affect them."
    return Posterior(arms, differences, assumes, best, better)


def _figure(edges: Floats, masses: Floats, mean: float, sign: float) -> Figure:
    ends = np.interp([(1 - LEVEL) / 2, (1 + LEVEL) / 2], np.append(0, masses.cumsum()), edges)
    return Figure(float(sign * mean), *sorted((sign * ends).tolist()))


def _binary(subject: Subject) -> tuple[Floats, Floats, list[float]]:
    edges, (counts, totals, _) = np.linspace(0, 1, CELLS + 1), subject.sums
    outcomes = zip(subject.protocol.priors, totals[:, 0], (counts - totals)[:, 0], strict=True)
    masses, means = zip(
        *(_rate(edges, prior, int(s), int(f)) for prior, s, f in outcomes), strict=True
    )
    return edges, np.array(masses), list(means)


def _rate(edges: Floats, prior: Prior, successes: int, failures: int) -> tuple[Floats, float]:
    belief = belief_of(prior, successes, failures)
    log_masses, means = np.array([log_mass_and_mean(*row[1:]) for row in belief]).T
    weights, masses = special.softmax(belief[:, 0] + log_masses), np.zeros(CELLS)
    for weight, mean, (_, alpha, beta, low, high) in zip(weights, means, belief, strict=True):
        within = edges.clip(low, high)
        # From the nearer tail, which keeps its precision if the truncation cuts the rest away.
        is_upper = low > alpha / (alpha + beta)
        own = np.diff(
            -special.betainc(beta, alpha, 1 - within)
            if is_upper
            else special.betainc(alpha, beta, within)
        )
        if own.sum() > 0:
            masses += weight * own / own.sum()
        else:
            masses[min(int(mean * CELLS), CELLS - 1)] += weight
    return masses, float(weights @ means)


def _normal(subject: Subject) -> tuple[Floats, Floats, list[float]] | None:
    """Student's t with the pooled sd, unless the sd is known."""
    (counts, totals, spreads), sd = subject.sums, subject.protocol.outcome.sd
    assert spreads is not None
    centres, worths = np.array(subject.protocol.normal_priors).T[:, :, None]
    weights, freedom = worths + counts, np.inf if sd else (counts - 1).clip(0).sum()
    if weights.min() == 0 or freedom < 3 or not (sd or spreads.any()):
        return None
    means = (centres * worths + totals) / weights
    scales = (sd or (spreads.sum() / freedom) ** 0.5) / weights**0.5
    reach = max(REACH, -special.stdtrit(freedom, 1e-5)) * scales
    edges = np.linspace((means - reach).min(), (means + reach).max(), CELLS + 1)
    masses = np.diff(special.stdtr(freedom, (edges - means) / scales))
    return edges, masses / masses.sum(axis=1, keepdims=True), means[:, 0].tolist()
