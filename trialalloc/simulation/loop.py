"""The one trial loop. It runs compiled, or from this source when the policy is plain Python.

Several runs advance in step, each in a lane. One participant's decision has to wait for the last
one's outcome, and the processor fills that wait with the other lanes' work.
"""

import math
from collections.abc import Callable
from typing import Any

from trialalloc.arrays import Floats
from trialalloc.compiled import leaf_kernel, shared_source
from trialalloc.decision.looks import GO_ON, Looks
from trialalloc.decision.passing import borrowed, by_reference, replaced
from trialalloc.decision.step import Rules, draw, step, within_batch
from trialalloc.policy import ALLOCATE, STOP, WAIT, Advice, View
from trialalloc.simulation.follow_up import Observe, follow, hear_until
from trialalloc.simulation.lanes import (
    BY_POLICY,
    FULL,
    THAWED,
    Lanes,
    Output,
    copy_person,
    look,
    reset,
    tally,
)
from trialalloc.simulation.participants import (
    describe,
    plain_outcome,
    take,
    time_of,
)
from trialalloc.simulation.steering import is_enrolled, is_settled, offer
from trialalloc.simulation.streams import DRAW, GAP, SHUFFLE, uniform
from trialalloc.simulation.worlds import QUEUES, RERUN, SHADOW, STREAM, TRUTH, World


@leaf_kernel
def run_trials(
    decide: Callable[[View, Advice], int],
    observe: Observe,
    rules: Rules,
    looks: Looks | None,
    world: World,
    rich: bool | None,
    seed: int,
    first_run: int,
    blank: View,
    advice: Advice,
    lanes: Lanes,
    output: Output,
) -> int:
    """Run a trial for each of `output.runs`. Returns ALLOCATE, or the verdict at fault.

    `rich` is None if there are only true rates and counts to deal with. numba compiles no branch
    that a None rules out, so a plain design gets a small loop.
    """
    view, given = by_reference(blank, rules.width), by_reference(advice, rules.width)
    for first in range(0, len(output.runs), len(lanes.current)):
        runs, arms = output.runs[first : first + len(lanes.current)], output.arms[first:]
        reset(lanes, world, seed, first_run + first)
        arrival, enrolling = 0, len(runs)
        while enrolling and not lanes.abandoned[0]:
            arrival, enrolling = arrival + 1, 0
            for lane in range(len(runs)):
                run, current, own = runs[lane], lanes.current[lane], arms[lane]
                current.arm = -1
                if rich is not None:
                    _await_arrival(observe, looks, world, blank, lanes, lane, run, own, arrival)
                if run.ending != GO_ON:
                    continue
                enrolling += 1
                number = place = arrival
                seen, final, batched = own[0], borrowed(lanes.final[0, 0], rules.width), False
                if rich is not None:
                    number = current.number = run.enrolled + 1
                    levels, uniforms = lanes.levels[lane], lanes.uniforms[lane]
                    stratum = describe(world, current.stream, number, current.row, levels, uniforms)
                    current.stratum = stratum
                    if world.source >= SHADOW and is_settled(world, lanes, lane, output, first):
                        continue
                    place, seen = lanes.enrolled[lane, stratum] + 1, own[stratum]
                    view = replaced(replaced(view, "levels", levels), "uniforms", uniforms)
                    view = replaced(view, "margins", lanes.margins[lane])
                    view = replaced(view, "memory", lanes.memory[lane])
                    final = borrowed(lanes.final[lane, stratum], rules.width)
                    batched, restricted = within_batch(rules, place), len(world.tape.available) > 0
                    if rules.update_every > 1 and (
                        not batched or restricted or math.isnan(final[0])
                    ):
                        _freeze(output.frozen[first + lane, stratum], seen, batched)
                        seen, batched = output.frozen[first + lane, stratum], False
                    if restricted:
                        seen = offer(lanes.offered[lane], seen, world.tape.available[current.row])
                verdict = ALLOCATE
                if not batched:
                    view = replaced(replaced(view, "number", place), "arms", seen)
                    verdict = step(decide, rules, view, given, final)
                if verdict == ALLOCATE:
                    current.arm = draw(final, uniform(current.stream, number, DRAW))
                    if rich is not None:  # noqa: SIM102
                        if not is_enrolled(world, output, first + lane, current, arrival, final):
                            continue
                    run.guessed += _highest(final)
                elif verdict == STOP:
                    run.selected = draw(final, uniform(current.stream, number, DRAW))
                    run.ending = BY_POLICY
                elif verdict == WAIT and world.is_delayed and run.reported < run.enrolled:
                    run.turned_away += 1
                    if world.source == SHADOW:
                        current.arm = world.tape.rows[current.row].arm
                else:
                    return verdict
            for lane in range(len(runs)):
                run, current = runs[lane], lanes.current[lane]
                if current.arm < 0:
                    continue
                run.enrolled += 1
                if rich is not None:
                    follow(observe, world, blank, lanes, lane, run, arms[lane])
                    if len(output.trace):
                        _note(output, first + lane, current, lanes.levels[lane])
                else:
                    arm, rate = arms[lane, 0, current.arm], world.table[current.arm, TRUTH]
                    arm.allocated += 1
                    tally(arm, plain_outcome(rate, current.stream, arrival), False)
                if run.enrolled == world.size:
                    run.ending = FULL
        if rich is not None:
            for lane in range(len(runs)):
                hear_until(math.inf, observe, world, blank, lanes, lane, runs[lane], arms[lane])
                if runs[lane].ending == FULL and world.source != RERUN:
                    _look_if_due(looks, runs[lane], arms[lane], lanes.final[lane])
    return ALLOCATE


