"""Each test that a trial's design allows, and the reason for each that it does not."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from trialalloc.analysis.subject import Subject
from trialalloc.arrays import Floats
from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.protocol.analysis import EXACT_TESTS
from trialalloc.simulation.enumeration import obstacle_to_enumerating
from trialalloc.simulation.exact_tests import MAX_SIZE, ExactNull
from trialalloc.simulation.measures import extremes, ordinary_p_value
from trialalloc.simulation.parallel import Effort
from trialalloc.simulation.rerandomisation import enumerated, observed_extremes, sampled

RERUN, RERUN_GIVEN_SIZES = "re-randomisation", "re-randomisation-conditional"
FEWEST_ALIKE = 200  # reruns with the trial's own arm sizes
UNASKED_EXACT_SIZE = 200  # above it, an exact test is worked out only if it is the headline

_NO_DRIFT = "It assumes that each arm's success rate was constant, with no drift."
_ASSUMES = {
    RERUN: "It assumes only that this design made the allocations, and withstands drift.",
    RERUN_GIVEN_SIZES: "The same, among reruns with the trial's own arm sizes.",
    "exact-conditional": f"Given the total successes and the arms' sizes. {_NO_DRIFT}",
    "exact-given-total": f"Given the total successes. {_NO_DRIFT}",
    "exact-unconditional": f"At the least favourable common rate. {_NO_DRIFT}",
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


Found = Iterator[tuple[str, Test | str]]  # a name, and its result or why there is none


def statistic_of(subject: Subject) -> Floats:
    """[side]"""
    return extremes(subject.protocol, *subject.tested.sums)[:, 0]


def preferred(subject: Subject) -> list[str]:
    """Which test heads the analysis. It follows from the design alone, and never from a result."""
    designs = [stage.runner.design for stage in subject.stages]
    # Rerunning a rule that leaves nothing to chance gives almost nothing to compare with.
    is_rigid = any(design.deterministic and not design.rules.floor for design in designs)
    stated = subject.protocol.analysis.test
    return [*filter(None, [stated]), *["exact-given-total"] * is_rigid, RERUN]


def tests_of(subject: Subject, effort: Effort) -> Found:
    yield from _rerandomised(subject, effort.part(0, 2))
    yield from _exact(subject, effort.part(1, 2))
    yield from _ordinary(subject)


def _rerandomised(subject: Subject, effort: Effort) -> Found:
    protocol, subject = subject.protocol, subject.tested
    try:
        if subject.obstacle:
            raise PolicyError(f"The design cannot be rerun: {subject.obstacle}.")
        reruns = enumerated(subject.stages) or sampled(subject.stages, effort)
    except PolicyError as error:
        yield from ((name, str(error)) for name in (RERUN, RERUN_GIVEN_SIZES))
        return
    seen = observed_extremes(
        protocol, statistic_of(subject), subject.stopped_at is not None, subject.selected
    )
    count, sides = reruns.sizes.shape[1], protocol.analysis.sides
    chances = np.full(count, 1 / count) if reruns.chances is None else reruns.chances
    several = " It tests that no arm differs, and does not say which does." * (
        len(protocol.arms) > 2
    )
    null = reruns.extremes[0], chances
    yield RERUN, Test(*reruns.p_value(seen, sides), True, _ASSUMES[RERUN] + several, count, null)
    sizes = np.bincount(subject.arms, minlength=len(protocol.arms))
    alike = (reruns.sizes == sizes[:, None]).all(axis=0)
    if subject.stopped_at is not None or subject.has_looks:
        yield RERUN_GIVEN_SIZES, "The design can stop early."
    elif alike.sum() < (FEWEST_ALIKE if reruns.chances is None else 1):
        yield (
            RERUN_GIVEN_SIZES,
            f"Too few reruns ({alike.sum()}) had the trial's arm sizes. Give more --runs.",
        )
    else:
        found = reruns.p_value(seen, sides, alike)
        yield RERUN_GIVEN_SIZES, Test(*found, True, _ASSUMES[RERUN_GIVEN_SIZES], int(alike.sum()))


def _exact(subject: Subject, effort: Effort) -> Found:
    limit = MAX_SIZE if preferred(subject)[0] in EXACT_TESTS else UNASKED_EXACT_SIZE
    obstacle, (observed, sums) = _against_exact(subject, limit), subject.sums
    try:
        if not obstacle:
            null = ExactNull(subject.stages[0].runner.design, len(subject.arms), effort.progress)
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
        yield name, Test(p_value, None, True, _ASSUMES[name], None, spread)


def _against_exact(subject: Subject, limit: int) -> str:
    if subject.obstacle:
        return subject.obstacle
    (runner, source), *later = subject.stages
    obstacles = {
        "it was amended, or an outcome was corrected": bool(later),
        "it stopped early": subject.stopped_at is not None,
        "some outcomes are not known": np.isnan(subject.values).any(),
        "some outcomes came after the next allocation": source.is_delayed,
        "an arm was unavailable": len(source.tape.available) > 0,
        "some were allocated elsewhere": source.tape.rows["fixed"].any(),
    }
    own = obstacle_to_enumerating(runner.design, source.size, limit)
    return own or next((obstacle for obstacle, present in obstacles.items() if present), "")


def _ordinary(subject: Subject) -> Found:
    protocol = subject.protocol
    statistics = {"ordinary": protocol.analysis.statistic} | (
        {"fisher": "successes"} if "successes" in protocol.outcome.statistics else {}
    )
    for name in ["fisher"] if statistics["ordinary"] == "successes" else statistics:
        p_value = float(ordinary_p_value(protocol, *subject.sums, statistics[name])[0])
        yield name, Test(p_value, None, subject.steady, _ASSUMES[name])
