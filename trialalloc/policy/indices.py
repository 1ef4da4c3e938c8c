"""Index policies for many runs: brackets gathered from a table, and narrowed only where needed."""

import functools
import math
import mmap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Floats, Integers, read_only
from trialalloc.compiled import array_kernel, inline_kernel
from trialalloc.index.brackets import index_bracket, pack_priors
from trialalloc.index.priors import Prior
from trialalloc.index.table import gittins_table
from trialalloc.policy.ranking import TIE, rank_by_index, share_among_leaders
from trialalloc.policy.view import ManyAdvice, ManyView

MOST_STATES = 2**25
MOST_FILLED = 500  # outcomes on an arm, for which the whole table is worked out at once
IN_DOUBT = -1.0  # in place of a run's first probability


class IndexTable(NamedTuple):
    """Bounds on the indices of states, which are kept between calls and shared by threads.

    A state has its lower bound and one minus its upper bound, so zeros say only that its index is
    between 0 and 1. Each is a true bound whoever wrote it last, so no lock is needed. The first
    state stands for all that do not fit.
    """

    priors: Floats
    discount: float
    horizon: int  # the trial's size, for a finite-horizon index; otherwise 0
    side: int  # the table holds fewer successes, and fewer failures, than this
    starts: Integers  # by arm; arms with the same prior share their states
    bounds: Any


def index_table(
    priors: Sequence[Prior], size: int, discount: float, *, finite_horizon: bool = False
) -> IndexTable:
    """Return the constants for `share_highest_index`, which needs BRACKET_CACHE_SIZE of scratch."""
    packed = read_only(pack_priors(priors))
    return _kept_table(packed.tobytes(), len(priors), size, float(discount), finite_horizon)


