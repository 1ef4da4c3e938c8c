"""The verdict on each simulated trial: the one that its real analysis would reach."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from trialalloc.arrays import Bools, Floats, Integers
from trialalloc.decision import verdict
from trialalloc.decision.comparisons import Sample, adjusted_contrast, cells_of, pooled_leads
from trialalloc.decision.design import Design
from trialalloc.decision.verdict import ADJUSTED, ORDINARY, RERUN, RULE, Claims
from trialalloc.errors import InvalidInputError
from trialalloc.progress import unreported
from trialalloc.protocol import Protocol
from trialalloc.protocol.analysis import EXACT_TESTS
from trialalloc.protocol.looks import EQUIVALENCE, FUTILITY, INFERIORITY
from trialalloc.protocol.ranked import Ranked
from trialalloc.simulation.engine.driver import FULL, Runs
from trialalloc.simulation.engine.recorded import Rerun
from trialalloc.simulation.engine.source import Source
from trialalloc.simulation.engine.tape import blank_tape
from trialalloc.simulation.enumeration import obstacle_to_enumerating
from trialalloc.simulation.exact_tests import MAX_SIZE, ExactNull
from trialalloc.simulation.measures import Finished, ordinary_p_value
from trialalloc.simulation.rerandomisation import (
    Stage,
    as_rerun,
    extremes_of,
    observed_extremes,
    run_through,
    with_spreads,
)
from trialalloc.simulation.runner import Runner
from trialalloc.statistics.ties import is_at_least
from trialalloc.text import quoted

MAX_RERUN_PARTICIPANTS = 10**10
BEYOND = 20  # so many reruns beyond the trial put its p-value above the level
FIRST_RERUNS = 16
DOUBT = 0.002  # Were a p-value just at the level, reruns would settle it early this seldom.


def method_of(design: Design) -> str | None:
    return verdict.method_for([design], design.protocol.size, design.protocol.analysis.test)


def needs_trace(design: Design, method: str | None) -> bool:
    """Whether the verdict needs each participant, and not only the arms' sums."""
    protocol = design.protocol
    has_terms = protocol.adjusted_factors or protocol.covariates
    has_groups = protocol.has_periods or design.strata > 1
    is_ranked = isinstance(protocol.outcome, Ranked)
    return is_ranked or method == RERUN or (method == ADJUSTED and bool(has_terms or has_groups))


def reruns_for(protocol: Protocol) -> int:
    """Return the most that a simulated trial has: 799 for a one-sided 2.5% test."""
    return math.ceil(BEYOND * protocol.analysis.sides / protocol.analysis.alpha) - 1


def prepare_test(runner: Runner, source: Source, method: str | None, runs: int) -> None:
    """Refuse a test that cannot be had, or afforded; and work out an exact one's p-values."""
    protocol = runner.design.protocol
    if method == RERUN and runs * source.size * reruns_for(protocol) > MAX_RERUN_PARTICIPANTS:
        most = MAX_RERUN_PARTICIPANTS // (source.size * reruns_for(protocol))
        raise InvalidInputError(
            f"With a re-randomisation test, {most:,} runs is the most that can be had."
        )
    if method not in EXACT_TESTS:
        return
    obstacle = obstacle_to_enumerating(runner.design, protocol.size, MAX_SIZE)
    if not obstacle and (source.is_delayed or source.loses_some):
        obstacle = "a scenario has delay or dropout"
    if obstacle:
        raise InvalidInputError(f"{quoted(protocol.name)} cannot have an exact test: {obstacle}.")
    if runner.exact_test is None:
        null = ExactNull(runner.design, protocol.size, unreported)
        every = null.p_values(str(method), np.arange(len(null.chances)))
        runner.exact_test = lambda *state: every[null.states(*state)]


def claims_of(runner: Runner, runs: Runs, method: str | None, seed: int, first: int) -> Claims:
    protocol = runner.design.protocol
    if method == RULE:
        return verdict.by_rule(runs.superior, runs.worst)
    done = Finished.of(runs)
    were_kept = runs.open_arms & ~np.isin(runs.ending, (INFERIORITY, FUTILITY, EQUIVALENCE))
    if method is None or not needs_trace(runner.design, method):
        prepare_test(runner, runs.source, method, 0)
        return claims_from_sums(runner, done, method, were_kept)
    sample, arms = sample_of(runs)
    if method == ADJUSTED:
        return verdict.by_adjusted_test(protocol, sample.adjusted(arms), were_kept)
    if method == ORDINARY:
        return verdict.by_one_test(
            protocol, method, sample.ordinary_p_values(arms), sample.leads(arms)
        )
    has_stopped = (runs.enrolled < protocol.size) & (runs.ending != FULL)
    found = sample.extremes(arms, np.arange(arms.shape[1]))
    seen = observed_extremes(protocol, found, has_stopped, runs.selected)
    stage = Stage(_rerunner(runner), _rerun_of(runs))
    p_values = rerun_p_values([stage], sample, arms, seen, seed + 2**62, first)
    return verdict.by_one_test(protocol, RERUN, p_values, sample.leads(arms))


