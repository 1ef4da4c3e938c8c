"""One simulated participant: when they arrive, who they are, and what happens to them."""

import math

from trialalloc.compiled import inline_kernel
from trialalloc.policy import Floats, Integers
from trialalloc.simulation.streams import DELAY, FACTOR, LOSS, OUTCOME, POLICY, gaussian, uniform
from trialalloc.simulation.worlds import (
    ARRIVED,
    DROPOUT,
    NORMALS,
    QUEUES,
    RATE,
    RESAMPLES,
    SD,
    START,
    TAPE,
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
def describe(world: World, stream: int, number: int, levels: Integers, uniforms: Floats) -> int:
    """Fill in a participant's levels and the policy's uniforms, and return their stratum."""
    stratum, taped = 0, world.source == TAPE and world.table.shape[1] > 2
    for factor in range(len(levels)):
        share, level = uniform(stream, number, FACTOR + factor), 0
        for each in range(world.level_bounds.shape[1] - 1):
            level += share >= world.level_bounds[factor, each]
        levels[factor] = int(world.table[number - 1, 2 + factor]) if taped else level
        stratum += levels[factor] * world.strides[factor]
    for purpose in range(len(uniforms)):
        drawn = uniform(stream, number, POLICY + purpose)
        uniforms[purpose] = world.table[number - 1, 2 + len(levels) + purpose] if taped else drawn
    return stratum


@inline_kernel
def plain_outcome(rate: float, stream: int, number: int) -> float:
    return 1.0 * bool(uniform(stream, number, OUTCOME) < rate)


@inline_kernel
def outcome(
    world: World, left: Floats, arm: int, levels: Integers, time: float, stream: int, number: int
) -> float:
    table = world.table
    if world.source == TAPE:
        return float(table[number - 1, 1])
    if world.source == RESAMPLES:
        return float(table[arm, 1 + int(uniform(stream, number, OUTCOME) * table[arm, 0])])
    if world.source == QUEUES:
        # Taking a donor at random, and closing the gap, is taking the head of a shuffled queue.
        waiting = int(left[arm, 0])
        donor = 1 + int(uniform(stream, number, OUTCOME) * waiting)
        value = left[arm, donor]
        left[arm, donor], left[arm, 0] = left[arm, waiting], waiting - 1
        return float(value)
    if table[arm, DROPOUT] and uniform(stream, number, LOSS) < table[arm, DROPOUT]:
        return math.nan
    truth = table[arm, TRUTH] + world.drift * min(time, world.duration)
    for factor in range(len(levels)):
        truth += world.effects[factor, levels[factor]]
    if world.source == NORMALS:
        return float(truth + table[arm, SD] * gaussian(stream, number, OUTCOME))
    return plain_outcome(truth, stream, number)


@inline_kernel
def delay_of(world: World, stream: int, number: int) -> float:
    if world.delay_spread == 0:
        return world.delay
    return world.delay * math.exp(world.delay_spread * gaussian(stream, number, DELAY))
