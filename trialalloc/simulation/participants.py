"""One simulated participant: when they arrive, who they are, and what happens to them."""

import math
from typing import Any

from trialalloc.arrays import Floats, Integers
from trialalloc.compiled import inline_kernel
from trialalloc.simulation.streams import DELAY, FACTOR, LOSS, OUTCOME, POLICY, gaussian, uniform
from trialalloc.simulation.worlds import (
    ARRIVED,
    DONORS,
    DROPOUT,
    FIRST,
    NORMALS,
    RATE,
    RESAMPLES,
    SD,
    START,
    STREAM,
    TRUTH,
    World,
)


@inline_kernel
def time_of(accrual: Floats, arrived: float) -> float:
    """When that many are expected to have arrived."""
    period = len(accrual) - 1
    while accrual[period, ARRIVED] > arrived:
        period -= 1
    return float(
        accrual[period, START] + (arrived - accrual[period, ARRIVED]) / accrual[period, RATE]
    )


@inline_kernel
def take(order: Integers, place: int, among: int, share: float) -> int:
    """One step of a shuffle: a row from the `among` at `place` and after, swapped into `place`."""
    other = place + int(share * among)
    order[place], order[other] = order[other], order[place]
    return int(order[place])


@inline_kernel
def describe(
    world: World, stream: int, number: int, row: int, levels: Integers, uniforms: Floats
) -> int:
    """Fill in a participant's levels and the policy's uniforms, and return their stratum."""
    stratum, tape = 0, world.tape
    for factor in range(len(levels)):
        share, level = uniform(stream, number, FACTOR + factor), 0
        for each in range(world.level_bounds.shape[1] - 1):
            level += share >= world.level_bounds[factor, each]
        levels[factor] = tape.levels[row, factor] if len(tape.levels) else level
        stratum += levels[factor] * world.strides[factor]
    for purpose in range(len(uniforms)):
        drawn = uniform(stream, number, POLICY + purpose)
        uniforms[purpose] = tape.uniforms[row, purpose] if len(tape.uniforms) else drawn
    return stratum


@inline_kernel
def plain_outcome(rate: float, stream: int, number: int) -> float:
    return 1.0 * bool(uniform(stream, number, OUTCOME) < rate)


@inline_kernel
def donor(world: World, order: Integers, taken: Integers, current: Any, number: int) -> int:
    """The row of the tape whose outcome this participant has."""
    if world.source >= STREAM:
        return int(current.row)
    arm, share = current.arm, uniform(current.stream, number, OUTCOME)
    first, donors = int(world.table[arm, FIRST]), int(world.table[arm, DONORS])
    if world.source == RESAMPLES:
        return int(world.tape.order[first + int(share * donors)])
    taken[arm] += 1
    return take(order, first + taken[arm] - 1, donors - taken[arm] + 1, share)


@inline_kernel
def drawn_outcome(world: World, current: Any, levels: Integers, number: int) -> float:
    table, arm, stream = world.table, current.arm, current.stream
    if table[arm, DROPOUT] and uniform(stream, number, LOSS) < table[arm, DROPOUT]:
        return math.nan
    truth = table[arm, TRUTH] + world.drift * min(current.time, world.duration)
    for factor in range(len(levels)):
        truth += world.effects[factor, levels[factor]]
    if world.source == NORMALS:
        return float(truth + table[arm, SD] * gaussian(stream, number, OUTCOME))
    return plain_outcome(truth, stream, number)


@inline_kernel
def drawn_delay(world: World, stream: int, number: int) -> float:
    if world.delay_spread == 0:
        return world.delay
    return world.delay * math.exp(world.delay_spread * gaussian(stream, number, DELAY))
