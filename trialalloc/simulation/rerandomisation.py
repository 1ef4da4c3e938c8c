"""Rerunning a trial's own design on its own participants, whose outcomes are held fixed.

A correction or an amendment makes a live policy start again from the whole history. So a rerun goes
in stages: each one goes back over the arms that the earlier ones chose, and then carries on.
"""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Floats
from trialalloc.decision.design import Design
from trialalloc.decision.looks import GO_ON
from trialalloc.errors import PolicyError
from trialalloc.protocol import Protocol
from trialalloc.simulation.lanes import FULL, Output
from trialalloc.simulation.measures import pooled
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.sharing import Effort, chunks_of, in_order
from trialalloc.simulation.worlds import World
from trialalloc.statistics.contrasts import extremes, is_at_least

MAX_PATHS = 2**14
MAX_ENUMERATED = 30_000_000  # participants, over all the steps


class Stage(NamedTuple):
    runner: Runner
    world: World  # a RERUN of everyone up to its end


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
    """The design that reruns follow. A committee can decline to stop for anything but superiority,
    so those rules are left out; unless they can drop one arm of several, and go on."""
    protocol, rules = design.protocol, design.protocol.stopping
    if not rules or not is_advisory(protocol):
        return design
    kept = {"superiority": rules.superiority} | (
        {"inferiority": rules.inferiority} if rules.against == "best" else {}
    )
    stopping = rules.model_dump(include={"looks", "every", "against", "takes_effect"}) | kept
    return Design(
        protocol.replace(stopping=stopping if any(kept.values()) else None),
        design.policy,
        design.rules_revision,
    )


def is_advisory(protocol: Protocol) -> bool:
    rules = protocol.stopping
    is_simple = len(protocol.arms) == 2 or (rules is not None and rules.against == "best")
    return rules is not None and rules.takes_effect == "on-decision" and is_simple


def sampled(stages: Sequence[Stage], effort: Effort) -> Reruns:
    parts, work = [], sum(stage.world.size for stage in stages)
    effort.require_affordable(stages[-1].world.size)
    jobs = ((stages, effort.seed, *chunk) for chunk in chunks_of(effort.runs, work))
    with closing(in_order([stage.runner for stage in stages], effort, rerun, jobs)) as results:
        for part in results:
            parts.append(part)
            effort.progress(len(parts) * parts[0].sizes.shape[1] / effort.runs)
    return Reruns(
        np.hstack([part.extremes for part in parts]), np.hstack([part.sizes for part in parts])
    )


def rerun(stages: Sequence[Stage], seed: int, first: int, runs: int) -> Reruns:
    earlier = None
    for runner, world in stages:
        output = runner.output(world, runs, trace=len(stages) > 1)
        earlier = runner, _advance(earlier, runner, world, output, seed, first)
    return _scored(runner.design.protocol, output)


def enumerated(stages: Sequence[Stage]) -> Reruns | None:
    """Every sequence of arms that the design could give; or None, if there are too many."""
    if any(stage.runner.design.prepared.uniforms for stage in stages):
        return None
    earlier, chances, done, work = None, np.ones(1), 0, 0
    for runner, whole in stages:
        for size in range(min(done + 1, whole.size), whole.size + 1):
            if len(chances) > MAX_PATHS or (work := work + size * len(chances)) > MAX_ENUMERATED:
                return None
            world = whole._replace(size=size, tape=whole.tape._replace(resumed=done))
            output = _advance(
                earlier, runner, world, runner.output(world, len(chances), trace=True), 0, 0
            )
            undrawn = ~output.latest.any(axis=1)  # it has ended, or this arm was already settled
            output.latest[undrawn, output.trace["arm"][undrawn, -1]] = 1
            parents, arms = np.nonzero(output.latest)
            chances = chances[parents] * output.latest[parents, arms]
            output = Output._make(part[parents] if len(part) else part for part in output)
            output.trace["arm"][:, -1] = arms
            earlier, done = (runner, output), size
    world = whole._replace(tape=whole.tape._replace(resumed=done))  # to count up the last arms
    output = _advance(earlier, runner, world, runner.output(world, len(chances), trace=True), 0, 0)
    return _scored(runner.design.protocol, output)._replace(chances=chances)


def _advance(
    earlier: tuple[Runner, Output] | None,
    runner: Runner,
    world: World,
    output: Output,
    seed: int,
    first: int,
) -> Output:
    if earlier is not None:
        _carry(*earlier, runner, output)
    runner.fill(output, world, seed, first)
    if output.runs["turned_away"].any():
        raise PolicyError(
            "Re-randomisation cannot be used: on other arms, the policy would have waited."
        )
    return output


def _carry(before: Runner, old: Output, runner: Runner, new: Output) -> None:
    """What a run keeps from one stage to the next: its arms, its batch, and its looks' verdicts."""
    protocol, previous = runner.design.protocol, before.design.protocol
    new.trace["arm"][:, : old.trace.shape[1]] = old.trace["arm"]
    new.runs["ending"] = np.where(old.runs["ending"] == FULL, GO_ON, old.runs["ending"])
    new.runs["selected"] = old.runs["selected"]
    kept = old.arms["available"][:, :1] | ~np.array(previous.open_arms)
    new.arms["available"][:, :, : len(previous.arms)] &= kept
    if runner is before:
        new.frozen[:], new.runs["looks"] = old.frozen, old.runs["looks"]
    elif protocol.stopping and previous.stopping:
        reached = np.append(0, previous.stopping.schedule(previous.size))[old.runs["looks"]]
        new.runs["looks"] = np.searchsorted(
            protocol.stopping.schedule(protocol.size), reached, "right"
        )


def _scored(protocol: Protocol, output: Output) -> Reruns:
    """A run that stops early counts as the most extreme for the arm that it selects."""
    allocated, observed, total, spreads = pooled(output.arms, protocol.outcome.is_normal)
    found = extremes(observed, total, spreads, protocol.control_number, protocol.analysis.statistic)
    stopped = np.asarray(output.runs["ending"] != FULL)
    return Reruns(
        np.where(stopped, stopped_early(protocol, output.runs["selected"]), found), allocated
    )


def stopped_early(protocol: Protocol, selected: Any) -> Floats:
    """[side, run]"""
    by_control = selected == protocol.control_number
    return np.where([(selected >= 0) & ~by_control, by_control], np.inf, -np.inf)


def observed_extremes(protocol: Protocol, found: Floats, stopped: bool, selected: int) -> Floats:
    """The real trial's extremes. If it stopped early, only a side that it stopped for can count."""
    return np.minimum(found, stopped_early(protocol, np.array(selected))) if stopped else found