@shared_source
def _await_arrival(
    observe: Observe,
    looks: Looks | None,
    world: World,
    blank: View,
    lanes: Lanes,
    lane: int,
    run: Any,
    arms: Any,
    arrival: int,
) -> None:
    """Move the clock on to the next arrival, hear what is due by then, and look if it is time."""
    current, tape = lanes.current[lane], world.tape
    if world.source >= QUEUES and run.ending == GO_ON and arrival > len(tape.arrivals):
        run.ending = FULL
    if run.ending != GO_ON:
        return
    if world.source >= QUEUES:
        current.time, current.row = tape.arrivals[arrival - 1].time, arrival - 1
        if world.source == STREAM:
            tied, share = tape.arrivals[arrival - 1].tied, uniform(current.stream, arrival, SHUFFLE)
            current.row = take(lanes.order[lane], arrival - 1, tied, share)
    elif world.is_delayed or world.drift:
        gap = -math.log1p(-uniform(current.stream, arrival, GAP)) if world.is_poisson else 1.0
        current.arrived += gap * (arrival > 1)
        current.time = time_of(world.accrual, current.arrived)
    if world.is_delayed:
        hear_until(current.time, observe, world, blank, lanes, lane, run, arms)
    if run.enrolled >= tape.resumed:
        _look_if_due(looks, run, arms, lanes.final[lane])


@shared_source
def _look_if_due(looks: Looks | None, run: Any, arms: Any, final: Floats) -> None:
    if looks is not None:  # noqa: SIM102 (numba rules out only a branch that is this alone)
        if run.looks < len(looks.schedule) and looks.schedule[run.looks] <= run.reported:
            look(looks, run, arms, final)


@shared_source
def _freeze(frozen: Any, arms: Any, batched: bool) -> None:
    """A batch keeps the counts that it began with, but not arms that have since gone."""
    begins = not batched or frozen[0].allocated == THAWED
    for k in range(len(arms)):
        if begins:
            frozen[k] = arms[k]
        frozen[k].available = arms[k].available


@shared_source
def _highest(final: Floats) -> float:
    highest = final[0]
    for k in range(1, len(final)):
        highest = max(highest, final[k])
    return float(highest)


@shared_source
def _note(output: Output, run: int, current: Any, levels: Any) -> None:
    copy_person(output.trace[run, current.number - 1], current)
    for factor in range(len(levels)):
        output.levels[run, current.number - 1, factor] = levels[factor]
