"""How designs would behave if the true success rates were known."""

from collections.abc import Sequence
from dataclasses import dataclass

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.simulation.results import Result, baselines, evaluate
from trialalloc.simulation.runner import Effort, world_of
from trialalloc.text import fold, quoted


@dataclass(frozen=True)
class Simulation:
    runs: int
    seed: int
    results: list[Result]  # in the order of the protocols, with equal allocation last


def simulate(
    protocol: ProtocolSource | Sequence[ProtocolSource],
    rates: Sequence[float],
    *,
    runs: int = 10_000,
    seed: int | None = None,
    workers: int | None = None,
    baseline: bool = True,
) -> Simulation:
    """Run each protocol `runs` times, with these true success rates in the order of its arms.

    A seed gives the same results for any number of `workers` (threads; by default one a core).
    """
    protocols = Protocol.several(protocol)
    effort = Effort.checked(runs, seed, workers)
    rates = [checks.number(rate, "A rate", 0, 1) for rate in checks.array(rates, "rates").tolist()]
    for each in protocols:
        if len(each.arms) != len(rates):
            raise InvalidInputError(
                f"{quoted(each.name)} has {len(each.arms)} arms, so it needs {len(each.arms)} "
                f"rates, not {len(rates)}."
            )
    designs = [Design(each) for each in protocols + (baselines(protocols) if baseline else [])]
    results = []
    for design in designs:
        pools = [(rate, 1 - rate, 0) for rate in _in_order_of(design.protocol, protocols[0], rates)]
        results.append(evaluate(design, world_of(design.protocol, pools), effort))
    return Simulation(effort.runs, effort.seed, results)


def _in_order_of(protocol: Protocol, first: Protocol, rates: Sequence[float]) -> Sequence[float]:
    """A protocol that lists the first one's arms in another order gets their rates by name."""
    if set(map(fold, protocol.arms)) != set(map(fold, first.arms)):
        return rates
    return [rates[first.arm_number(arm)] for arm in protocol.arms]
