"""Intervals that allow for who happened to take part, and not only for how they were shuffled."""

import math
from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy import special

from trialalloc.arrays import Floats
from trialalloc.simulation.measures import measures
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.sharing import Effort, in_order
from trialalloc.simulation.worlds import World
from trialalloc.statistics.intervals import LEVEL

MAX_SAMPLES = 100_000
PARTICIPANTS = 10_000  # replayed on each sample, in at least FEWEST_RUNS and at most MOST_RUNS
FEWEST_RUNS, MOST_RUNS = 8, 100


class Interval(NamedTuple):
    low: float
    high: float


def bootstrap(runner: Runner, world: World, samples: int, effort: Effort) -> Floats:
    """[sample, quantity]: the mean outcome, then each arm's share, averaged over some runs on a
    sample drawn within the arms. Every design gets the same samples."""
    protocol, tape = runner.design.protocol, world.tape
    runs = min(max(PARTICIPANTS // world.size, FEWEST_RUNS), MOST_RUNS)
    arms = np.asarray(tape.rows["arm"], np.int64)
    members = [np.flatnonzero(arms == k) for k in np.argsort(protocol.arms)]
    # As if each arm had half a success and half a failure more, or one with no failures would vary
    # not at all.
    known = np.bincount(arms[~np.isnan(tape.rows["value"])], minlength=len(protocol.arms))
    unseen = 1 / (1 + known.take(arms))

    def replayed(sample: int) -> list[float]:
        luck, drawn = np.random.default_rng([effort.seed, sample]), np.arange(len(arms))
        for rows in members:
            drawn[rows] = luck.choice(rows, len(rows))
        people = tape.rows[drawn]
        if not world.is_normal:
            invented = (luck.random(len(arms)) < unseen) & ~np.isnan(people["value"])
            people["value"][invented] = luck.integers(2, size=invented.sum())
        levels = tape.levels[drawn] if len(tape.levels) else tape.levels
        other = world._replace(tape=tape._replace(rows=people, levels=levels))
        output = runner.run(other, effort.seed, effort.runs + sample * runs, runs)
        measured = measures(protocol, output.runs, output.arms)
        counted = measured["has_mean"].astype(bool)
        mean = measured["mean"][counted].mean() if counted.any() else np.nan
        return [mean, *(measured[f"share.{arm}"].mean() for arm in protocol.arms)]

    found = []
    jobs = ((sample,) for sample in range(samples))
    with closing(in_order([runner], effort, replayed, jobs)) as results:
        for result in results:
            found.append(result)
            effort.progress(len(found) / samples)
    return np.array(found)


def interval(samples: Floats, estimate: float, smallest_arm: int) -> Interval:
    """Percentiles, widened for a small arm as Student's t would, and to hold the estimate."""
    freedom = max(smallest_arm - 1, 1)
    reach = math.sqrt(1 + 1 / freedom) * special.stdtrit(freedom, (1 - LEVEL) / 2)
    tail = float(special.ndtr(reach))
    low, high = np.nanquantile(samples, [tail, 1 - tail], method="weibull")
    return Interval(min(float(low), estimate), max(float(high), estimate))
