"""Each test that a trial's design allows, and the reason for each that it does not."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from trialalloc.analysis.dataset import Dataset
from trialalloc.arrays import Floats
from trialalloc.decision.verdict import ADJUSTED, RERUN, Claims, by_adjusted_test
from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.protocol.analysis import EXACT_TESTS
from trialalloc.protocol.ranked import Ranked
from trialalloc.remedies import in_plain_words
from trialalloc.simulation.enumeration import obstacle_to_enumerating
from trialalloc.simulation.exact_tests import MAX_SIZE, ExactNull
from trialalloc.simulation.measures import ordinary_p_value
from trialalloc.simulation.parallel import RunOptions
from trialalloc.simulation.rerandomisation import (
    Reruns,
    enumerated,
    observed_extremes,
    sampled,
    with_spreads,
)

RERUN_GIVEN_SIZES = "re-randomisation-conditional"
FEWEST_ALIKE = 200  # reruns with the trial's own arm sizes
UNASKED_EXACT_SIZE = 200  # above it, an exact test is worked out only if it is named

_NO_DRIFT = "It assumes that each arm's success rate was constant, with no drift."
_ASSUMES = {
    RERUN: "It assumes only that this design made the allocations, and withstands drift.",
    RERUN_GIVEN_SIZES: "The same, among reruns with the trial's own arm sizes.",
    "exact-conditional": f"Given the total successes and the arms' sizes. {_NO_DRIFT}",
    "exact-given-total": f"Given the total successes. {_NO_DRIFT}",
    "exact-unconditional": f"At the least favourable common rate. {_NO_DRIFT}",
    ADJUSTED: (
        "It assumes large samples, allocation that ignored outcomes, and no look for superiority."
    ),
    "ordinary": "It assumes large samples, the same chances for everyone, and no looks.",
    "fisher": "It assumes the same chances for everyone, and no looks.",
}


@dataclass(frozen=True)
class Test:
    p_value: float
    se: float | None  # its Monte Carlo error, if it has any
    valid: bool  # for this design
    assumes: str
    reruns: int | None = None  # sampled, or enumerated
    # The statistic's values under the null, and their chances.
    null: tuple[Floats, Floats] | None = field(default=None, compare=False, repr=False)
    least_p_value: float = 0.0  # that any arms could have given, on these outcomes


Found = Iterator[tuple[str, Test | str]]  # a name, and its result or why there is none


def statistic_of(dataset: Dataset) -> float:
    """Return the highest of the arms' against control; NaN if there is none."""
    tested = dataset.tested
    return float(np.fmax.reduce(tested.sample.statistics(tested.arms[:, None])[:, 0]))


def extremes_in(dataset: Dataset) -> Floats:
    """Return, for each side, what its reruns are compared with."""
    tested = dataset.tested
    return tested.sample.extremes(tested.arms[:, None], np.zeros(1, np.int64))[:, 0]


def adjusted_claims(dataset: Dataset) -> Claims:
    protocol = dataset.protocol
    were_kept = np.array([[k not in dataset.given_up] for k in range(len(protocol.arms))])
    return by_adjusted_test(protocol, dataset.sample.adjusted(dataset.arms[:, None]), were_kept)


def tests_of(dataset: Dataset, options: RunOptions) -> Found:
    yield from _rerandomised(dataset, options.part(0, 2))
    yield from _exact(dataset, options.part(1, 2))
    yield ADJUSTED, _adjusted(dataset)
    yield from _ordinary(dataset)


def _rerandomised(dataset: Dataset, options: RunOptions) -> Found:
    """A measured outcome is rerun twice: as it was, and with each arm's own spread. The first is
    exact if the arms are alike, and the second is near enough if only their means are."""
    dataset = dataset.tested
    ways = [dataset.stages]
    if spreads := dataset.sample.spreads(dataset.arms[:, None]):
        ways.append(with_spreads(dataset.stages, spreads))
    try:
        _require_rerunnable(dataset)
        every = [
            enumerated(stages, dataset.sample)
            or sampled(stages, dataset.sample, options.part(place, len(ways)))
            for place, stages in enumerate(ways)
        ]
    except PolicyError as error:
        yield from ((name, error.worded(in_plain_words)) for name in (RERUN, RERUN_GIVEN_SIZES))
        return
    has_stopped = dataset.stopped_at is not None
    seen = observed_extremes(dataset.protocol, extremes_in(dataset), has_stopped, dataset.selected)
    yield RERUN, _weakest([_among_all(dataset, reruns, seen) for reruns in every])
    yield RERUN_GIVEN_SIZES, _weakest([_given_sizes(dataset, reruns, seen) for reruns in every])


def _require_rerunnable(dataset: Dataset) -> None:
    rules = [design.protocol.stopping for design in dataset.designs]
    if any(rule and rule.needs_history for rule in rules):
        raise PolicyError("The stopping rule has a test of its own.")
    if dataset.obstacle:
        raise PolicyError(f"The design cannot be rerun: {dataset.obstacle}.")


