"""Where a simulated trial's participants and outcomes come from, as the loop reads it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trialalloc.arrays import Floats, Integers
from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.protocol import Protocol
from trialalloc.simulation.scenario import Scenario
from trialalloc.simulation.tape import Tape, blank_tape
from trialalloc.text import quoted

# Outcomes are drawn from true RATES or NORMALS, or else come from a tape. Its rows are:
# QUEUES, RESAMPLES: donors, taken at random from the chosen arm, without or with replacement;
# STREAM: arrivals, of whom only those recorded on the chosen arm are enrolled;
# SHADOW: arrivals who get their recorded arm whatever is chosen;
# RERUN: arrivals who get the chosen arm, and their recorded outcome whatever that is.
RATES, NORMALS, QUEUES, RESAMPLES, STREAM, SHADOW, RERUN = range(7)
TRUTH, SD, DROPOUT = range(3)
FIRST, DONORS = range(2)
START, ARRIVED, RATE = range(3)


class World(NamedTuple):
    """Outcomes are valued as policies see them; NaN is a missing one."""

    source: int
    size: int
    is_normal: bool
    table: Floats  # by arm: TRUTH, SD and DROPOUT; or the FIRST of its DONORS in the tape's order
    tape: Tape
    strides: Integers  # that number the strata which adapt separately
    level_bounds: Floats  # [factor, level]: cumulative prevalences
    effects: Floats  # [factor, level]
    drift: float  # for each unit of time, up to `duration`
    duration: float  # of enrolment, as planned
    accrual: Floats  # for each period: its START, how many have ARRIVED by then, and its RATE
    is_poisson: bool
    delay: float  # the median
    delay_spread: float  # the sd of its log
    is_delayed: bool
    in_turn: bool  # outcomes become known in the order of enrolment

    @property
    def is_plain(self) -> bool:
        return self.source == RATES and not (self.is_delayed or self.drift or self.loses_some)

    @property
    def loses_some(self) -> bool:
        """Whether an outcome can be missing, or a run can end short."""
        if self.source >= QUEUES:
            return self.source == STREAM or bool(np.isnan(self.tape.rows["value"]).any())
        return bool(self.table[:, DROPOUT].any())


def world_of(
    protocol: Protocol, source: int, table: ArrayLike, setting: Scenario | None = None
) -> World:
    """`setting` gives everything but the arms. By default, outcomes are known at once."""
    rows, setting = np.array(table, np.float64, order="C"), setting or Scenario(rates=0)
    starts, rates = np.array([0, *setting.accrual_changes], float), np.array(setting.accrual)
    arrived = np.append(0, np.cumsum(np.diff(starts) * rates[:-1]))
    accrual = np.column_stack([starts, arrived, rates])[rates > 0]
    last = accrual[accrual[:, ARRIVED] <= protocol.size - 1][-1]
    duration = max(last[START] + (protocol.size - 1 - last[ARRIVED]) / last[RATE], 1e-9)
    spread = math.sqrt(math.log1p((setting.delay_sd / (setting.delay or 1)) ** 2))
    bounds, effects = _factors(protocol, setting)
    return World(
        source=source,
        size=protocol.size,
        is_normal=protocol.outcome.is_normal,
        table=rows,
        tape=blank_tape(0),
        strides=np.array(protocol.stratum_strides(protocol.guardrails.adapt_within), np.int64),
        level_bounds=bounds,
        effects=protocol.outcome.sign * effects,
        drift=float(protocol.outcome.sign * setting.drift / duration),
        duration=float(duration),
        accrual=accrual,
        is_poisson=setting.arrivals == "poisson",
        delay=setting.delay * math.exp(-(spread**2) / 2),
        delay_spread=spread,
        is_delayed=setting.delay > 0,
        in_turn=spread == 0,
    )


def _factors(protocol: Protocol, scenario: Scenario) -> tuple[Floats, Floats]:
    stated = {protocol.factor_name(name): truth for name, truth in scenario.factors.items()}
    shape = len(protocol.factors), max(map(len, protocol.factors.values()), default=0)
    bounds, effects = np.full(shape, 2.0), np.zeros(shape)
    for f, (name, levels) in enumerate(protocol.factors.items()):
        count, truth = len(levels), stated.get(name)
        shares = (truth and truth.prevalence) or [1 / count] * count
        bounds[f, : count - 1] = np.cumsum(checks.weights(shares, f"prevalences of {name}", count))[
            :-1
        ]
        if truth and truth.effects:
            if len(truth.effects) != count:
                raise InvalidInputError(
                    f"{quoted(name)} needs {count} effects, one for each level."
                )
            effects[f, :count] = truth.effects
    return bounds, effects


def world_in(scenario: Scenario, protocol: Protocol, order: Sequence[int]) -> World:
    """`order` is where each of the protocol's arms comes in the scenario's lists."""
    kind, arms = protocol.outcome, len(protocol.arms)
    name, truth = ("means", scenario.means) if kind.is_normal else ("rates", scenario.rates)
    if truth is None or (scenario.sd and not kind.is_normal):
        raise InvalidInputError(
            f"{quoted(protocol.name)} has a {kind.type} outcome: give {name} (--{name})."
        )
    if len(truth) != arms:
        raise InvalidInputError(
            f"{quoted(protocol.name)} needs {arms} {name}, one for each arm, not {len(truth)}."
        )
    if kind.is_normal and not (scenario.sd or kind.sd):
        raise InvalidInputError("Give the outcome's true sd (--sd).")
    table = np.zeros((arms, 3))
    table[:, TRUTH] = kind.sign * np.array(truth)
    for column, values in ((SD, scenario.sd or [kind.sd or 0]), (DROPOUT, scenario.dropout)):
        if len(values) not in (1, arms):
            raise InvalidInputError("For sd and dropout, give one value, or one for each arm.")
        table[:, column] = values
    world = world_of(protocol, NORMALS if kind.is_normal else RATES, table[list(order)], scenario)
    if not kind.is_normal:
        lowest = min(truth) + min(scenario.drift, 0) + world.effects.min(axis=1, initial=0).sum()
        highest = max(truth) + max(scenario.drift, 0) + world.effects.max(axis=1, initial=0).sum()
        if lowest < -1e-9 or highest > 1 + 1e-9:
            raise InvalidInputError(
                "With the drift and the factors' effects, a rate leaves 0 to 1."
            )
    return world


def taped(protocol: Protocol, source: int, tape: Tape) -> World:
    """For QUEUES and RESAMPLES, the tape's order must hold each arm's rows together."""
    donors = np.bincount(tape.rows["arm"], minlength=len(protocol.arms))
    delays = tape.rows["delay"]
    return world_of(protocol, source, np.column_stack([donors.cumsum() - donors, donors]))._replace(
        size=min(protocol.size, len(tape.rows)) if source >= STREAM else protocol.size,
        tape=tape,
        is_delayed=bool(delays.any()),
        in_turn=bool((delays == delays[:1]).all()),
    )


def null_of(world: World, control: int) -> World | None:
    """The world in which every arm is as good as control, unless it is this one."""
    table = world.table.copy()
    if world.source >= QUEUES:
        tape = world.tape
        donors = tape.order[tape.rows["arm"][tape.order] == control]
        table[:] = 0, len(donors)
        if world.source == STREAM:  # at the pace of those who would be enrolled
            places = np.linspace(0, len(tape.arrivals) - 1, world.size).astype(np.int64)
            tape = tape._replace(arrivals=tape.arrivals[places], levels=tape.levels[:0])
        return world._replace(source=RESAMPLES, table=table, tape=tape._replace(order=donors))
    table[:, TRUTH] = table[control, TRUTH]
    return None if np.array_equal(table, world.table) else world._replace(table=table)


def true_means(world: World) -> Floats:
    """Over the factors' levels, and half way through any drift."""
    if world.source >= QUEUES:
        rows = world.tape.rows
        return np.array(
            [np.nanmean(rows["value"][rows["arm"] == k]) for k in range(len(world.table))]
        )
    shares = np.diff(world.level_bounds.clip(max=1), prepend=0)
    return world.table[:, TRUTH] + float(
        (shares * world.effects).sum() + world.drift * world.duration / 2
    )
