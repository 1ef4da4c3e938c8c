"""The one trial loop. It runs compiled, or from this source when the policy is plain Python.

Several runs advance in step, each in a lane. One participant's decision has to wait for the last
one's outcome, and the processor fills that wait with the other lanes' work.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.extending import register_jitable

from trialalloc.compiled import leaf_kernel
from trialalloc.decision.looks import GO_ON, Looks
from trialalloc.decision.passing import borrowed, by_reference, replaced
from trialalloc.decision.step import Rules, draw, step, within_batch
from trialalloc.policy import (
    ALLOCATE,
    ASSIGNED,
    MISSING,
    OBSERVED,
    STOP,
    WAIT,
    Advice,
    Fact,
    Floats,
    View,
)
from trialalloc.simulation.lanes import (
    BY_POLICY,
    FULL,
    Lanes,
    Output,
    await_outcome,
    look,
    reset,
    tally,
)
from trialalloc.simulation.participants import delay_of, describe, outcome, plain_outcome, time_of
from trialalloc.simulation.streams import DRAW, GAP, uniform
from trialalloc.simulation.worlds import TAPE, TRUTH, World

Observe = Callable[[Fact, Floats, Floats], None]

# These call the policy, so they must stay plain Python when the loop does.
_part = register_jitable(forceinline=True, error_model="numpy", _nrt=False)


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
                    number, levels, uniforms = (
                        run.enrolled + 1,
                        lanes.levels[lane],
                        lanes.uniforms[lane],
                    )
                    current.stratum = stratum = describe(
                        world, current.stream, number, levels, uniforms
                    )
                    place, seen = lanes.enrolled[lane, stratum] + 1, own[stratum]
                    view = replaced(replaced(view, "levels", levels), "uniforms", uniforms)
                    view = replaced(view, "margins", lanes.margins[lane])
                    view = replaced(view, "memory", lanes.memory[lane])
                    final = borrowed(lanes.final[lane, stratum], rules.width)
                    batched = within_batch(rules, place)
                    if rules.update_every > 1 and (not batched or math.isnan(final[0])):
                        _freeze(lanes.frozen[lane, stratum], seen, batched)
                        seen, batched = lanes.frozen[lane, stratum], False
                verdict = ALLOCATE
                if not batched:
                    view = replaced(replaced(view, "number", place), "arms", seen)
                    verdict = step(decide, rules, view, given, final)
                if verdict == ALLOCATE:
                    _assign(world, rich, output, run, current, number, final)
                elif verdict == STOP:
                    run.selected = draw(final, uniform(current.stream, number, DRAW))
                    run.ending = BY_POLICY
                elif verdict == WAIT and world.delay and run.reported < run.enrolled:
                    run.turned_away += 1
                else:
                    return verdict
            for lane in range(len(runs)):
                run, current = runs[lane], lanes.current[lane]
                if current.arm < 0:
                    continue
                run.enrolled += 1
                if rich is not None:
                    _follow(observe, world, blank, lanes, lane, run, arms[lane])
                else:
                    arm, rate = arms[lane, 0, current.arm], world.table[current.arm, TRUTH]
                    arm.allocated += 1
                    tally(arm, plain_outcome(rate, current.stream, arrival), False)
                if run.enrolled == world.size:
                    run.ending = FULL
        if rich is not None:
            for lane in range(len(runs)):
                _hear_until(math.inf, observe, world, blank, lanes, lane, runs[lane], arms[lane])
                if runs[lane].ending == FULL:
                    _look_if_due(looks, runs[lane], arms[lane], lanes.final[lane])
    return ALLOCATE


@_part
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
    current = lanes.current[lane]
    if run.ending != GO_ON:
        return
    if world.delay or world.drift:
        gap = -math.log1p(-uniform(current.stream, arrival, GAP)) if world.is_poisson else 1.0
        current.arrived += gap * (arrival > 1)
        current.time = time_of(world.accrual, current.arrived)
        _hear_until(current.time, observe, world, blank, lanes, lane, run, arms)
    _look_if_due(looks, run, arms, lanes.final[lane])


@_part
def _look_if_due(looks: Looks | None, run: Any, arms: Any, final: Floats) -> None:
    if looks is not None:  # noqa: SIM102 (numba rules out only a branch that is this alone)
        if run.looks < len(looks.schedule) and looks.schedule[run.looks] <= run.reported:
            look(looks, run, arms, final)


@_part
def _freeze(frozen: Any, arms: Any, batched: bool) -> None:
    """A batch keeps the counts that it began with, but not arms that have since gone."""
    for k in range(len(arms)):
        if not batched:
            frozen[k] = arms[k]
        frozen[k].available = arms[k].available


@_part
def _assign(
    world: World,
    rich: bool | None,
    output: Output,
    run: Any,
    current: Any,
    number: int,
    final: Floats,
) -> None:
    likeliest = final[0]
    for k in range(1, len(final)):
        likeliest = max(likeliest, final[k])
    run.guessed += likeliest
    current.arm = draw(final, uniform(current.stream, number, DRAW))
    if rich is not None:
        if len(output.advised):
            for k in range(len(final)):
                output.advised[number - 1, k] += final[k]
        if world.source == TAPE:
            current.arm = int(world.table[number - 1, 0])


@_part
def _follow(
    observe: Observe, world: World, blank: View, lanes: Lanes, lane: int, run: Any, arms: Any
) -> None:
    """Record an assignment, and its outcome either now or when it is due."""
    current, number, levels = lanes.current[lane], run.enrolled, lanes.levels[lane]
    arm = arms[current.stratum, current.arm]
    arm.allocated += 1
    lanes.enrolled[lane, current.stratum] += 1
    for factor in range(len(levels)):
        lanes.margins[lane, factor, levels[factor], current.arm] += 1
    _tell(observe, blank, lanes, lane, ASSIGNED, number, current.arm, 0.0)
    current.value = outcome(
        world, lanes.tables[lane], current.arm, levels, current.time, current.stream, number
    )
    if world.delay:
        arm.pending += 1
        await_outcome(
            lanes.pending[lane],
            run,
            current,
            current.time + delay_of(world, current.stream, number),
        )
    else:
        run.reported += 1
        tally(arm, current.value, world.is_normal)
        if lanes.tells_outcomes:
            _tell(observe, blank, lanes, lane, OBSERVED, number, current.arm, current.value)


@_part
def _hear_until(
    time: float,
    observe: Observe,
    world: World,
    blank: View,
    lanes: Lanes,
    lane: int,
    run: Any,
    arms: Any,
) -> None:
    while run.reported < run.enrolled and lanes.pending[lane, run.reported].due <= time + 1e-9:
        entry = lanes.pending[lane, run.reported]
        run.reported += 1
        arms[entry.stratum, entry.arm].pending -= 1
        tally(arms[entry.stratum, entry.arm], entry.value, world.is_normal)
        if lanes.tells_outcomes:
            number, stream = entry.number, lanes.current[lane].stream
            describe(world, stream, number, lanes.levels[lane], lanes.uniforms[lane])
            _tell(observe, blank, lanes, lane, OBSERVED, number, entry.arm, entry.value)


@_part
def _tell(
    observe: Observe,
    blank: View,
    lanes: Lanes,
    lane: int,
    kind: int,
    number: int,
    arm: int,
    value: float,
) -> None:
    if lanes.memory.shape[1]:
        kind, value = (MISSING, 0.0) if math.isnan(value) else (kind, value)
        levels, uniforms = borrowed(lanes.levels[lane], ()), borrowed(lanes.uniforms[lane], ())
        fact = Fact(kind, number, arm, value, levels, uniforms)
        observe(fact, borrowed(blank.constants, ()), borrowed(lanes.memory[lane], ()))