def _weakest(tests: list[Test | str]) -> Test | str:
    return max(tests, key=lambda test: math.inf if isinstance(test, str) else test.p_value)


def _among_all(dataset: Dataset, reruns: Reruns, seen: Floats) -> Test:
    sides = dataset.protocol.analysis.sides
    count = reruns.sizes.shape[1]
    chances = np.full(count, 1 / count) if reruns.chances is None else reruns.chances
    assumes = _ASSUMES[RERUN]
    if len(dataset.protocol.arms) > 2:
        assumes += " It tests that no arm differs, and does not say which does."
    null = reruns.extremes[0], chances
    least, _ = reruns.p_value(np.maximum(reruns.extremes.max(axis=1), seen), sides)
    return Test(*reruns.p_value(seen, sides), True, assumes, count, null, least)


def _given_sizes(dataset: Dataset, reruns: Reruns, seen: Floats) -> Test | str:
    if dataset.stopped_at is not None or dataset.has_looks:
        return "The design can stop early."
    sizes = np.bincount(dataset.arms, minlength=len(dataset.protocol.arms))
    alike = (reruns.sizes == sizes[:, None]).all(axis=0)
    if alike.sum() < (FEWEST_ALIKE if reruns.chances is None else 1):
        return f"Too few reruns ({alike.sum()}) had the trial's arm sizes. Ask for more runs."
    found = reruns.p_value(seen, dataset.protocol.analysis.sides, alike)
    return Test(*found, True, _ASSUMES[RERUN_GIVEN_SIZES], int(alike.sum()))


def _exact(dataset: Dataset, options: RunOptions) -> Found:
    limit = MAX_SIZE if dataset.protocol.analysis.test in EXACT_TESTS else UNASKED_EXACT_SIZE
    obstacle, (observed, sums) = _against_exact(dataset, limit), dataset.sums
    try:
        if not obstacle:
            null = ExactNull(dataset.stages[0].runner.design, len(dataset.arms), options.progress)
    except InvalidInputError:
        obstacle = "its policy can stop the trial, or wait"
    if obstacle:
        yield from ((name, f"The trial cannot be enumerated: {obstacle}.") for name in EXACT_TESTS)
        return
    (state,) = states = null.states(observed[0].astype(np.int64), *sums[0].astype(np.int64))
    for name in EXACT_TESTS:
        if state < 0:
            yield name, "Its final counts are too unlikely under its design to be computed."
            continue
        groups = null.groups(name)
        alike = groups == groups[state]
        spread = null.extremes[0, alike], null.chances[alike] / null.chances[alike].sum()
        p_value = float(null.p_values(name, states)[0])
        # The unconditional test compares the trial with other totals of successes too.
        least = (
            0.0
            if name == "exact-unconditional"
            else null.p_values(name, np.flatnonzero(alike)).min()
        )
        yield name, Test(p_value, None, True, _ASSUMES[name], None, spread, float(least))


def _against_exact(dataset: Dataset, limit: int) -> str:
    if dataset.obstacle:
        return dataset.obstacle
    (runner, source), *later = dataset.stages
    obstacles = {
        "it was amended, or an outcome was corrected": bool(later),
        "it stopped early": dataset.stopped_at is not None,
        "some outcomes are not known": np.isnan(dataset.values).any(),
        "some outcomes came after the next allocation": source.is_delayed,
        "an arm was unavailable": len(source.tape.available) > 0,
        "some were allocated elsewhere": source.tape.rows["fixed"].any(),
    }
    own = obstacle_to_enumerating(runner.design, source.size, limit)
    return own or next((obstacle for obstacle, present in obstacles.items() if present), "")


def _adjusted(dataset: Dataset) -> Test:
    p_values = adjusted_claims(dataset).p_values
    assert p_values is not None
    designs = dataset.designs
    is_valid = not (dataset.adaptive or dataset.spoilt or dataset.look) and not any(
        design.protocol.has_superiority_rule for design in designs
    )
    return Test(float(p_values[0]), None, is_valid, _ASSUMES[ADJUSTED])


def _ordinary(dataset: Dataset) -> Found:
    protocol = dataset.protocol
    statistics = {"ordinary": protocol.analysis.statistic}
    if "successes" in protocol.outcome.statistics:
        statistics["fisher"] = "successes"
    is_valid = dataset.has_same_chances and not dataset.has_looks
    for name, statistic in statistics.items():
        if isinstance(protocol.outcome, Ranked):
            p_values = dataset.sample.ordinary_p_values(dataset.arms[:, None])
        else:
            p_values = ordinary_p_value(protocol, *dataset.sums, statistic)
        yield name, Test(float(p_values[0]), None, is_valid, _ASSUMES[name])
