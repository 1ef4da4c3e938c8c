"""A design's operating characteristics in one world."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trialalloc.decision.design import Design
from trialalloc.policy import Floats, Integers
from trialalloc.protocol import Protocol
from trialalloc.simulation.loop import FAILURES, SUCCESSES, World
from trialalloc.simulation.runner import Effort, Runner, world_of
from trialalloc.statistics.comparisons import any_rejection
from trialalloc.statistics.moments import Estimate


@dataclass(frozen=True)
class Result:
    design: str
    policy: str
    size: int
    rates: dict[str, float]
    test: str  # the protocol's, in words
    enrolled: Estimate  # fewer than `size` if the policy stops the trial
    successes: Estimate
    success_rate: Estimate  # among known outcomes
    rejection: Estimate  # by the protocol's test
    type_i_error: Estimate  # the same, were every arm as good as control
    share: dict[str, Estimate]


def evaluate(design: Design, world: World, effort: Effort) -> Result:
    protocol, runner = design.protocol, Runner(design)

    def measure(tallies: Integers) -> Floats:
        successes, failures = tallies[:, :, SUCCESSES], tallies[:, :, FAILURES]
        allocated = np.einsum("rao->ar", tallies)
        enrolled, good = allocated.sum(axis=0), np.einsum("ra->r", successes)
        rate = good / np.maximum(good + np.einsum("ra->r", failures), 1)
        test = dict(protocol.analysis)
        rejected = any_rejection(successes, failures, protocol.control_number, **test)
        return np.vstack([enrolled, good, rate, rejected, allocated / np.maximum(enrolled, 1)])

    enrolled, successes, success_rate, rejection, *shares = runner.estimate(world, effort, measure)
    null = world_of(protocol, [world.pools[protocol.control_number]] * len(protocol.arms))
    type_i_error = rejection
    if world.used_up or not np.array_equal(null.pools, world.pools):
        _, _, _, type_i_error, *_ = runner.estimate(null, effort, measure)
    rates = world.pools[:, SUCCESSES] / (world.pools[:, SUCCESSES] + world.pools[:, FAILURES])
    return Result(
        design=protocol.name,
        policy=design.policy.name,
        size=protocol.size,
        rates=dict(zip(protocol.arms, rates.tolist(), strict=True)),
        test=protocol.test_in_words,
        enrolled=enrolled,
        successes=successes,
        success_rate=success_rate,
        rejection=rejection,
        type_i_error=type_i_error,
        share=dict(zip(protocol.arms, shares, strict=True)),
    )


def baselines(protocols: Iterable[Protocol]) -> list[Protocol]:
    """Equal allocation, once for each size, set of arms and test among `protocols`."""
    distinct = {(p.size, p.arms, p.control_number, p.analysis): p for p in protocols}
    equal = {"name": "equal allocation", "policy": {"name": "equal"}}
    return [p.replace(**equal, guardrails={}, factors={}) for p in distinct.values()]