def claims_from_sums(
    runner: Runner, done: Finished, method: str | None, were_kept: Bools
) -> Claims:
    """An exact test must have been prepared."""
    protocol = runner.design.protocol
    if method is None:
        return verdict.by_rule(np.zeros(done.observed.shape, np.bool_))
    cells = cells_of(protocol, done.observed[None], done.sums[None])
    if method == ADJUSTED:
        return verdict.by_adjusted_test(protocol, adjusted_contrast(protocol, cells), were_kept)
    if method in EXACT_TESTS:
        assert runner.exact_test is not None
        state = done.allocated[0].astype(np.int64), *done.sums[0].astype(np.int64)
        p_values = runner.exact_test(*state)
    else:
        p_values = ordinary_p_value(protocol, done.observed, done.sums, protocol.analysis.statistic)
    return verdict.by_one_test(protocol, method, p_values, pooled_leads(protocol, cells))


def sample_of(runs: Runs) -> tuple[Sample, Integers]:
    """Return the runs' participants, and their arms."""
    assert runs.trace is not None
    people = runs.trace
    longest = max(int(runs.enrolled.max()), 1)
    is_used = np.arange(longest)[:, None] < runs.enrolled
    sample = people.sample(longest, values=runs.known_values)
    return sample, np.where(is_used, people.arms[:longest], np.int8(-1))


def rerun_p_values(
    stages: Sequence[Stage], sample: Sample, arms: Any, seen: Floats, seed: int, first: int
) -> Floats:
    """Return each trial's. Only those that pass with their outcomes fixed need more reruns."""
    p_values = _settled(stages, sample, seen, np.arange(seen.shape[1]), seed, first)
    if spreads := sample.spreads(arms):
        passing = np.flatnonzero(p_values <= sample.protocol.analysis.alpha)
        again = _settled(with_spreads(stages, spreads), sample, seen, passing, seed, first)
        p_values[passing] = np.maximum(p_values, again)[passing]
    return p_values


def _settled(
    stages: Sequence[Stage], sample: Sample, seen: Floats, among: Integers, seed: int, first: int
) -> Floats:
    """Rerun many trials together, in rounds. Each leaves as soon as it is plain on which side of
    the level it lies, so a p-value that is far from the level is a rough one.

    `seen` is each trial's extremes. One that cannot be rerun, as its policy would wait, gets 1.
    """
    plan = sample.protocol.analysis
    most = reruns_for(sample.protocol)
    seen = seen[: plan.sides]
    trials = seen.shape[1]
    beyond = np.zeros(seen.shape)
    p_values = np.ones(trials)
    at_once = min(runner.most_at_once(source) for runner, source in stages)
    undecided = among
    so_far = 0
    while so_far < most and len(undecided):
        more = min(most - so_far, so_far or FIRST_RERUNS)
        owners = np.repeat(undecided, more)
        numbers = (first + owners) * most + so_far + np.tile(np.arange(more), len(undecided))
        for start in range(0, len(owners), at_once):
            own = owners[start : start + at_once]
            theirs = [Stage(runner, replace(source, owners=own)) for runner, source in stages]
            reruns, have_waited = run_through(theirs, seed, numbers[start : start + at_once])
            values = extremes_of(reruns, sample, own)[: plan.sides]
            for side, are_beyond in enumerate(is_at_least(values, seen[:, own])):
                beyond[side] += np.bincount(own, are_beyond + most * have_waited, trials)
        so_far += more
        counts = beyond[:, undecided].min(axis=0).clip(max=so_far).astype(np.int64)
        p_values[undecided] = np.minimum(plan.sides * (1 + counts) / (1 + so_far), 1)
        tail = plan.alpha / plan.sides
        is_above = (1 + counts > tail * (1 + most)) | (
            special.bdtrc(counts - 1, so_far, tail) < DOUBT
        )
        is_below = special.bdtr(counts, so_far, tail) < DOUBT
        undecided = undecided[~(is_above | is_below)]
    return p_values


def _rerunner(runner: Runner) -> Runner:
    if runner.rerunner is None:
        design = as_rerun(runner.design)
        runner.rerunner = runner if design is runner.design else Runner(design)
    return runner.rerunner


def _rerun_of(trials: Runs) -> Rerun:
    """Return each simulated trial's participants as a tape, and all the tapes end to end."""
    assert trials.trace is not None
    people = trials.trace
    sizes = trials.enrolled
    longest = max(int(sizes.max()), 1)
    tape = blank_tape(longest * len(sizes))
    # A short trial's unused rows take the longest one's times, so that they can stay in step.
    is_used = np.arange(longest)[:, None] < sizes
    fullest = [sizes.argmax()]
    times, dues = (
        np.where(is_used, each[:longest], each[:longest, fullest])
        for each in (people.times, people.dues)
    )
    tape.rows["value"] = people.values[:longest].T.ravel()
    tape.rows["delay"] = (dues - times).T.ravel()
    if trials.source.is_delayed:
        tape.arrivals["time"] = times.T.ravel()
    else:
        tape.arrivals["time"] %= longest
    levels: Any = people.levels[:, :longest].T.reshape(len(tape.rows), -1)
    arms = len(trials.design.protocol.arms)
    return Rerun(
        size=longest,
        tape=tape._replace(levels=levels),
        arms=arms,
        copies=len(sizes),
        sizes=sizes,
        followed=trials.design.protocol.followed,
    )
