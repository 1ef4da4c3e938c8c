"""The one trial loop. It runs compiled, or from this source when the policy is plain Python.

Several runs advance in step, each in a lane. One participant's decision
has to wait for the last one's outcome, and the processor fills that wait with other lanes' work.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from trialalloc.compiled import inline_kernel, leaf_kernel
from trialalloc.decision.passing import borrowed, by_reference, replaced
from trialalloc.decision.step import Rules, draw, step, within_batch
from trialalloc.policy import (
    ALLOCATE,
    ASSIGNED,
    MISSING,
    OBSERVED,
    STOP,
    Advice,
    Fact,
    Floats,
    Integers,
    View,
)
from trialalloc.simulation.streams import ANGLE, DRAW, FACTOR, OUTCOME, POLICY, stream_of, uniform
from trialalloc.simulation.worlds import NORMALS, QUEUES, RATES, TAPE, World


class Lanes(NamedTuple):
    """The runs in progress, all zero to begin with."""

    streams: Integers  # [lane]
    extras: tuple[int, ...]  # empty if there are only true rates and counts to deal with
    abandoned: Integers  # another thread sets its one entry when the results are no longer wanted
    # Each lane's current participant.
    strata: Integers
    levels: Integers
    uniforms: Floats
    arms: Integers
    values: Floats
    # Each lane's trial so far.
    margins: Integers  # [lane, factor, level, arm]
    memory: Floats  # [lane, :]
    tables: Floats  # [lane, arm, :]: what is left of the world's queues
    enrolled: Integers  # [lane, stratum]
    final: Floats  # [lane, stratum, arm]: the latest probabilities, which a batch reuses


class Output(NamedTuple):
    arms: Any  # [run, stratum, arm] records, zero and available to begin with
    selected: Integers  # [run]: the arm chosen by a policy that stops; -1 to begin with
    advised: Floats  # [participant, arm]: with a tape, the probabilities at each step


@leaf_kernel
def run_trials(
    decide: Callable[[View, Advice], int],
    observe: Callable[[Fact, Floats, Floats], None],
    rules: Rules,
    world: World,
    seed: int,
    first_run: int,
    blank: View,
    advice: Advice,
    lanes: Lanes,
    output: Output,
) -> int:
    """Run a trial for each row of `output.arms`. Returns ALLOCATE, or the verdict at fault."""
    constants, memories = borrowed(blank.constants, ()), borrowed(lanes.memory, ())
    view, given = by_reference(blank, rules.width), by_reference(advice, rules.width)
    # A tuple's length is part of its type, so a plain design gets a loop with none of the rest.
    rich = len(lanes.extras) > 0
    source = world.source if rich else RATES
    for first in range(0, len(output.arms), len(lanes.streams)):
        busy = min(len(lanes.streams), len(output.arms) - first)
        selected, runs = output.selected[first:], output.arms[first:]
        _reset(lanes, world, seed, first_run + first)
        for number in range(1, world.size + 1):
            if lanes.abandoned[0]:
                return ALLOCATE
            for lane in range(busy):
                if selected[lane] >= 0:
                    continue
                stream, stratum, place = lanes.streams[lane], 0, number
                if rich:
                    levels, uniforms = lanes.levels[lane], lanes.uniforms[lane]
                    lanes.strata[lane] = stratum = _arrive(world, stream, number, levels, uniforms)
                    place = lanes.enrolled[lane, stratum] + 1
                    view = replaced(replaced(view, "levels", levels), "uniforms", uniforms)
                    view = replaced(view, "margins", lanes.margins[lane])
                    view = replaced(view, "memory", memories[lane])
                final = borrowed(lanes.final[lane if rich else 0, stratum], rules.width)
                if not (rich and within_batch(rules, place)):
                    view = replaced(replaced(view, "number", place), "arms", runs[lane, stratum])
                    verdict = step(decide, rules, view, given, final)
                    if verdict == STOP:
                        selected[lane] = draw(final, uniform(stream, number, DRAW))
                        continue
                    if verdict != ALLOCATE:
                        return verdict
                if source == TAPE:
                    arm, value = int(world.table[number - 1, 0]), world.table[number - 1, 1]
                    for k in range(len(final)):
                        output.advised[number - 1, k] = final[k]
                else:
                    arm = draw(final, uniform(stream, number, DRAW))
                    value = _outcome(source, world.table, lanes.tables, lane, arm, stream, number)
                lanes.arms[lane], lanes.values[lane] = arm, value
            for lane in range(busy):
                if selected[lane] >= 0:
                    continue
                arm, value, stratum = (
                    lanes.arms[lane],
                    lanes.values[lane],
                    lanes.strata[lane] * rich,
                )
                _tally(runs[lane, stratum], arm, value, rich and world.is_normal)
                if rich:
                    lanes.enrolled[lane, stratum] += 1
                    own, extra = (
                        borrowed(lanes.levels[lane], ()),
                        borrowed(lanes.uniforms[lane], ()),
                    )
                    for factor in range(len(own)):
                        lanes.margins[lane, factor, own[factor], arm] += 1
                    if memories.shape[1]:
                        kind, value = (MISSING, 0.0) if math.isnan(value) else (OBSERVED, value)
                        memory = memories[lane]
                        observe(Fact(ASSIGNED, number, arm, 0.0, own, extra), constants, memory)
                        observe(Fact(kind, number, arm, value, own, extra), constants, memory)
    return ALLOCATE


@leaf_kernel
def _reset(lanes: Lanes, world: World, seed: int, first_run: int) -> None:
    lanes.margins.fill(0)
    lanes.memory.fill(0)
    lanes.enrolled.fill(0)
    for lane in range(len(lanes.streams)):
        lanes.streams[lane] = stream_of(seed, first_run + lane)
        for arm in range(lanes.tables.shape[1]):
            for column in range(lanes.tables.shape[2]):
                lanes.tables[lane, arm, column] = world.table[arm, column]


@inline_kernel
def _arrive(world: World, stream: int, number: int, levels: Integers, uniforms: Floats) -> int:
    """Fill in the next participant's levels and the policy's uniforms, and return their stratum."""
    stratum, taped = 0, world.source == TAPE and world.table.shape[1] > 2
    for factor in range(len(levels)):
        drawn = uniform(stream, number, FACTOR + factor) * world.level_counts[factor]
        levels[factor] = int(world.table[number - 1, 2 + factor] if taped else drawn)
        stratum += levels[factor] * world.strides[factor]
    for purpose in range(len(uniforms)):
        drawn = uniform(stream, number, POLICY + purpose)
        uniforms[purpose] = world.table[number - 1, 2 + len(levels) + purpose] if taped else drawn
    return stratum


@inline_kernel
def _outcome(
    source: int, table: Floats, left: Floats, lane: int, arm: int, stream: int, number: int
) -> float:
    share = uniform(stream, number, OUTCOME)
    if source == RATES:
        return 1.0 * bool(share < table[arm, 0])
    if source == NORMALS:  # by Box and Muller's method
        angle = 2 * math.pi * uniform(stream, number, ANGLE)
        return float(
            table[arm, 0] + table[arm, 1] * math.sqrt(-2 * math.log1p(-share)) * math.cos(angle)
        )
    if source != QUEUES:
        return float(table[arm, 1 + int(share * table[arm, 0])])
    # Taking a donor at random, and closing the gap, is taking the head of a shuffled queue.
    waiting = int(left[lane, arm, 0])
    donor = 1 + int(share * waiting)
    value = left[lane, arm, donor]
    left[lane, arm, donor], left[lane, arm, 0] = left[lane, arm, waiting], waiting - 1
    return float(value)


@inline_kernel
def _tally(arms: Any, k: int, value: float, is_normal: bool) -> None:
    arm = arms[k]
    arm.allocated += 1
    if math.isnan(value):
        arm.missing += 1
        return
    if not is_normal:
        arm.successes += int(value)
        arm.failures += 1 - int(value)
    elif arm.observed:  # Welford's update
        arm.spread += (value - arm.total / arm.observed) ** 2 * arm.observed / (arm.observed + 1)
    arm.observed += 1
    arm.total += value
