"""The p-value of each simulated trial, by the test that its real analysis would use."""

import math

import numpy as np

from trialalloc.arrays import Floats
from trialalloc.errors import InvalidInputError
from trialalloc.index.waiting import unreported
from trialalloc.protocol import Protocol
from trialalloc.simulation.enumeration import obstacle_to_enumerating
from trialalloc.simulation.exact_tests import MAX_SIZE, ExactNull
from trialalloc.simulation.lanes import FULL, Output
from trialalloc.simulation.measures import pooled
from trialalloc.simulation.rerandomisation import Reruns, Stage, as_rerun, observed_extremes, rerun
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.tape import blank_tape
from trialalloc.simulation.worlds import RERUN, World, taped
from trialalloc.statistics.contrasts import extremes
from trialalloc.text import quoted

MAX_RERUN_PARTICIPANTS = 10**10
BEYOND = 20  # so many reruns beyond the trial put its p-value above the level
FIRST_RERUNS = 64


def reruns_for(protocol: Protocol) -> int:
    """For each simulated trial: 399 for a one-sided 5% test."""
    if protocol.analysis.test != "re-randomisation":
        return 0
    return math.ceil(BEYOND * protocol.analysis.sides / protocol.analysis.alpha) - 1


def prepare_test(runner: Runner, world: World, runs: int) -> None:
    """Refuse a test that cannot be had, or afforded; and work out an exact one's p-values."""
    protocol, test = runner.design.protocol, runner.design.protocol.analysis.test
    if runs * world.size * reruns_for(protocol) > MAX_RERUN_PARTICIPANTS:
        most = MAX_RERUN_PARTICIPANTS // (world.size * reruns_for(protocol))
        raise InvalidInputError(
            f"With a re-randomisation test, {most:,} runs is the most that can be had."
        )
    if test is None or test == "re-randomisation":
        return
    untidy = "a scenario has delay or dropout" * bool(world.is_delayed or world.loses_some)
    if obstacle := obstacle_to_enumerating(runner.design, protocol.size, MAX_SIZE) or untidy:
        raise InvalidInputError(f"{quoted(protocol.name)} cannot have an exact test: {obstacle}.")
    if runner.exact_test is None:
        null = ExactNull(runner.design, protocol.size, unreported)
        every = null.p_values(test, np.arange(len(null.chances)))
        runner.exact_test = lambda *state: every[null.states(*state)]


def p_values(runner: Runner, world: World, output: Output, seed: int, first: int) -> Floats | None:
    """None if the protocol's test is the ordinary one."""
    protocol = runner.design.protocol
    if protocol.analysis.test is None:
        return None
    allocated, observed, total, spreads = pooled(output.arms, protocol.outcome.is_normal)
    if protocol.analysis.test != "re-randomisation":
        prepare_test(runner, world, 0)
        assert runner.exact_test is not None
        return runner.exact_test(allocated[0], *total.astype(np.int64))
    found = extremes(observed, total, spreads, protocol.control_number, protocol.analysis.statistic)
    stride, runner = reruns_for(protocol), _rerunner(runner)
    return np.array(
        [
            _rerandomised(runner, output, run, found[:, run], seed + 2**62, (first + run) * stride)
            for run in range(len(output.runs))
        ]
    )


def _rerunner(runner: Runner) -> Runner:
    if runner.rerunner is None:
        design = as_rerun(runner.design)
        runner.rerunner = runner if design is runner.design else Runner(design)
    return runner.rerunner


def _rerandomised(
    runner: Runner, output: Output, run: int, found: Floats, seed: int, first: int
) -> float:
    """It stops as soon as the result cannot be significant, so a large p-value is a rough one."""
    protocol, size = runner.design.protocol, output.runs["enrolled"][run]
    if size == 0:
        return 1.0
    people, tape = output.trace[run, :size], blank_tape(size)
    tape.rows["value"], tape.rows["delay"] = people["value"], people["due"] - people["time"]
    tape.arrivals["time"] = people["time"]
    stage = Stage(runner, taped(protocol, RERUN, tape._replace(levels=output.levels[run, :size])))
    seen = observed_extremes(
        protocol,
        found,
        size < protocol.size and output.runs["ending"][run] != FULL,
        output.runs["selected"][run],
    )
    most, sides, reruns = reruns_for(protocol), protocol.analysis.sides, np.zeros((2, 0))
    while (done := reruns.shape[1]) < most:
        more = rerun([stage], seed, first + done, min(most - done, 3 * done or FIRST_RERUNS))
        reruns = np.hstack([reruns, more.extremes])
        p_value = Reruns(reruns, None).p_value(seen, sides)[0]
        if p_value * (1 + reruns.shape[1]) > protocol.analysis.alpha * (1 + most):
            break
    return p_value
