"""Where a simulated trial's participants and outcomes come from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trialalloc.policy import Floats, Integers
from trialalloc.protocol import Protocol

RATES, NORMALS, QUEUES, RESAMPLES, TAPE = range(5)


class World(NamedTuple):
    """Outcomes are known at once, and are valued as policies see them; NaN is a missing one."""

    source: int
    size: int
    is_normal: bool
    level_counts: Integers  # for each factor; its levels are equally common
    strides: Integers  # that number the strata which adapt separately
    # A row for each arm: its rate; its mean and sd; or its number of donors, then their outcomes.
    # Or, as a tape, for each participant: arm, outcome, levels, and the policy's uniforms.
    table: Floats


def world_of(protocol: Protocol, source: int, table: ArrayLike) -> World:
    rows = np.array(table, np.float64, order="C")
    return World(
        source=source,
        size=len(rows) if source == TAPE else protocol.size,
        is_normal=protocol.outcome.is_normal,
        level_counts=np.array([len(levels) for levels in protocol.factors.values()], np.int64),
        strides=np.array(protocol.stratum_strides(protocol.guardrails.adapt_within), np.int64),
        table=rows,
    )


def queues_of(protocol: Protocol, donors: Sequence[Sequence[float]]) -> World:
    table = np.full((len(donors), 1 + max(map(len, donors))), np.nan)
    for row, outcomes in zip(table, donors, strict=True):
        row[: 1 + len(outcomes)] = len(outcomes), *sorted(outcomes, key=repr)
    return world_of(protocol, QUEUES, table)


def null_of(world: World, control: int) -> World | None:
    """The world in which every arm is as good as control, unless it is this one."""
    table = world.table.copy()
    if world.source == QUEUES:
        table[:] = table[control]
        return world._replace(source=RESAMPLES, table=table)
    table[:, 0] = table[control, 0]
    return None if np.array_equal(table, world.table) else world._replace(table=table)


def true_means(world: World) -> Floats:
    if world.source == QUEUES:
        return np.asarray(np.nanmean(world.table[:, 1:], axis=1))
    return world.table[:, 0]
