"""How designs would behave if the truth about each arm were known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.index.waiting import Progress, unreported
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.simulation.results import Result, baselines, evaluate
from trialalloc.simulation.runner import Effort
from trialalloc.simulation.worlds import NORMALS, RATES, World, world_of
from trialalloc.text import fold, quoted


@dataclass(frozen=True)
class Simulation:
    runs: int
    seed: int
    results: list[Result]  # in the order of the protocols, with equal allocation last


def simulate(
    protocol: ProtocolSource | Sequence[ProtocolSource],
    rates: Sequence[float] | None = None,
    *,
    means: Sequence[float] | None = None,
    sd: float | Sequence[float] | None = None,
    runs: int = 10_000,
    seed: int | None = None,
    workers: int | None = None,
    baseline: bool = True,
    progress: Progress = unreported,
) -> Simulation:
    """Run each protocol `runs` times, with true success `rates` in the order of its arms.

    For a normal outcome, give `means`, and an `sd` (or one for each arm) unless the protocol has.
    A seed gives the same results for any number of `workers` (threads; by default one a core).
    """
    protocols, effort = Protocol.several(protocol), Effort.checked(runs, seed, workers, progress)
    everything = protocols + (baselines(protocols) if baseline else [])
    worlds = [_world(each, protocols[0], rates, means, sd) for each in everything]
    designs = [Design(each) for each in everything]
    results = [
        evaluate(design, worlds[k], effort.part(k, len(designs)))
        for k, design in enumerate(designs)
    ]
    return Simulation(effort.runs, effort.seed, results)


def _world(protocol: Protocol, first: Protocol, rates: Any, means: Any, sd: Any) -> World:
    kind, arms = protocol.outcome, len(protocol.arms)
    name, given, other = (
        ("means", means, rates) if kind.is_normal else ("rates", rates, means or sd)
    )
    if given is None or other is not None:
        raise InvalidInputError(f"{quoted(protocol.name)} has a {kind.type} outcome: give {name}.")
    values = checks.array(given, name).tolist()
    if len(values) != arms:
        raise InvalidInputError(
            f"{quoted(protocol.name)} needs {arms} {name}, one for each arm, not {len(values)}."
        )
    if not kind.is_normal:
        rows = [[checks.number(rate, "A rate", 0, 1)] for rate in values]
        return world_of(protocol, RATES, _in_order_of(protocol, first, rows))
    if (sd := kind.sd if sd is None else sd) is None:
        raise InvalidInputError("Give the outcome's true sd.")
    if len(sds := checks.array(np.atleast_1d(sd), "sd").tolist()) not in (1, arms):
        raise InvalidInputError("Give one sd, or one for each arm.")
    rows = [
        [kind.sign * checks.number(mean, "A mean", -1e15, 1e15), checks.number(each, "sd", 0, 1e15)]
        for mean, each in zip(values, sds * arms, strict=False)
    ]
    return world_of(protocol, NORMALS, _in_order_of(protocol, first, rows))


def _in_order_of(protocol: Protocol, first: Protocol, rows: list[list[float]]) -> list[list[float]]:
    """A protocol that lists the first one's arms in another order gets their rates by name."""
    if set(map(fold, protocol.arms)) != set(map(fold, first.arms)):
        return rows
    return [rows[first.arm_number(arm)] for arm in protocol.arms]
