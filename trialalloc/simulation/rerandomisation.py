"""Rerunning a trial's own design on its own participants, whose outcomes are held fixed.

A correction or an amendment makes a live policy start again from the whole history. So a rerun goes
in stages: each one goes back over the arms that the earlier ones chose, and then carries on.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Bools, Floats, Integers
from trialalloc.decision.comparisons import Sample
from trialalloc.decision.design import Design
from trialalloc.errors import PolicyError
from trialalloc.protocol import Protocol
from trialalloc.simulation.engine.driver import FULL, Runs
from trialalloc.simulation.engine.recorded import InOrder, Rerun
from trialalloc.simulation.parallel import RunOptions, chunks_of, in_order
from trialalloc.simulation.runner import Runner
from trialalloc.statistics.spreads import Spreads
from trialalloc.statistics.ties import is_at_least

MAX_PATHS = 2**14
MAX_ENUMERATED = 30_000_000  # participants, over all the steps


class Stage(NamedTuple):
    runner: Runner
    source: Rerun  # of everyone up to its end


class Reruns(NamedTuple):
    """Each array is by run."""

    extremes: Floats  # [side, run]
    sizes: Any  # [arm, run]
    chances: Floats | None = None  # if every possible run is here

    def p_value(
        self, seen: Floats, sides: int, among: Any = slice(None)
    ) -> tuple[float, float | None]:
        """And its Monte Carlo error. The real trial counts as a run, so that the test is valid."""
        beyond = is_at_least(self.extremes[:sides, among], seen[:sides, None])
        if self.chances is not None:
            tail = (beyond @ self.chances[among]).min() / self.chances[among].sum()
            return min(float(sides * tail), 1.0), None
        tail = (1 + beyond.sum(axis=1).min()) / (1 + beyond.shape[1])
        error = (tail * (1 - tail) / beyond.shape[1]) ** 0.5
        return min(float(sides * tail), 1.0), float(sides * error)


def as_rerun(design: Design) -> Design:
    """Return the design that reruns follow: without any advice that a committee can decline."""
    protocol = design.protocol
    if not protocol.stopping or not is_advisory(protocol):
        return design
    binding = protocol.replace(stopping=protocol.stopping.binding_part())
    return Design(binding, design.policy, design.rules_revision)


def is_advisory(protocol: Protocol) -> bool:
    return protocol.stopping is not None and protocol.stopping.is_advisory(protocol)


def with_spreads(stages: Sequence[Stage], spreads: Spreads) -> list[Stage]:
    return [Stage(runner, replace(source, spreads=spreads)) for runner, source in stages]


def sampled(stages: Sequence[Stage], sample: Sample, options: RunOptions) -> Reruns:
    options.require_affordable(stages[-1].source.size)
    most = min(runner.most_at_once(source) for runner, source in stages)
    jobs = ((stages, sample, options.seed, *chunk) for chunk in chunks_of(options.runs, most))
    parts = []
    with closing(in_order([stage.runner for stage in stages], options, rerun, jobs)) as results:
        for part in results:
            parts.append(part)
            options.progress(len(parts) * parts[0].sizes.shape[1] / options.runs)
    return Reruns(
        np.hstack([part.extremes for part in parts]), np.hstack([part.sizes for part in parts])
    )


def rerun(stages: Sequence[Stage], sample: Sample, seed: int, first: int, count: int) -> Reruns:
    runs, have_waited = run_through(stages, seed, np.arange(first, first + count))
    _require_no_waiting(have_waited)
    return _scored(runs, sample)


def run_through(stages: Sequence[Stage], seed: int, numbers: Integers) -> tuple[Runs, Bools]:
    """Return the last stage's finished runs; and those whose policy waited in any stage."""
    runs = None
    have_waited = np.zeros(len(numbers), np.bool_)
    for stage in stages:
        runs = stage.runner.finish(resumed(stage, runs, seed, numbers))
        have_waited |= runs.turned_away > 0
    assert runs is not None
    return runs, have_waited


def resumed(stage: Stage, earlier: Runs | None, seed: int, numbers: Integers, **kept: bool) -> Runs:
    """Return the stage's runs, about to go back over the arms that `earlier` gave."""
    if earlier is None:
        return stage.runner.begin(stage.source, seed, numbers, **kept)
    runs = stage.runner.begin(
        replace(stage.source, earlier=arms_in(earlier)), seed, numbers, **kept
    )
    runs.inherit(earlier)
    return runs


def arms_in(reruns: Runs) -> Any:
    """Return [participant, run]."""
    assert isinstance(reruns.arrivals, InOrder)
    return reruns.arrivals.given


def enumerated(stages: Sequence[Stage], sample: Sample) -> Reruns | None:
    """Return every sequence of arms that the design could give; or None, if there are too many."""
    designs = [stage.runner.design for stage in stages]
    if any(design.prepared.uniforms or design.needs_history for design in designs):
        return None
    runs = None
    chances = np.ones(1)
    work = 0
    for stage in stages:
        runs = resumed(stage, runs, 0, np.arange(len(chances)))
        while runs.next_decision():
            _require_no_waiting(runs.turned_away)
            if not runs.is_settled:
                work += runs.arrival * len(chances)
                if len(chances) > MAX_PATHS or work > MAX_ENUMERATED:
                    return None
                runs, chances = _branched(runs, chances)
            runs.enrol()
        runs.close()
    assert runs is not None
    return _scored(runs, sample)._replace(chances=chances)


def _branched(runs: Runs, chances: Floats) -> tuple[Runs, Floats]:
    """Give each arm that a run could have drawn a run of its own."""
    has_nobody = runs.people.arms < 0
    only_first = np.arange(len(runs.step.final))[:, None] == 0
    possible = np.where(has_nobody, only_first, runs.step.final).T
    parents, arms = np.nonzero(possible)
    if len(parents) > len(chances):
        runs = runs.branched(parents)
    runs.people.arms[:] = np.where(has_nobody[parents], -1, arms)
    return runs, chances[parents] * possible[parents, arms]


def _require_no_waiting(waits: Any) -> None:
    if waits.any():
        raise PolicyError(
            "Re-randomisation cannot be used: on other arms, the policy would have waited."
        )


def _scored(runs: Runs, sample: Sample) -> Reruns:
    arms = arms_in(runs)
    sizes = np.array([(arms == k).sum(axis=0) for k in range(len(sample.protocol.arms))])
    return Reruns(extremes_of(runs, sample, np.zeros(arms.shape[1], np.int64)), sizes)


def extremes_of(reruns: Runs, sample: Sample, owners: Integers) -> Floats:
    """A run that stops early counts as the most extreme for the arm that it selects."""
    stopped = stopped_early(sample.protocol, reruns.selected)
    assert isinstance(reruns.source, Rerun)
    if spreads := reruns.source.spreads:
        found = sample.extremes_with(spreads, arms_in(reruns), owners)
    else:
        found = sample.extremes(arms_in(reruns), owners)
    return np.where(reruns.ending != FULL, stopped, found)


def stopped_early(protocol: Protocol, selected: Any) -> Floats:
    """[side, run]"""
    by_control = selected == protocol.control_number
    return np.where([(selected >= 0) & ~by_control, by_control], np.inf, -np.inf)


def observed_extremes(protocol: Protocol, found: Floats, stopped: Any, selected: Any) -> Floats:
    """A real trial's extremes. If it stopped early, only a side that it stopped for can count."""
    return np.where(stopped, np.minimum(found, stopped_early(protocol, np.array(selected))), found)
