"""How designs would behave if the truth about each arm were known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.index.waiting import Progress, unreported
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.simulation.exact import evaluate_exactly, require_exact
from trialalloc.simulation.results import Result, baselines, evaluate
from trialalloc.simulation.runner import Effort
from trialalloc.simulation.worlds import NORMALS, RATES, World, true_means, world_of
from trialalloc.text import fold, quoted


@dataclass(frozen=True)
class Simulation:
    runs: int | None  # None if it is exact
    seed: int | None
    results: list[Result]  # for each design, each scenario; equal allocation last


def simulate(
    protocol: ProtocolSource | Sequence[ProtocolSource],
    rates: ArrayLike | None = None,
    *,
    means: ArrayLike | None = None,
    sd: float | Sequence[float] | None = None,
    runs: int = 10_000,
    seed: int | None = None,
    workers: int | None = None,
    baseline: bool = True,
    exact: bool = False,
    progress: Progress = unreported,
) -> Simulation:
    """Run each protocol `runs` times, with true success `rates` in the order of its arms.

    For a normal outcome, give `means`, and an `sd` (or one for each arm) unless the protocol has.
    Either may be a list of several scenarios. `exact` enumerates a two-arm design instead.
    A seed gives the same results for any number of `workers` (threads; by default one a core).
    """
    protocols, effort = Protocol.several(protocol), Effort.checked(runs, seed, workers, progress)
    designs = [Design(each) for each in protocols + (baselines(protocols) if baseline else [])]
    for design in designs * exact:
        require_exact(design)
    scenarios = [(each, other) for each in _several(rates) for other in _several(means)]
    worlds = [[_world(d.protocol, protocols[0], *s, sd) for s in scenarios] for d in designs]
    results = []
    for k, (design, own) in enumerate(zip(designs, worlds, strict=True)):
        part = effort.part(k, len(designs))
        if exact:
            results += evaluate_exactly(design, [true_means(world) for world in own], part.progress)
        else:
            results += [evaluate(design, w, part.part(j, len(own))) for j, w in enumerate(own)]
    return (
        Simulation(None, None, results) if exact else Simulation(effort.runs, effort.seed, results)
    )


def _several(truth: Any) -> list[Any]:
    """One value for each arm is one scenario; a list of those is several."""
    nested = isinstance(truth, Sequence | np.ndarray) and len(truth) and np.ndim(truth[0]) == 1
    return list(truth) if nested else [truth]


def _world(protocol: Protocol, first: Protocol, rates: Any, means: Any, sd: Any) -> World:
    kind, arms = protocol.outcome, len(protocol.arms)
    name, given, other = (
        ("means", means, rates)
        if kind.is_normal
        else ("rates", rates, sd if means is None else means)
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
