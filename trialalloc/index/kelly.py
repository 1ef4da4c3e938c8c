"""Kelly's (1981) bounds on the Gittins index, and where it comes to agree with least failures."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import optimize

from trialalloc.compiled import leaf_kernel
from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.index.belief import Belief, belief_of, log_evidence, posterior_mean, shortfall
from trialalloc.index.bernoulli import gittins
from trialalloc.index.priors import UNIFORM, Beta, Prior
from trialalloc.index.waiting import Progress, interruptibly, unreported

NINES = 5  # in the highest discount
SCAN_STEP = 0.25  # in nines
PRECISION = 1e-3  # of 1 - discount


@dataclass(frozen=True)
class KellyBounds:
    lower: float
    upper: float
    k: int  # the stopping set that gives `lower`


@dataclass(frozen=True)
class Agreement:
    """The two rules choose differently at the discount `lower`, and alike from `upper` on.

    Both are 0 if they always agree. `upper` is None if they still differ at 0.99999.
    """

    lower: float
    upper: float | None


def kelly_bounds(
    successes: int = 0,
    failures: int = 0,
    discount: float = 0.99,
    *,
    prior: Prior = UNIFORM,
    progress: Progress = unreported,
) -> KellyBounds:
    """Above, the index of an arm whose first pull reveals its rate (Theorem 3.1). Below, the best
    over whole numbers k of stopping once f > 0 and s < (f + 1) k (Theorem 3.3)."""
    belief, discount = belief_of(prior, successes, failures), checks.discount(discount)
    mean = posterior_mean(belief, 0, 0)
    upper = optimize.brentq(  # equation 4, rearranged
        lambda charge: mean - charge + discount * shortfall(belief, 0, 0, charge), 0, 1, xtol=1e-14
    )
    horizon = math.ceil(25 / (1 - discount))

    @functools.cache
    def worth(k: int) -> float:
        progress(min(worth.cache_info().currsize / 30, 1))
        return interruptibly(horizon, _stopping_set_worth, belief, discount, k, horizon)

    # The worth rises to one peak: double past it, then close in.
    low, high = 1, 2
    while high < horizon and worth(high) > worth(high // 2):
        low, high = high // 2, 2 * high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if worth(middle + 1) > worth(middle) else (low, middle)
    return KellyBounds(worth(low), upper, low)


@leaf_kernel
def _stopping_set_worth(belief: Belief, discount: float, k: int, horizon: int) -> float:
    """Discounted successes over discounted pulls. Whoever passes `horizon` never stops.

    The rule stops on failure number `survived + 1`, and each count of successes belongs to one
    such failure. The paths that get there without stopping are counted by the ballot theorem.
    """
    log_whole, stopped, forgone = log_evidence(belief, 0, 0), 0.0, 0.0
    for successes in range(horizon):
        survived, lead = max(successes // k - 1, 0), successes - k
        weight = discount ** (successes + survived + 1.0)
        log_chance = log_evidence(belief, successes, survived + 1) - log_whole
        if survived:
            log_chance += math.lgamma(lead + survived + 1) - math.lgamma(survived + 1)
            log_chance += math.log(lead - k * survived + 1) - math.lgamma(lead + 2)
        weight *= math.exp(log_chance)
        stopped += weight
        forgone += weight * posterior_mean(belief, successes, survived + 1)
        if successes % k == k - 1 and weight < 1e-13 * (1 - discount) * (1 - stopped):
            break
    return (posterior_mean(belief, 0, 0) - forgone) / (1 - stopped)


def least_failures_discount(
    arms: Sequence[tuple[int, int]], *, prior: Beta = UNIFORM, progress: Progress = unreported
) -> Agreement:
    """The discount beyond which Gittins chooses as least failures does (Theorem 4.5), for arms
    with these (successes, failures) and a common Beta prior."""
    if not isinstance(prior, Beta) or (prior.low, prior.high) != (0, 1):
        raise InvalidInputError(
            "The prior must be a Beta that is not truncated: under others, the two rules may "
            "never agree (Kelly's Remark 4.14)."
        )
    counts = checks.array(arms, "arms", 2)
    if counts.shape[1] != 2 or len(counts) < 2:
        raise InvalidInputError("Give at least two arms, each as successes and failures.")
    states = {(checks.count(s, "successes"), checks.count(f, "failures")) for s, f in counts}
    leader = min(states, key=lambda state: (state[1], -state[0]))
    rivals = [state for state in states if state[0] > leader[0]]  # Lemma 4.1 settles the others

    def agree(nines: float) -> bool:
        return all(_ranks_above(leader, rival, _discount(nines), prior) for rival in rivals)

    # Scanning from the top finds the last disagreement, whatever happens below it.
    high = low = float(NINES)
    while agree(low):
        progress((NINES - low) / NINES)
        if low == 0:
            return Agreement(0.0, 0.0)
        high, low = low, low - SCAN_STEP
    if low == high:
        return Agreement(checks.MAX_DISCOUNT, None)
    while 10 ** (high - low) > 1 + PRECISION:
        middle = (low + high) / 2
        low, high = (low, middle) if agree(middle) else (middle, high)
    return Agreement(_discount(low), _discount(high))


def _discount(nines: float) -> float:
    return min(1 - math.pow(10, -nines), checks.MAX_DISCOUNT)


def _ranks_above(
    one: tuple[int, int], other: tuple[int, int], discount: float, prior: Prior
) -> bool:
    for digits in range(1, 10):
        first, second = (gittins(*s, discount, 10.0**-digits, prior=prior) for s in (one, other))
        if first.lower > second.upper or first.upper < second.lower:
            break
    return first.lower > second.upper
