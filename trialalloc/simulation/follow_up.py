"""What the trial loop does after an allocation: it counts it, and hears the outcome when due."""

import math
from collections.abc import Callable
from typing import Any

from trialalloc.arrays import Floats
from trialalloc.compiled import shared_source
from trialalloc.decision.passing import borrowed
from trialalloc.policy import ASSIGNED, MISSING, OBSERVED, Fact, View
from trialalloc.simulation.lanes import Lanes, tally
from trialalloc.simulation.participants import describe, donor, drawn_delay, drawn_outcome
from trialalloc.simulation.pending import await_outcome, earliest, remove_earliest
from trialalloc.simulation.worlds import QUEUES, World

Observe = Callable[[Fact, Floats, Floats], None]


@shared_source
def follow(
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
    if world.source >= QUEUES:
        current.row = donor(world, lanes.order[lane], lanes.taken[lane], current, number)
        row = world.tape.rows[current.row]
        current.value, current.due = row.value, current.time + row.delay
    else:
        current.value = drawn_outcome(world, current, levels, number)
        current.due = current.time + drawn_delay(world, current.stream, number)
    if world.is_delayed:
        arm.pending += 1
        await_outcome(lanes.pending[lane], run, world.in_turn, current)
    else:
        run.reported += 1
        tally(arm, current.value, world.is_normal)
        if lanes.tells_outcomes:
            _tell(observe, blank, lanes, lane, OBSERVED, number, current.arm, current.value)


@shared_source
def hear_until(
    time: float,
    observe: Observe,
    world: World,
    blank: View,
    lanes: Lanes,
    lane: int,
    run: Any,
    arms: Any,
) -> None:
    while run.reported < run.enrolled:
        entry = earliest(lanes.pending[lane], run, world.in_turn)
        if entry.due > time + 1e-9:
            return
        arms[entry.stratum, entry.arm].pending -= 1
        tally(arms[entry.stratum, entry.arm], entry.value, world.is_normal)
        if lanes.tells_outcomes:
            number, stream = entry.number, lanes.current[lane].stream
            describe(world, stream, number, entry.row, lanes.levels[lane], lanes.uniforms[lane])
            _tell(observe, blank, lanes, lane, OBSERVED, number, entry.arm, entry.value)
        remove_earliest(lanes.pending[lane], run, world.in_turn)


@shared_source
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