@functools.lru_cache(maxsize=4)
def _kept_table(
    packed: bytes, arms: int, size: int, discount: float, is_finite: bool
) -> IndexTable:
    priors = np.frombuffer(packed)
    distinct, places = np.unique(priors[: 2 * arms : 2], return_inverse=True)
    planes = size + 1 if is_finite else 1
    side = min(size + 1, math.isqrt(MOST_STATES // (planes * len(distinct))))
    states = 1 + len(distinct) * planes * side**2
    # Mapped memory takes up room only where it is written.
    bounds = np.frombuffer(mmap.mmap(-1, 8 * states), np.float32).reshape(states, 2)
    return IndexTable(
        priors, discount, size * is_finite, side, 1 + places * planes * side**2, bounds
    )


def fill_index_table(table: IndexTable, priors: Sequence[Prior], scratch: Floats) -> None:
    """Put in the Gittins indices of the early states, for `Prepared.warm_up`. A whole table of
    them costs only as much as some hundreds would singly."""
    for start, prior in dict(zip(table.starts.tolist(), priors, strict=True)).items():
        own = table.bounds[start : start + table.side**2].reshape(table.side, table.side, 2)
        size = min(table.side - 1, MOST_FILLED)
        if own[0, size, 1] == 0:
            found = gittins_table(size, table.discount, 1e-4, prior=prior)
            both = np.nan_to_num(np.stack([found.lower, 1 - found.upper], axis=2))
            corner = own[: size + 1, : size + 1]
            np.maximum(corner, _rounded_down.py_func(both), out=corner)  # type: ignore[attr-defined]


def share_highest_index(view: ManyView, table: IndexTable, advice: ManyAdvice) -> None:
    """Share the probability among the arms with the highest index. It is a whole `decide_many`."""
    counts = view.allocated, view.successes, view.failures, view.available
    if _share_if_clear(view.width, *counts, table, advice.probabilities) or view.explain:
        _settle(view.deciding, view.explain, *counts, table, view.scratch[0], advice)


@inline_kernel
def table_bracket(
    table: IndexTable, arm: int, successes: int, failures: int, tolerance: float, cache: Floats
) -> tuple[float, float]:
    """As `index_bracket` for a Gittins index, but from the table if that is narrow enough."""
    state = _state(table, arm, 0, successes, failures)
    lower, upper = np.float64(table.bounds[state, 0]), 1 - np.float64(table.bounds[state, 1])
    if lower > 0 and upper - lower <= tolerance:
        return float(lower), float(upper)
    problem = table.discount, math.inf, tolerance, cache
    return index_bracket(table.priors, arm, successes, failures, *problem)


@array_kernel
def _share_if_clear(
    width: Any,
    allocated: Floats,
    successes: Floats,
    failures: Floats,
    available: Any,
    table: IndexTable,
    chances: Floats,
) -> int:
    """Return how many runs are left IN_DOUBT."""
    arms, doubts = len(width) or len(chances), 0
    for run in range(chances.shape[1]):
        pulls, leader, best = _pulls_left(table, arms, allocated, run), 0, -1.0
        for arm in range(arms):
            state = _state(table, arm, pulls, successes[arm, run], failures[arm, run])
            lower = np.float64(table.bounds[state, 0])
            is_ahead = available[arm, run] & (lower > best)
            leader, best = state if is_ahead else leader, lower if is_ahead else best
        leaders, is_doubtful = 0.0, leader == 0
        for arm in range(arms):
            state = _state(table, arm, pulls, successes[arm, run], failures[arm, run])
            is_near = best - (1 - np.float64(table.bounds[state, 1])) <= 2 * TIE
            leaders += 1.0 if available[arm, run] & (state == leader) else 0.0
            is_doubtful |= available[arm, run] & (state != leader) & is_near
        for arm in range(arms):
            state = _state(table, arm, pulls, successes[arm, run], failures[arm, run])
            chance = 1 / leaders if available[arm, run] & (state == leader) else 0.0
            chances[arm, run] = IN_DOUBT if is_doubtful else chance
        doubts += is_doubtful
    return doubts


@array_kernel
def _settle(
    deciding: Any,
    explain: bool,
    allocated: Floats,
    successes: Floats,
    failures: Floats,
    available: Any,
    table: IndexTable,
    cache: Floats,
    advice: ManyAdvice,
) -> None:
    chances, arms = advice.probabilities, len(allocated)
    for run in range(len(deciding)):
        if not (deciding[run] and (explain or chances[0, run] == IN_DOUBT)):
            continue
        pulls = _pulls_left(table, arms, allocated, run)
        lower, upper = advice.scores[:, run], chances[:, run]
        for arm in range(arms):
            state = _state(table, arm, pulls, successes[arm, run], failures[arm, run])
            lower[arm], upper[arm] = table.bounds[state, 0], 1 - np.float64(table.bounds[state, 1])
        counts = successes[:, run], failures[:, run], available[:, run]
        problem = table.priors, table.discount, float(pulls) if table.horizon else math.inf
        leader = rank_by_index(*problem, *counts, explain, cache, lower, upper)
        for arm in range(arms):
            state = _state(table, arm, pulls, successes[arm, run], failures[arm, run])
            if state:
                table.bounds[state, 0] = _rounded_down(lower[arm])
                table.bounds[state, 1] = _rounded_down(1 - upper[arm])
        share_among_leaders(table.priors, *counts, leader, lower, upper)


@inline_kernel
def _pulls_left(table: IndexTable, arms: int, allocated: Floats, run: int) -> int:
    taken = 0.0
    for arm in range(arms):
        taken += allocated[arm, run]
    return max(table.horizon - int(taken), 0)


@inline_kernel
def _state(table: IndexTable, arm: int, pulls: int, successes: float, failures: float) -> Any:
    place = table.starts[arm] + (pulls * table.side + int(successes)) * table.side + int(failures)
    return np.uint64(place if max(successes, failures) < table.side else 0)


@inline_kernel
def _rounded_down(bound: Any) -> Any:
    """Leave room for the rounding to 32 bits, which is at most one part in 2^24."""
    return bound * (1 - 2.0**-23)
